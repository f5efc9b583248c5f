"""From a trajectory as a user sent it to one that may be followed. This is too slow for a tick."""

from dataclasses import dataclass

import numpy as np
from ruckig import RuckigError

from nextstate.core.arrays import Array
from nextstate.policy.motion.checks import STEP, PathChecker
from nextstate.policy.motion.execution import Code, Execution, RefusalError, Tolerances
from nextstate.policy.motion.path import Path, Points
from nextstate.policy.motion.profiles import GENTLE, MotionLimits, Profile
from nextstate.policy.tracking.task import Waypoint
from nextstate.robot.collision.checker import CollisionChecker
from nextstate.robot.robot import Robot

LONGEST = 3600.0  # s
MOST_OFFSET = 0.25  # rad from the present reference, which a trajectory's start is eased across
_ACROSS = 12  # poses that are checked on that
_SOON = 0.1  # s; a first point that is due sooner is a start, and no goal to be reached by then


@dataclass(frozen=True)
class Present:
    """The last reference that the control loop has acted on."""

    stamp: float  # s on the measurements' clock; with a delay it lies in the future
    reference: Waypoint


class TrajectoryPlanner:
    """It has its own kinematics, so that it can run on another thread than control."""

    def __init__(self, robot: Robot) -> None:
        self._robot, self._limits = robot, MotionLimits.of(robot)
        self._checker = PathChecker(robot, CollisionChecker(robot, robot.surroundings))

    def follow(self, points: Points, present: Present, start: float | None = None) -> Execution:
        """From the present reference on. ``start`` is the stamp of time 0, or None for now."""
        _check_points(points)
        origin = present.stamp if start is None else start
        now = present.stamp - origin
        if start is not None and points.time[-1] < now - _SOON:
            late = f"the trajectory ended {now - points.time[-1]:.2f} s ago, by its stamp"
            raise RefusalError(late, Code.OLD_HEADER_TIMESTAMP)
        if points.time[-1] - now > LONGEST:
            raise RefusalError(f"it ends in {points.time[-1] - now:.0f} s. Accepted: {LONGEST:g}")
        if points.time[0] > now + _SOON:
            points = points.after(now, present.reference)
        path = self._through(points)
        offset = np.abs(path.at(now).position - present.reference.position) / self._robot.radian
        if offset.max() > MOST_OFFSET:
            joint = int(offset.argmax())
            raise RefusalError(
                f"at {now:.2f} s, {self._robot.joints[joint]} would have to jump by "
                f"{offset[joint] * self._robot.radian[joint]:.3g}. Start where the arm is, or give "
                "the first point time to be reached"
            )
        self._check(path, min(max(now, path.start), path.end), present.reference.position)
        return Execution(
            path, origin, start is not None, Tolerances.default(self._robot), grip=points.grip
        )

    def play(self, points: Points, present: Present) -> Execution:
        """The same after a gentle, straight move to the first point."""
        path = self.checked(points)
        approach = Profile(self._limits.scaled(GENTLE), present.reference, points.position[0])
        times = _times(0.0, approach.duration)
        samples = [approach.at(time) for time in times]
        rows = np.swapaxes([(p.position, p.velocity, p.acceleration) for p in samples], 0, 1)
        if problem := self._checker.problem(times, Waypoint(*rows)):
            raise RefusalError(f"on the way to its start, {problem}")
        origin = present.stamp + approach.duration - path.start
        return Execution(
            path, origin, False, Tolerances.default(self._robot), approach, points.grip
        )

    def checked(self, points: Points) -> Path:
        """The path through points, wherever the robot is."""
        _check_points(points)
        path = self._through(points)
        if path.end - path.start > LONGEST:
            raise RefusalError(f"it lasts {path.end - path.start:.0f} s. Accepted: {LONGEST:g}")
        self._check(path, path.start, points.position[0])
        return path

    def _check(self, path: Path, start: float, pose: Array) -> None:
        """From a pose, across whatever lies between that and the path at ``start``."""
        knots = path.polynomials.x  # a jump may lie between two samples
        times = np.concatenate([_times(start, path.end), knots, (knots[1:] + knots[:-1]) / 2])
        times = np.unique(times[times >= start])
        samples, across = path.sample(times), np.linspace(pose, path.at(start).position, _ACROSS)
        rows = (
            np.vstack([across, samples.position]),
            *(np.vstack([0 * across, each]) for each in (samples.velocity, samples.acceleration)),
        )
        if problem := self._checker.problem(np.append([start] * _ACROSS, times), Waypoint(*rows)):
            raise RefusalError(problem)

    def _through(self, points: Points) -> Path:
        if (
            points.velocity is not None
            and (fast := abs(points.velocity[-1]) > self._robot.max_velocity).any()
        ):
            joint = self._robot.joints[int(fast.argmax())]
            raise RefusalError(f"at {points.time[-1]:.2f} s, {joint} moves beyond its max_velocity")
        try:
            return Path.through(points, self._limits)
        except RuckigError as error:
            raise RefusalError("it ends too fast to be braked") from error


def _times(start: float, end: float) -> Array:
    return np.linspace(start, end, int((end - start) / STEP) + 2)


def _check_points(points: Points) -> None:
    if not len(points.time):
        raise RefusalError("it has no points")
    if points.grip:
        _check_points(points.grip)
    for name in ("time", "position", "velocity", "acceleration"):
        values = getattr(points, name)
        if values is not None and not (sound := np.abs(values) < 1e9).all():
            raise RefusalError(f"the {name} of point {np.argwhere(~sound)[0, 0]} is not finite")
    if (falls := np.diff(points.time) <= 0).any():
        raise RefusalError(f"the time does not rise from point {falls.argmax()} to the next")

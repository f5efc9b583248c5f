"""Whether a user's motion keeps to the limits and collides with nothing.

Generated motion keeps a margin. A user's may come as near as it likes, to pick a thing up.
"""

from collections.abc import Iterator

import numpy as np

from nextstate.core.arrays import Array, Mask
from nextstate.policy.motion.profiles import SPEED_SHARE
from nextstate.policy.tracking.task import Waypoint
from nextstate.robot.collision.checker import CollisionChecker
from nextstate.robot.robot import Robot

STEP = 0.01  # s between the points that are checked
_OVERLAP = 0.002  # m; a mesh's convex hull is larger than the mesh
_WOBBLE = 0.0002  # m by which a pair that overlaps from the start may come closer
_STRIDE = 0.1  # of a pair's margin, by which it may always move between two looks
_ROUNDING = 1e-6


class Clearance:
    """Follows a path pose by pose, and measures distances only when some pair could have met."""

    def __init__(self, robot: Robot, checker: CollisionChecker, start: Array) -> None:
        """A pair that overlaps at ``start``, as on an arm that lies on its table, may part."""
        self._checker, self._levers = checker, checker.levers / robot.radian
        distances = checker.distances(start)
        self._least = np.minimum(-checker.thickness - _OVERLAP, distances - _WOBBLE)
        self._accept(start, distances)

    def problem(self, pose: Array) -> str:
        """What collides in a pose, if anything."""
        if (self._levers @ np.abs(pose - self._pose) < self._spare).all():
            return ""
        distances = self._checker.distances(pose)
        if (distances < self._least).any():
            return self._checker.problem(pose, self._least)
        self._accept(pose, distances)
        return ""

    def _accept(self, pose: Array, distances: Array) -> None:
        self._pose = pose
        self._spare = np.maximum(distances - self._least, _STRIDE * self._checker.margins)


class PathChecker:
    """For paths as samples: times (N,), and arrays of shape (N, J). Not thread-safe."""

    def __init__(self, robot: Robot, checker: CollisionChecker) -> None:
        self._robot, self._checker, self._dynamics = robot, checker, robot.dynamics.copy()

    def problem(self, time: Array, path: Waypoint) -> str:
        """The first, with its time and its joint. Empty if there is none."""
        if found := min(self._beyond_limits(path), default=None):
            return f"at {time[found[0]]:.2f} s, {found[1]}"
        clearance = Clearance(self._robot, self._checker, path.position[0])
        for at, pose in zip(time, path.position, strict=True):
            if problem := clearance.problem(pose):
                return f"at {at:.2f} s, {problem}"
        return ""

    def _beyond_limits(self, path: Waypoint) -> Iterator[tuple[int, str]]:
        robot, speed = self._robot, np.abs(path.velocity)
        # A joint that starts beyond a limit, by its encoder's noise, may leave.
        lower = np.minimum(robot.lower, path.position[0]) - _ROUNDING
        upper = np.maximum(robot.upper, path.position[0]) + _ROUNDING
        rest = path.position + robot.spec.safety.braking_time * path.velocity
        if place := _first((path.position < lower) | (path.position > upper)):
            row, j = place
            limits = f"[{robot.lower[j]:.3g}, {robot.upper[j]:.3g}]"
            yield row, f"{robot.joints[j]} leaves its position limits {limits}"
            return
        if place := _first((rest < lower) | (rest > upper)):
            row, j = place
            too_fast = "nears its position limit too fast to stop within safety.braking_time"
            yield row, f"{robot.joints[j]} {too_fast}"
        share = f"{100 * SPEED_SHARE:.0f} % of its max_velocity"
        kinds = [
            (speed, SPEED_SHARE * robot.max_velocity, "moves at", share),
            (np.abs(path.acceleration), robot.max_acceleration, "accelerates at", "its limit"),
        ]
        if robot.servo.is_identity:
            rows = zip(path.position, path.velocity, path.acceleration, strict=True)
            effort = np.abs([self._dynamics.inverse(*row) for row in rows])
            kinds.append((effort, robot.max_effort, "needs an effort of", "its max_effort"))
        for values, most, verb, limit in kinds:
            if place := _first(values > (1 + _ROUNDING) * most):
                row, j = place
                peak = f"{verb} up to {values[:, j].max():.3g}"
                yield row, f"{robot.joints[j]} {peak}, beyond {limit}, which is {most[j]:.3g}"


def _first(beyond: Mask) -> tuple[int, int] | None:
    """The row and the joint."""
    return divmod(int(beyond.argmax()), beyond.shape[1]) if beyond.any() else None

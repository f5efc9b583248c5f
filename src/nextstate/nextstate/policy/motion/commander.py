"""The tracker's reference while a user commands the arm."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np
import pinocchio

from nextstate.core.arrays import Array
from nextstate.core.ticks import Measurement
from nextstate.policy.motion.checks import Clearance
from nextstate.policy.motion.execution import Code, Execution
from nextstate.policy.motion.planning import MOST_OFFSET, Present
from nextstate.policy.motion.pose import PoseSolver
from nextstate.policy.motion.profiles import GENTLE, MotionLimits, Profile
from nextstate.policy.motion.stream import Stream
from nextstate.policy.tracking.task import Shifted, Trajectory, Waypoint
from nextstate.policy.tracking.workspace import workspace_of
from nextstate.robot.robot import Robot

_LATEST_START = 0.05  # s that a trajectory without a stamp makes up; beyond, it starts late
_LEAST_CATCHING_UP = 0.05  # of the velocity limit


@dataclass(frozen=True)
class _Eased:
    """A trajectory, plus the difference from the one before while that is brought to zero."""

    path: Trajectory
    difference: Profile
    start: float  # s

    def at(self, time: float) -> Waypoint:
        point = self.path.at(time)
        if time - self.start >= self.difference.duration:
            return point
        return point + self.difference.at(time - self.start)


class Commander:
    """A trajectory on the measurements' clock. The newest command replaces the one before.

    With a delay the loop reads it ahead, so a change begins at ``present``, the last point read.
    ``submit`` and ``stop`` may be called from any thread.
    """

    def __init__(self, robot: Robot) -> None:
        self._robot, self._limits = robot, MotionLimits.of(robot)
        self._checker = workspace_of(robot).checker
        self.poses = PoseSolver(robot)
        self.present: Present | None = None  # None while commands cannot be followed
        self.grip: Array | None = None  # where a trajectory has the gripper on this tick
        self._requests: deque[Execution | None] = deque()  # None asks for rest
        self._set_points: list[tuple[Array | pinocchio.SE3, float]] = []
        self._pieces: deque[tuple[float, Trajectory]] = deque()  # each from a stamp on
        self._execution: Execution | None = None
        self._stream: Stream | None = None
        self._posture = robot.home  # in which the stream began
        self._pose: pinocchio.SE3 | None = None  # one that the solver has yet to arrive at

    @property
    def is_asked(self) -> bool:
        """Whether a command is waiting."""
        return bool(self._requests or self._set_points)

    @property
    def is_active(self) -> bool:
        """Whether it is the reference."""
        return bool(self._pieces)

    @property
    def set_point(self) -> Array | None:
        """The newest position that a stream has asked for, while one is followed."""
        return self._stream.set_points.newest if self._stream else None

    @property
    def obstruction(self) -> str:
        """Why a stream is not followed, if it is not."""
        problem = self._stream.obstruction if self._stream else ""
        return problem and f"on the way to the set-point, {problem}"

    def submit(self, execution: Execution) -> None:
        """Follow a trajectory from the next tick on."""
        self._requests.append(execution)

    def stop(self) -> None:
        """Come to rest."""
        self._requests.append(None)

    def stream(self, target: Array | pinocchio.SE3, age: float) -> None:
        """Take a pose of the tool, or joint positions with NaN for those that are to stay.

        It came ``age`` s before the next tick.
        """
        self._set_points.append((target, age))

    def release(self, why: str) -> None:
        """Something else has the arm. Whatever was asked for is dropped."""
        self._set_points.clear()
        while self._requests:
            if execution := self._requests.popleft():
                execution.end(Code.INVALID_GOAL, why)
        self._end(Code.PATH_TOLERANCE_VIOLATED, why)
        self._pieces.clear()
        self.present = self.grip = None

    def advance(self, measurement: Measurement, lead: float, before: Trajectory) -> None:
        """Start a tick, which will read ``lead`` s ahead. ``before`` has been the reference."""
        now = measurement.stamp
        if not self._pieces:
            self._pieces.append((-math.inf, before))
        stamp = max(self.present.stamp, now - self._robot.period) if self.present else now
        present = Present(stamp, self.at(stamp))
        while self._requests:
            self._begin(self._requests.popleft(), present)
        if self._set_points or self._pose is not None:
            self._take_set_points(now, present)
        if self._stream:
            self._stream.advance(now, now + lead)
        self.grip = self._execution.grip_at(now) if self._execution else None
        if execution := self._execution:
            execution.judge(self._robot.joints, now, measurement.state, self.at(now))
            if execution.is_cancelled or execution.result:
                self._end(Code.INVALID_GOAL, "it was cancelled")
                self._brake(present)
        while len(self._pieces) > 1 and self._pieces[1][0] < now - self._robot.period:
            self._pieces.popleft()

    def at(self, time: float) -> Waypoint:
        """The reference at a stamp."""
        piece = next((each for start, each in reversed(self._pieces) if start <= time), None)
        return (piece or self._pieces[0][1]).at(time)

    def _begin(self, execution: Execution | None, present: Present) -> None:
        if execution is None:
            self._end(Code.INVALID_GOAL, "it was cancelled")
            self._brake(present)
            return
        approach, path = execution.approach, execution.path
        if not execution.is_stamped:
            first = min(path.start, 0.0) - (approach.duration if approach else 0.0)
            made_up = 0.0 if approach else _LATEST_START
            execution.origin = max(execution.origin, present.stamp - first - made_up)
        whole, starts = Shifted(path, execution.origin), execution.origin + path.start
        first_piece = Shifted(approach, starts - approach.duration) if approach else whole
        difference = present.reference - first_piece.at(present.stamp)
        if (abs(difference.position) > MOST_OFFSET * self._robot.radian).any():
            execution.end(Code.INVALID_GOAL, "the arm has moved on while it was being checked")
            return
        self._end(Code.INVALID_GOAL, "a newer trajectory has replaced it")
        self._execution = execution
        self._add(present.stamp, self._eased(first_piece, present.stamp, present.reference))
        if approach:  # a recording may begin in motion
            self._add(starts, self._eased(whole, starts, self.at(starts)))

    def _eased(self, path: Trajectory, stamp: float, start: Waypoint) -> _Eased:
        point, limits = path.at(stamp), self._limits
        spare = limits.velocity - abs(point.velocity)
        speed = spare.clip(_LEAST_CATCHING_UP * limits.velocity, GENTLE * limits.velocity)
        catching_up = MotionLimits(speed, limits.acceleration, limits.jerk)
        return _Eased(path, Profile(catching_up, start - point, 0 * start.position), stamp)

    def _take_set_points(self, now: float, present: Present) -> None:
        last = present.reference.position if self.set_point is None else self.set_point
        if self._stream is None:
            self._end(Code.INVALID_GOAL, "a streamed set-point has replaced it")
            clearance = Clearance(self._robot, self._checker, last)
            known = self._robot, self._limits, clearance, present.stamp, present.reference
            self._stream, self._posture = Stream(*known), last
            self._add(present.stamp, self._stream)
        # Several in one tick count as one. With none, the solver goes on with its pose.
        for target, _ in self._set_points:
            self._pose = target if isinstance(target, pinocchio.SE3) else None
            last = last if self._pose is not None else np.where(np.isnan(target), last, target)
        if self._pose is not None:
            last, has_arrived = self.poses.solve(self._pose, last, self._posture)
            self._pose = None if has_arrived else self._pose
        if self._set_points:
            self._stream.set_points.add(last, now - self._set_points[-1][1])
        else:
            self._stream.set_points.revise(last)
        self._set_points.clear()

    def _brake(self, present: Present) -> None:
        self._add(present.stamp, Shifted(Profile(self._limits, present.reference), present.stamp))

    def _add(self, stamp: float, piece: Trajectory) -> None:
        while self._pieces[-1][0] > stamp:
            self._pieces.pop()
        self._pieces.append((stamp, piece))

    def _end(self, code: Code, why: str) -> None:
        if self._execution:
            self._execution.end(code, why)
        self._execution = self._stream = self._pose = None

"""One trajectory on its way: how far it has come, and how it has ended."""

import math
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.ticks import State
from nextstate.policy.motion.path import Path, Points
from nextstate.policy.motion.profiles import Profile
from nextstate.policy.tracking.task import Waypoint
from nextstate.robot.robot import Robot

_GOAL_TOLERANCE, _GOAL_TIME = 0.05, 3.0  # rad; s


class Code(IntEnum):
    """As in ``control_msgs/FollowJointTrajectory``."""

    SUCCESSFUL = 0
    INVALID_GOAL = -1
    INVALID_JOINTS = -2
    OLD_HEADER_TIMESTAMP = -3
    PATH_TOLERANCE_VIOLATED = -4
    GOAL_TOLERANCE_VIOLATED = -5


class RefusalError(InputError):
    """Why a trajectory is not followed."""

    def __init__(self, message: str, code: Code = Code.INVALID_GOAL) -> None:
        super().__init__(message)
        self.code = code


@dataclass
class Tolerances:
    """Rows of the largest errors in position and in velocity, shape (2, J)."""

    path: Array
    goal: Array
    goal_time: float = _GOAL_TIME  # s after the path's end in which the goal's must be met

    @classmethod
    def default(cls, robot: Robot) -> "Tolerances":
        """None on the way, where the monitor watches. An arm that stops short has not arrived."""
        none = np.full_like(robot.home, np.inf)
        return cls(np.array([none, none]), np.array([_GOAL_TOLERANCE * robot.radian, none]))


@dataclass(eq=False)
class Execution:
    """The control thread writes ``progress`` and ``result``, and any thread may read them."""

    path: Path
    origin: float  # s on the measurements' clock, at which the path's own time is 0
    is_stamped: bool  # whether it has to keep to that
    tolerances: Tolerances
    approach: Profile | None = None  # which comes before the path
    grip: Points | None = None
    is_cancelled: bool = False  # any thread may set it
    progress: tuple[float, Waypoint, State] | None = None  # the path's time, wanted and measured
    result: tuple[Code, str] | None = None
    _squares: list[float] = field(default_factory=lambda: [0.0, 0.0])  # their sum, and their count

    @property
    def tracking_rms(self) -> float:
        """From the user's own path, without the approach. NaN before it."""
        return math.sqrt(self._squares[0] / self._squares[1]) if self._squares[1] else math.nan

    def grip_at(self, stamp: float) -> Array | None:
        """Where the trajectory has the gripper, from its first point's time on."""
        if self.grip is None or (time := stamp - self.origin) < self.grip.time[0]:
            return None
        return np.array([np.interp(time, self.grip.time, row) for row in self.grip.position.T])

    def end(self, code: Code, message: str) -> None:
        """Only the first ending counts."""
        self.result = self.result or (code, message)

    def judge(self, joints: tuple[str, ...], stamp: float, state: State, wanted: Waypoint) -> None:
        """Take a tick, on which ``wanted`` was the reference."""
        time, tolerances = stamp - self.origin, self.tolerances
        self.progress = time, wanted, state
        if self.path.start <= time <= self.path.end:
            missed = self.path.at(time).position - state.position
            self._squares = [
                self._squares[0] + missed.dot(missed) / len(missed),
                self._squares[1] + 1,
            ]
        errors = np.abs([wanted.position - state.position, wanted.velocity - state.velocity])
        if time < self.path.end:
            if violation := _violation(joints, errors, tolerances.path):
                self.end(Code.PATH_TOLERANCE_VIOLATED, f"at {time:.2f} s, {violation}")
        elif wanted.velocity.any():  # it is still catching up with the path
            return
        elif not (violation := _violation(joints, errors, tolerances.goal)):
            self.end(Code.SUCCESSFUL, "")
        elif time > self.path.end + tolerances.goal_time:
            self.end(Code.GOAL_TOLERANCE_VIOLATED, f"at the goal, {violation}")


def _violation(joints: tuple[str, ...], errors: Array, tolerances: Array) -> str:
    if not (beyond := errors > tolerances).any():
        return ""
    row, j = divmod(int(beyond.argmax()), len(joints))
    signal = ("position", "velocity")[row]
    return (
        f"the {signal} of {joints[j]} is {errors[row, j]:.3g} off, beyond {tolerances[row, j]:.3g}"
    )

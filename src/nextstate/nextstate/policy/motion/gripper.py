"""A gripper follows its set-point unadapted, under a force limit, and may stall."""

from collections.abc import Iterable

import numpy as np

from nextstate.core.arrays import Array, clip
from nextstate.robot.robot import Robot

_MARGIN = 0.95  # of the limit; the rest is for an encoder's step, and the jaw's rebound
_AT_THE_END = 0.05  # of the range
_LEAST_LEAD = 0.003  # of the range: less is within an encoder's step, and would move nothing


class Gripper:
    """The force is limited by keeping the set-point within ``max_effort / stiffness`` of the jaw.

    Arrays have shape (G,), in the order of ``gripper.joints``.
    """

    _set_point: Array
    _target: Array

    def __init__(self, robot: Robot) -> None:
        assert robot.spec.gripper
        joints = robot.spec.gripper.joints
        rows = [
            (j.lower, j.upper, j.max_velocity, j.max_effort, j.stiffness, j.damping) for j in joints
        ]
        self._lower, self._upper, self._speed, self._grip, self._stiffness, self._damping = (
            np.array(rows).T
        )
        self._kind = (robot.spec.gripper.command or robot.spec.command).kind
        self._period = robot.period
        self._index = {name: index for index, name in enumerate(robot.gripper_joints)}
        self._position, self._target, self._set_point = np.full((3, len(joints)), np.nan)
        self._velocity = np.zeros(len(joints))

    def measure(
        self, names: Iterable[str], position: Iterable[float], velocity: Iterable[float]
    ) -> None:
        """Take a joint state, which may have other joints too, or none of these."""
        self._fill(self._position, names, position)
        self._fill(self._velocity, names, velocity)

    def aim(self, names: Iterable[str], position: Iterable[float]) -> None:
        """Take set-points, likewise."""
        self._fill(self._target, names, position)
        self._target = clip(self._target, self._lower, self._upper)

    def command(self, may_move: bool) -> Array | None:
        """One tick's, or None until each joint is measured. A stopped robot keeps its grip."""
        if np.isnan(self._position).any():
            return None
        last: Array = np.where(np.isnan(self._set_point), self._position, self._set_point)
        if not may_move:
            self._target = np.full_like(last, np.nan)
        stride, lead = self._speed * self._period, self._grip / self._stiffness
        target = self._target
        if self._kind != "position":
            # Gains that are stable at this rate are soft. So an end of the range means the full
            # grip, unless the jaw has got there and would only press on its stop.
            is_end = (target <= self._lower) | (target >= self._upper)
            short = target - self._position
            presses = is_end & (np.abs(short) > _AT_THE_END * (self._upper - self._lower))
            within = clip(last, self._lower, self._upper)
            last = np.where(presses | np.isnan(target), last, within)
            target = target + presses * np.sign(short) * lead
        target = np.where(np.isnan(target), last, target)
        wanted = last + clip(target - last, -stride, stride)
        if self._kind == "position":
            # More lead would close it faster, and be that much more force when it meets something.
            lead = np.maximum(_MARGIN * lead, _LEAST_LEAD * (self._upper - self._lower))
        self._set_point = clip(wanted, self._position - lead, self._position + lead)
        if self._kind == "position":
            return self._set_point
        pull = self._stiffness * (self._set_point - self._position)
        if self._kind == "velocity":
            return clip(pull / self._damping, -self._speed, self._speed)
        return clip(pull - self._damping * self._velocity, -self._grip, self._grip)

    def record(self) -> tuple[Array, Array, Array]:
        """The position, the velocity, and the position that is asked for."""
        kept = clip(self._set_point, self._lower, self._upper)
        return self._position, self._velocity, np.where(np.isnan(self._target), kept, self._target)

    def _fill(self, row: Array, names: Iterable[str], values: Iterable[float]) -> None:
        for name, value in zip(names, values, strict=False):
            if name in self._index and abs(value) < 1e9:
                row[self._index[name]] = value

"""A gripper says when a load may have come or gone, which a light one's torque does not."""

import numpy as np

from nextstate.core.arrays import Array
from nextstate.robot.robot import Robot

_MOVED = 0.05  # of a jaw's range
_SETTLED = 0.2  # s


class Grasps:
    """Follows the jaws' measured positions, shape (G,)."""

    def __init__(self, robot: Robot) -> None:
        jaws = robot.spec.gripper.joints if robot.spec.gripper else ()
        self._least = _MOVED * np.array([jaw.upper - jaw.lower for jaw in jaws])
        self._period = robot.period
        self._anchor: Array | None = None
        self._since: float | None = None  # s since they last moved, until that has been told

    def measure(self, position: Array) -> None:
        """At any rate."""
        if self._anchor is None:
            self._anchor = position
        elif (np.abs(position - self._anchor) > self._least).any():
            self._anchor, self._since = position, 0.0

    def is_carried_off(self, arm_moves: bool) -> bool:
        """Call it on every tick. True once, when the arm first moves after the jaws have."""
        if self._since is None:
            return False
        self._since += self._period
        if not (arm_moves and self._since > _SETTLED):
            return False
        self._since = None
        return True

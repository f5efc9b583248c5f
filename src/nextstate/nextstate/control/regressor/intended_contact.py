"""Keeping the observer from taking an intended contact for an error of the model.

Along the directions that a nearby surface can block, the two cannot be told apart. There the
observer keeps what it had in free space, and only a wrist sensor may correct that.
"""

import math

import numpy as np

from nextstate.core.arrays import Array, clip
from nextstate.core.ticks import Desired, ExternalForce
from nextstate.robot.robot import Robot
from nextstate.robot.tool_space import least_motion

_MEMORY = 0.3  # s over which the observer's value in free space is averaged
_FORCE_LOOP = 3.0  # rad/s at which a wrist sensor's force is brought to the source's
_SURE = 3.0  # standard deviations from which the sensor shows a contact


class IntendedContact:
    """Efforts are in N m, shape (J,)."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self.external: ExternalForce | None = None  # the newest
        self.restart()

    def restart(self, disturbance: Array | float = 0.0) -> None:
        """Take the observer's value as one from free space."""
        self._kept: Array = np.zeros(len(self._robot.joints)) + disturbance
        self._trim: Array = np.zeros(3)  # N

    def shift(self, change: Array) -> None:
        """A new estimate has taken over a part of the observer's value."""
        self._kept = self._kept + change

    def allowed(self, desired: Desired, wanted: Array, mobility: Array) -> Array:
        """The observer's next value. ``mobility``, shape (J, J), is how the joints give way."""
        robot, touch = self._robot, desired.touch
        if touch is None:
            self._kept = self._kept + robot.period / _MEMORY * (wanted - self._kept)
            self._trim = self._trim * math.exp(-robot.period / _MEMORY)
            return wanted
        jacobian = robot.tool_pose(desired.measurement.state.position)[1]
        wrench = (wanted - self._kept) @ least_motion(jacobian, mobility)
        if robot.spec.wrench_sensor and robot.servo.is_identity and (felt := self.external):
            is_sure = np.linalg.norm(felt.wrench[:3] / (felt.deviation[:3] + 1e-9)) > _SURE
            excess = felt.wrench[:3] - touch.wrench[:3] if is_sure else -self._trim
            trim = self._trim + _FORCE_LOOP * robot.period * excess
            trim -= touch.free[:3, :3] @ trim
            bound = robot.spec.safety.max_contact_force / 2
            self._trim = clip(trim, -bound, bound)
            wrench[:3] -= self._trim
        return np.asarray(wanted - (wrench - touch.free @ wrench) @ jacobian)

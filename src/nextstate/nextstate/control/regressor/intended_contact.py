"""Keeping the observer from taking an intended contact for an error of the model.

Along the directions that a nearby surface can block, the two cannot be told apart. There the
observer keeps what it had in free space, and only a wrist sensor may correct that.
"""

import numpy as np
from numpy.typing import NDArray

from nextstate.core.arrays import Array, clip
from nextstate.core.ticks import Desired, ExternalForce, Touch
from nextstate.robot.robot import Robot
from nextstate.robot.tool_space import least_motion

_MEMORY = 0.3  # s over which the observer's value in free space is averaged
_FORCE_LOOP = 3.0  # rad/s at which a wrist sensor's force is brought to the source's
_SURE = 3.0  # standard deviations from which the sensor shows a contact


class IntendedContact:
    """The observer's values are in the command's unit, shape (J,)."""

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

    def allowed_shift(self, desired: Desired, wanted: Array) -> Array:
        """The next value of a servo's observer, which moves no set-point into a surface."""
        if (touch := self._touch(desired, wanted)) is None:
            return wanted
        jacobian = self._robot.tool_pose(desired.measurement.state.position)[1]
        twist = jacobian @ (wanted - self._kept)
        to_joints = least_motion(jacobian, np.diag(self._robot.radian**2))
        return np.asarray(wanted - to_joints @ (twist - touch.free @ twist))

    def allowed_effort(
        self, desired: Desired, wanted: Array, mobility: NDArray[np.floating]
    ) -> Array:
        """That of an observer on torque. ``mobility`` is the inverse of the mass matrix."""
        if (touch := self._touch(desired, wanted)) is None:
            return wanted
        jacobian = self._robot.tool_pose(desired.measurement.state.position)[1]
        wrench = (wanted - self._kept) @ least_motion(jacobian, mobility)
        if self._robot.spec.wrench_sensor and self.external:
            wrench[:3] -= self._trimmed(self.external, touch)
        return np.asarray(wanted - (wrench - touch.free @ wrench) @ jacobian)

    def _touch(self, desired: Desired, wanted: Array) -> Touch | None:
        """Without one, this is a tick of free space to remember."""
        if desired.touch is None:
            share = self._robot.period / _MEMORY
            self._kept = self._kept + share * (wanted - self._kept)
            self._trim = self._trim * (1 - share)
        return desired.touch

    def _trimmed(self, felt: ExternalForce, touch: Touch) -> Array:
        is_sure = np.linalg.norm(felt.wrench[:3] / (felt.deviation[:3] + 1e-9)) > _SURE
        excess = felt.wrench[:3] - touch.wrench[:3] if is_sure else -self._trim
        trim = self._trim + _FORCE_LOOP * self._robot.period * excess
        bound = self._robot.spec.safety.max_contact_force / 2
        self._trim = clip(trim - touch.free[:3, :3] @ trim, -bound, bound)
        return self._trim

"""When a joint's gears may be inside their backlash, where a rigid model does not hold."""

import math

import numpy as np

from nextstate.core.arrays import Array

CROSSING_TIME = 0.03  # s that a motor takes to cross the play
_MEMORY, _SWINGS = 0.15, 3.0  # s; times the torque's swing


class Play:
    """After its torque changes sign, a motor may cross its gears' play alone. It then answers
    far more briskly than its joint, which would pass for motors without any delay."""

    def __init__(self, period: float) -> None:
        self._follow, self._kept = period / (period + CROSSING_TIME), math.exp(-period / _MEMORY)
        self._memory: Array | None = None

    def update(self, torque: Array) -> Array:
        """The uncertainty of the torque on each joint."""
        if self._memory is None:
            self._memory = np.array([torque, torque, 0 * torque, 0 * torque])
        last, slow, swing, loose = self._memory
        slow += self._follow * (torque - slow)
        swing[:] = np.maximum(self._kept * swing, np.abs(torque - slow))
        loose[:] = np.maximum(self._kept * loose, last * torque < 0)
        last[:] = torque
        return np.asarray(_SWINGS * loose * swing)

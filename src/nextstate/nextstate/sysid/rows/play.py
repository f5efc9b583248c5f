"""When a joint's gears may be inside their backlash, where a rigid model does not hold."""

import math

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.kernels import OwnMatrix, Vector, kernel

CROSSING_TIME = 0.03  # s that a motor takes to cross the play
_MEMORY, _SWINGS = 0.15, 3.0  # s; times the torque's swing


class Play:
    """After its torque changes sign, a motor may cross its gears' play alone. It then answers
    far more briskly than its joint, which would pass for motors without any delay."""

    def __init__(self, period: float, joints: int) -> None:
        self._period, self._has_begun = period, False
        self._memory = np.zeros((4, joints))

    def update(self, torque: Array) -> Array:
        """The uncertainty of the torque on each joint."""
        if not self._has_begun:
            self._memory[:2], self._has_begun = torque, True
        return _update(self._memory, torque, self._period)


@kernel
def _update(memory: OwnMatrix, torque: Vector, period: float) -> Array:
    last, slow, swing, loose = memory[0], memory[1], memory[2], memory[3]
    follow, kept = period / (period + CROSSING_TIME), math.exp(-period / _MEMORY)
    uncertainty = np.empty(len(last))
    for j in range(len(last)):
        slow[j] += follow * (torque[j] - slow[j])
        swing[j] = max(kept * swing[j], abs(torque[j] - slow[j]))
        loose[j] = 1.0 if last[j] * torque[j] < 0 else kept * loose[j]
        last[j], uncertainty[j] = torque[j], _SWINGS * loose[j] * swing[j]
    return uncertainty

"""Layer 3 on a floating base: the torque that will act on the joints without being asked for."""

import math
from collections import deque

import numpy as np
from scipy.linalg.lapack import dgesv

from nextstate.arrays import Array

_TIME_CONSTANTS = (0.0, 0.05, 0.5)  # s
_IDENTITY = np.eye(len(_TIME_CONSTANTS))
_MEMORY = 3.0  # s over which the weights are learned
_DOUBT = 0.02  # pulls the weights toward zero, as a share of the features' energy
_LOUDEST = 3.0  # times the usual torque; a landing that came early says nothing of the next tick


class FloatingObserver:
    """A blend of a fast, a medium and a slow average of the unexplained torque.

    It learns the blend that would have predicted best. So it cancels a slow random torque within
    a tick, and stays quiet where errors come from sensors or contacts and do not repeat.
    """

    def __init__(self, period: float, scale: Array) -> None:
        self._scale = scale  # N m, shape (J,)
        shares = [-math.expm1(-period / time) if time else 1.0 for time in _TIME_CONSTANTS]
        self._shares = np.array(shares)[:, None]
        self._kept = math.exp(-period / _MEMORY)
        self.reset()

    def reset(self) -> None:
        """Forget everything."""
        count = len(_TIME_CONSTANTS)
        self._averages: deque[Array] = deque([np.zeros((count, len(self._scale)))], maxlen=64)
        self._normal, self._right = np.zeros((count, count)), np.zeros(count)
        self._usual = 0.0
        self.effort: Array = np.zeros_like(self._scale)

    def update(self, unexplained: Array, ticks_ahead: int) -> None:
        """Take the last tick's torque, and predict that of ``ticks_ahead`` ticks after it."""
        felt = unexplained / self._scale
        size = math.sqrt(felt.dot(felt))
        if size > _LOUDEST * self._usual > 0:
            felt, size = felt * (_LOUDEST * self._usual / size), _LOUDEST * self._usual
        self._usual += (size - self._usual) * (0.1 if self._usual > 1e-4 else 1.0)
        then = self._averages[min(ticks_ahead, len(self._averages)) - 1]
        self._normal = self._kept * self._normal + then.dot(then.T)
        self._right = self._kept * self._right + then.dot(felt)
        now = self._averages[0] + self._shares * (felt - self._averages[0])
        self._averages.appendleft(now)
        ridge = (_DOUBT * self._normal.item(0) + size * size + 1e-12) * _IDENTITY
        blend = dgesv(self._normal + ridge, self._right)[2]  # NumPy's takes four times as long
        self.effort = self._scale * blend.dot(now)

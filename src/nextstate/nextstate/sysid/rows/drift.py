"""How fast the torque that a model leaves unexplained drifts, and when it jumps."""

import math

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.kernels import Matrix, OwnMatrix, OwnVector, Vector, kernel

_DRIFTS = (1e-3, 0.15, 3.0)  # least, first and most, in typical efforts per root second
_WINDOW, _RATE = 0.15, 5.0  # s over which the drift is judged; 1/s at which it adapts
_LEVEL_MEMORY = 1.0  # s
_SETTLING = 0.5  # s after a start, in which errors are the parameters' and not a drift's
_RESTART_DRIFT, _LEAST_USUAL = 0.05, 0.004
_JUMP = 6.0  # times the usual unexplained torque


class Drift:
    """The adaptive process noise of ``InnovationRows``. ``scale`` holds typical efforts."""

    def __init__(self, scale: Array, period: float) -> None:
        self._scale, self._period = scale, period
        self.variance = (_DRIFTS[1] * scale) ** 2  # per s
        self.level = np.ones(2 * len(scale))  # of the innovations' squares, which should be 1
        self._usual = 0 * scale  # the mean square of the unexplained effort
        self.begin()

    def widen(self) -> None:
        """After a gap in the data, or a sudden change in the robot."""
        self.variance = np.maximum(self.variance, (_RESTART_DRIFT * self._scale) ** 2)

    def begin(self) -> None:
        """The filter starts over."""
        self._moved = np.zeros((2, len(self._scale)))  # lately, and the variance expected of that
        self._age = 0.0  # s

    def update(self, innovations: Array, gain: Array, unexplained: Array) -> bool:
        """Take a tick's innovations, (2 J,), and their gain on the effort. True after a jump."""
        self._age += self._period
        if (settled := self._age - _SETTLING) <= 0:
            return False
        _match(self.variance, self._moved, innovations, gain, self._scale, self._period)
        known = innovations, unexplained, self._scale, self._period, settled
        return _judge(self.level, self._usual, *known) and settled > _SETTLING


@kernel
def _match(
    variance: OwnVector,
    moved: OwnMatrix,
    innovations: Vector,
    gain: Matrix,
    scale: Vector,
    period: float,
) -> None:
    """Match the assumed drift to how far the unexplained effort really moves."""
    kept = math.exp(-period / _WINDOW)
    for j in range(len(variance)):
        travel, expected = kept * moved[0, j], kept**2 * moved[1, j]
        for i in range(len(innovations)):
            travel += gain[j, i] * innovations[i]
            expected += gain[j, i] ** 2
        moved[0, j], moved[1, j] = travel, expected
        excess = min(travel**2 / (expected + 1e-300), 9.0) - 1
        least, most = (_DRIFTS[0] * scale[j]) ** 2, (_DRIFTS[2] * scale[j]) ** 2
        variance[j] = min(max(variance[j] * math.exp(_RATE * period * excess), least), most)


@kernel
def _judge(
    level: OwnVector,
    usual: OwnVector,
    innovations: Vector,
    unexplained: Vector,
    scale: Vector,
    period: float,
    settled: float,
) -> bool:
    """Follow both mean squares, and say whether an unexplained effort is far beyond its own."""
    share, has_jumped = period / _LEVEL_MEMORY, False
    for i in range(len(level)):
        level[i] += share * (min(innovations[i] ** 2, 16 * level[i] + 1) - level[i])
    for j in range(len(usual)):
        has_jumped |= unexplained[j] ** 2 > _JUMP**2 * (usual[j] + (_LEAST_USUAL * scale[j]) ** 2)
        usual[j] += max(share, period / (settled + period)) * (unexplained[j] ** 2 - usual[j])
    return has_jumped

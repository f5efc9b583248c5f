"""The CUSUM that turns error signals into one statistic."""

import numpy as np

from nextstate.arrays import Array, Mask
from nextstate.safety.signals import DELAY, SUDDEN, WEIGHTS

LEAST_THRESHOLD = 0.25
_ALLOWANCE = 2.5  # squared scales that each tick is forgiven


class Cusum:
    """One sum for each signal and joint, of the squared signal in units of its scale."""

    def __init__(self, scales: Array) -> None:
        self._scales = scales
        self._weights = WEIGHTS * np.ones_like(scales)  # broadcasting is slow
        self.statistic: float = 0.0  # the largest sum
        self._sums = np.zeros_like(scales)
        self._quiet_at = np.full_like(scales, np.nan)  # s, when each sum was last zero
        self._sizes = self._earlier_sizes = np.zeros_like(scales)  # squared, scaled signals

    @property
    def out_of_range(self) -> Mask:
        """The joints whose signals added to a sum on the last two ticks. One is only a spike."""
        return np.asarray(np.minimum(self._sizes, self._earlier_sizes).max(0) > _ALLOWANCE)

    def update(self, signals: Array, stamp: float) -> float:
        """Add one tick's signals, shape (C, J), and return the statistic."""
        scaled = signals / self._scales
        self._earlier_sizes, self._sizes = self._sizes, scaled * scaled
        self._quiet_at[self._sums == 0.0] = stamp
        self._sums = np.maximum(self._sums + self._weights * (self._sizes - _ALLOWANCE), 0.0)
        self.statistic = float(self._sums.item(self._sums.argmax()))  # quicker than ``max``
        return self.statistic

    def clear(self, joints: Mask) -> None:
        """Drop some joints' sums."""
        self._sums[:, joints] = 0.0
        self.statistic = float(self._sums.max())

    def culprit(self) -> tuple[int, int, float]:
        """The signal and the joint with the largest sum, and the first stamp that added to it."""
        signal, joint = divmod(int(self._sums.argmax()), self._sums.shape[1])
        began = float(self._quiet_at[signal, joint])
        if signal == DELAY:  # it is shared by all joints
            joint = int(self._sizes[SUDDEN].argmax())
        return signal, joint, began

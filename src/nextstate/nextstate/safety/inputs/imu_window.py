"""One acceleration for each tick, from an IMU that may be much faster."""

from collections import deque
from dataclasses import replace

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import Imu


class ImuWindow:
    """The estimator integrates acceleration, and one sample would miss or inflate a footfall."""

    def __init__(self, period: float) -> None:
        self._period = period
        self._recent: deque[tuple[float, Array]] = deque(maxlen=256)

    def averaged(self, imu: Imu, stamp: float) -> Imu:
        """A reading with the mean acceleration of the tick that it ends. Pass every reading."""
        recent = self._recent
        if recent and stamp <= recent[-1][0]:
            recent.clear()
        # A reading stands for the interval before it, and counts if most of that is in the tick.
        reach = self._period - (stamp - recent[-1][0]) / 2 if recent else 0.0
        recent.append((stamp, imu.acceleration))
        while len(recent) > 1 and stamp - recent[0][0] > reach:
            recent.popleft()
        if len(recent) == 1:
            return imu
        return replace(imu, acceleration=np.mean([each for _, each in recent], axis=0))

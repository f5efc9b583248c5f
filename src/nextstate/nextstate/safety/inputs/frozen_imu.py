"""An IMU whose stamps go on while its orientation does not, so that no fall would be seen."""

import numpy as np

from nextstate.core.ticks import Measurement

_LIVELY = 10  # changes of its reading
_MOVED = 0.1  # rad of a joint; no free base stays exactly still meanwhile


class FrozenImu:
    """Only a sensor that has changed can freeze. ``check`` finds one that never does."""

    def __init__(self, patience: float) -> None:
        self._patience = patience  # s
        self._changed: Measurement | None = None  # the last with a new orientation
        self._changes = 0

    def problem(self, now: Measurement) -> str | None:
        """Take each tick's measurement."""
        last = self._changed
        if now.imu is None:
            return None
        if last is None or last.imu is None or (now.imu.orientation != last.imu.orientation).any():
            self._changed, self._changes = now, self._changes + 1
            return None
        has_moved = np.abs(now.state.position - last.state.position).max() > _MOVED
        if self._changes > _LIVELY and has_moved and now.stamp - last.stamp > self._patience:
            return "the IMU is frozen: the legs move, and its orientation does not"
        return None

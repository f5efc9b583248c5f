"""Delay and lag as weights on recent commands, so that any timing can be tried on one history."""

import math
from functools import lru_cache

import numpy as np

from nextstate.arrays import Array
from nextstate.ticks import Timing

_MEMORY = 0.4  # s of commands that can still be acting
_MOST_LEAD = 3.0  # undoing a lag amplifies noise by up to this


def history_length(period: float) -> int:
    """How many commands the weights cover."""
    return max(math.ceil(_MEMORY / period), 8)


@lru_cache(maxsize=1024)
def acting_weights(timing: Timing, period: float) -> Array:
    """Weights, newest command first, of what the motors deliver on average over the tick."""
    settled = _settled_weights(timing, period)
    carried = timing.response(period) * timing.lag / period  # the share left from before the tick
    weights = np.zeros_like(settled)
    weights[timing.delay] = 1 - carried
    weights[timing.delay + 1 :] = carried * settled[: len(settled) - timing.delay - 1]
    return np.asarray(weights / weights.sum())


@lru_cache(maxsize=1024)
def _settled_weights(timing: Timing, period: float) -> Array:
    """Weights of where the motors stand once the newest command has acted for a tick."""
    weights = (1 - timing.response(period)) ** np.arange(history_length(period), dtype=float)
    return np.asarray(weights / weights.sum())


class CommandHistory:
    """The commands that were sent, newest first. Empty while nothing is being sent."""

    def __init__(self, period: float) -> None:
        self._period = period
        self.commands: Array | None = None  # shape (H, J)

    def push(self, command: Array | None) -> None:
        """Record one tick's command."""
        if command is None:
            self.commands = None
        elif self.commands is None:
            self.commands = np.tile(command, (history_length(self._period), 1))
        else:
            self.commands = np.concatenate([command[None], self.commands[:-1]])

    def lead(self, wanted: Array, timing: Timing) -> Array:
        """The command that brings lagging motors to ``wanted`` by the end of its tick."""
        if self.commands is None or timing.lag == 0:
            return wanted
        motor = _settled_weights(timing, self._period) @ self.commands
        lead = min(1 / timing.response(self._period), _MOST_LEAD)
        return np.asarray(motor + lead * (wanted - motor))

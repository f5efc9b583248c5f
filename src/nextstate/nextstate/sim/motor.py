"""Delay and lag as weights on recent commands, so that any timing can be tried on one history."""

import math
from functools import lru_cache

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import Timing

_MEMORY = 0.4  # s of commands that can still be acting
_MOST_RINGING = 0.5  # the share of a command's lead that may swing back on the next tick


def history_length(period: float) -> int:
    """How many commands the weights cover."""
    return max(math.ceil(_MEMORY / period), 8)


@lru_cache(maxsize=1024)
def acting_weights(timing: Timing, period: float) -> Array:
    """Weights, newest command first, of what the motors deliver on average over the tick."""
    weights = np.zeros(history_length(period))
    weights[timing.delay] = 1.0
    if timing.lag > 0:
        response = -math.expm1(-period / timing.lag)
        carried = response * timing.lag / period  # the share left from before the tick
        older = (1 - response) ** np.arange(len(weights) - timing.delay - 1)
        weights[timing.delay :] = [1 - carried, *(carried * older / older.sum())]
    return weights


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


def lead(acting: Array, sent: Array, lag: float, period: float, most: float = math.inf) -> Array:
    """The command under which lagging motors follow ``acting``. ``sent`` is newest first.

    The gain on what they still lack is ``most`` at the highest.
    """
    on_average, at_the_end = substep_weights(lag, period, 1)
    motors = at_the_end @ sent
    factor = min(1 / on_average[0], (1 + _MOST_RINGING) / at_the_end[0], most)
    return np.asarray(motors + factor * (acting - motors))


@lru_cache(maxsize=256)
def substep_weights(lag: float, period: float, substeps: int) -> Array:
    """Shape (substeps + 1, H): what lagging motors follow on each physics step, then at the end.

    Column 0 is the command that arrives now, and the rest are those before it.
    """
    weights = np.zeros((substeps + 1, history_length(period)))
    step, kept = period / substeps, math.exp(-period / lag)
    older = kept ** np.arange(weights.shape[1] - 1)
    carried = np.exp(-np.arange(substeps + 1) * step / lag)
    carried[:-1] *= -math.expm1(-step / lag) * lag / step
    weights[:, 0], weights[:, 1:] = 1 - carried, np.outer(carried, older / older.sum())
    return weights

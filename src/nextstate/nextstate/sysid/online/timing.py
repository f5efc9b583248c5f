"""Finding the motors' delay and lag: which candidate best explains the motion."""

import numpy as np

from nextstate.arrays import Array
from nextstate.engines.motor import acting_weights, history_length
from nextstate.ticks import Timing

_LONGEST_DELAY = 0.06  # s
_LAGS = (0.0, 0.003, 0.006, 0.01, 0.015, 0.02, 0.03, 0.045)  # s
_MEMORY = 75  # updates over which the evidence fades
_LEAST_UPDATES = 20
_SLOW_SHARE = 0.7
_LOUDEST_ROW = 16.0  # times the usual squared error
# Shares of the present timing's squared error. Feedback on noisy sensors can flatter a wrong
# timing by a fifth, so one that was fitted to exploring episodes is given up less readily.
_BETTER_THAN_A_GUESS, _BETTER_THAN_A_FIT = 0.85, 0.55


def candidate_timings(period: float) -> list[Timing]:
    """Delays in whole ticks, with lags; a short lag stands for a fraction of a tick."""
    longest = min(max(round(_LONGEST_DELAY / period), 2), history_length(period) // 2)
    delays = np.unique(np.linspace(0, longest, 13).round().astype(int))
    return [Timing(int(delay), lag) for delay in delays for lag in _LAGS]


def later_timings(period: float) -> list[Timing]:
    """From the longest usual delay on, as far as the history of commands reaches."""
    first = candidate_timings(period)[-1].delay
    delays = np.unique(np.linspace(first, history_length(period) // 2, 29).round().astype(int))
    return [Timing(int(delay), lag) for delay in delays for lag in _LAGS]


class TimingSearch:
    """Scores every candidate online, and moves to one only when it is clearly better."""

    def __init__(self, period: float, timing: Timing, fitted: bool) -> None:
        self._needed = _BETTER_THAN_A_FIT if fitted else _BETTER_THAN_A_GUESS
        self._timings = [timing, *candidate_timings(period)]
        self._weights = np.array([acting_weights(each, period) for each in self._timings])
        self._index = 0
        self._updates = 0
        self._last_errors: Array | None = None
        self._scores: Array = np.zeros((len(self._timings), 1))  # shape (C, J) once updated
        self._weight_seen = 0.0

    @property
    def timing(self) -> Timing:
        """The best timing so far."""
        return self._timings[self._index]

    def update(self, asked: Array, needed: Array) -> None:
        """Compare smoothed efforts: those of recent commands, (H, J), and the model's, (J,)."""
        errors = self._weights @ asked - needed
        last, self._last_errors = self._last_errors, errors
        if last is None:
            return
        # Slow errors of the model say nothing about timing, so take most of them out. Taking
        # out all would leave sensor noise, which favours any timing that smooths the command.
        squared = (errors - _SLOW_SHARE * last) ** 2 + 1e-12
        if self._updates:
            # A knock fits some wrong timing by chance, so no row may outvote many ordinary ones.
            usual = self._scores[self._index] / self._weight_seen
            squared /= np.maximum(squared[self._index] / (_LOUDEST_ROW * usual), 1.0)
        self._scores = self._scores * (1 - 1 / _MEMORY) + squared
        self._weight_seen = self._weight_seen * (1 - 1 / _MEMORY) + 1
        self._updates += 1
        # A geometric mean, so that one shaking joint can outweigh six that have nothing to say.
        relative = np.exp(np.log(self._scores / self._scores[self._index]).mean(1))
        if self._updates >= _LEAST_UPDATES and relative.min() < self._needed:
            self._index = int(relative.argmin())

"""What a signal reads while nothing touches the arm, and how well that is known.

Online identification will not do for this. It is made to take up a steady force within a second,
and it knows nothing of reported efforts or of a wrist sensor.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nextstate.core.arrays import Array
from nextstate.robot.robot import Robot
from nextstate.sysid.online.rls import GaussianEstimate

_BLOCK = 0.1  # s over which readings are averaged
_TARING = 0.5  # s
_YOUTH = 4.0  # s of motion after taring, in which any error is taken for the model's
_QUARANTINE = 0.5  # s for which a block waits, since a force is noticed only once it has grown
_MEMORY = 3.0  # s over which the errors' size is judged
_SCATTER_SHARE, _MOST_SCATTER = 0.1, 3.0  # a block's weight in the noise, and its most variance
_AVERAGED = 0.3  # of the noise's variance, what is left in a block's mean
_FELT, _STILL_FELT = 5.0, 2.0  # standard deviations of chi-squared above its mean
_REPEATS = 5.0  # blocks for which an error lasts, so that together they count as one
# Of the prior variance, in a second of motion. The first blocks are linearised far from the truth
# and timed by a guess, so without a model it starts higher, and fades over so many s.
_DRIFT, _EARLY_DRIFT, _EARLY_TIME = 1e-6, 0.3, 1.0

# From mean features and parameters, the reading (N,) and its slopes by the parameters (N, P).
Explain = Callable[[Array, Array], tuple[Array, Array]]


class Activity(NamedTuple):
    """What the arm is about on one tick."""

    travels: bool  # because its task does, and not because it is pushed
    is_at_surface: bool  # one that it may touch
    is_pressing: bool  # on that surface, in the source


@dataclass(frozen=True)
class _Block:
    features: Array
    reading: Array
    variance: Array  # of what the features are known to leave open
    travels: bool


class Baseline:
    """Recursive least squares that learns only while the arm travels and nothing is felt.

    A force that it has carried along for ``safety.caution_time`` is taken for a load.
    """

    def __init__(
        self,
        robot: Robot,
        explain: Explain,
        start: GaussianEstimate,
        prior: Array,
        errors: tuple[Array, Array],
    ) -> None:
        """``prior`` is the parameters' variance after a change.

        ``errors`` are the first guess of the reading's error, and the least, each of shape (N,).
        """
        self._explain, self._prior = explain, prior
        self._length = max(round(_BLOCK / robot.period), 2)
        self._seconds = self._length * robot.period
        self._patience = robot.spec.safety.caution_time
        self.belief = start
        self._former: GaussianEstimate | None = None  # from before a load was taken on
        self._bias, self._least = errors[0] ** 2, errors[1] ** 2
        self._scatter, self._blocks = np.diag(self._least), 0
        self._taring = self._youth = self._early = self._carried = 0.0
        self._waiting: deque[_Block] = deque()
        self._ticks: list[tuple[Array, Array, Array, Array, Activity]] = []
        self._covariance: tuple[Array, Array] | None = None
        self.is_felt = False  # whether the last block was beyond what free motion explains

    @property
    def is_taring(self) -> bool:
        """Whether it has yet to find its zero."""
        return self._taring > 0

    def tare(self) -> None:
        """Take the next readings for free of force, and learn quickly from then on."""
        self._taring, self._early, self._youth = _TARING, _EARLY_DRIFT, _YOUTH

    def update(
        self, features: Array, reading: Array, error: Array, variance: Array, activity: Activity
    ) -> tuple[Array, Array]:
        """Take one tick with its filtered error, and return two parts of that error's covariance.

        The second is what the parameters leave open. ``variance`` is known to be in the first.
        """
        self._ticks.append((features, reading, error, variance, activity))
        if len(self._ticks) == self._length or self._covariance is None:
            self._covariance = self._end_block()
        return self._covariance[0] + np.diag(variance), self._covariance[1]

    def _end_block(self) -> tuple[Array, Array]:
        ticks, self._ticks = self._ticks, []
        features, readings, errors, variances, activities = map(np.array, zip(*ticks, strict=True))
        travels, is_at_surface, is_pressing = (any(each) for each in activities.T)
        self._note_scatter(errors - errors.mean(axis=0))
        variance = variances.mean(axis=0) + _AVERAGED * self._scatter.diagonal()
        block = _Block(features.mean(axis=0), readings.mean(axis=0), variance, travels)
        if self.is_taring and not is_pressing:
            self._taring -= len(ticks) / self._length * self._seconds
            self._fit(block)
        surprise, spread = self._surprise(block, self.belief)
        self.is_felt = surprise > (_STILL_FELT if self.is_felt else _FELT)
        if self._former and surprise > _STILL_FELT and not (is_at_surface or self.is_taring):
            self._look_back(block, self._former)
        if travels and not is_at_surface and self._youth > 0:  # its first guesses may be far off
            self._youth, self.is_felt = self._youth - self._seconds, False
        if is_at_surface:
            self._waiting.clear()
        elif self.is_felt:
            self._waiting.clear()
            self._look_for_load(block)
        else:
            self._waiting.append(block)
            if len(self._waiting) * self._seconds > _QUARANTINE:
                self._learn(self._waiting.popleft())
        return np.diag(self._bias) + self._scatter, spread

    def _note_scatter(self, errors: Array) -> None:
        """Noise shows whatever the force. A change of force may raise it only by a little."""
        if len(errors) < 2:
            return
        self._blocks += 1
        if self._blocks > 1 / _SCATTER_SHARE:
            sizes = (errors**2).mean(axis=0) / (self._scatter.diagonal() + self._least)
            errors = errors / np.sqrt(np.maximum(sizes / _MOST_SCATTER, 1.0))
        share = max(1 / self._blocks, _SCATTER_SHARE)
        self._scatter = self._scatter + share * (errors.T @ errors / len(errors) - self._scatter)

    def _surprise(self, block: _Block, belief: GaussianEstimate) -> tuple[float, Array]:
        """In standard deviations, and the covariance that the parameters give the reading."""
        expected, slopes = self._explain(block.features, belief.values)
        error, spread = block.reading - expected, slopes @ belief.covariance @ slopes.T
        squared = error @ np.linalg.solve(spread + np.diag(self._bias + block.variance), error)
        return float(squared - len(error)) / math.sqrt(2 * len(error)), spread

    def _look_for_load(self, block: _Block) -> None:
        self._carried += self._seconds * block.travels
        if self._carried > self._patience:
            self._former, self._carried = self.belief, 0.0
            self.belief = self.belief.inflated(self._prior, 2 * self._prior)
            self.tare()

    def _look_back(self, block: _Block, former: GaussianEstimate) -> None:
        """A load that is put down, or picked up again, is known at once."""
        if self._surprise(block, former)[0] < 0:
            self.belief, self._former, self.is_felt = former, self.belief, False
            self._carried = self._youth = self._early = 0.0
            self._waiting.clear()

    def _learn(self, block: _Block) -> None:
        share, self._carried = self._seconds / _MEMORY, 0.0
        if not block.travels:
            return
        self._early *= math.exp(-self._seconds / _EARLY_TIME)
        drift = (_DRIFT + self._early) * self._seconds * self._prior
        self.belief = self.belief.inflated(drift, 2 * self._prior)
        before = self._fit(block)
        after = block.reading - self._explain(block.features, self.belief.values)[0]
        # The mean of this product is the part of the error that no parameters account for.
        weight = share * self._bias / (self._bias + block.variance)
        self._bias = np.maximum(self._bias + weight * (before * after - self._bias), self._least)

    def _fit(self, block: _Block) -> Array:
        """Returns the error beforehand."""
        expected, slopes = self._explain(block.features, self.belief.values)
        error, unit = block.reading - expected, np.sqrt(self._bias + block.variance)
        self.belief = self.belief.updated(slopes / unit[:, None], error / unit, _REPEATS)
        return np.asarray(error)

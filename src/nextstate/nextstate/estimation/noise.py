"""How noisy the encoders are, judged from their own readings.

Motion is smooth, so a fourth difference leaves almost only noise. A coarse encoder at rest shows
none, so its step counts too.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import State

_FOURTH_DIFFERENCE_POWER = 70.0  # of white noise with unit variance
_LEAST = np.array([[1e-6], [1e-4]])  # rad and rad/s; exact sensors would give infinite weights
# The variance of rounding, in squared counts. A speed stays within one count for several ticks,
# and its error repeats meanwhile, so that counts six times what it would if it were white.
_ROUNDING = np.array([[1 / 12], [1 / 2]])
_COARSE = np.array([[1.5e-3], [0.08]])  # the counts of a reading that has never changed: 12 bits
_FLOAT_ERROR = 1e-6  # many drivers send single precision
_OUTLIER = 16.0  # times the variance; a knock is no noise
_MEMORY = 2.0  # s
_BATCH = 10  # ticks between updates of the running estimate
_OFFSET_TIME, _MOST_OFFSET = 2.0, 0.1  # s, rad/s


@dataclass(frozen=True)
class Noise:
    """Standard deviations, rounding included, and the size of a count. Shapes are (J,)."""

    position: Array
    velocity: Array
    position_step: Array  # near 0 for an encoder that does not round
    velocity_step: Array

    def before_rounding(self) -> Array:
        """The standard deviations of position and velocity without it, shape (2, J)."""
        steps = np.array([self.position_step, self.velocity_step])
        variances = np.array([self.position, self.velocity]) ** 2 - _ROUNDING * steps**2
        return np.asarray(np.sqrt(np.maximum(variances, 0.0)))


def measure_noise(runs: Sequence[tuple[Array, Array]], period: float) -> Noise:
    """From unbroken runs of positions and velocities, each of shape (N, J)."""
    readings = [np.stack(run, axis=1) for run in runs if len(run[0]) > 4]
    squares = np.concatenate([_squares(each, period) for each in readings])
    variance = squares.mean(0)
    for _ in range(4):
        variance = np.minimum(squares, _OUTLIER * variance).mean(0)
    return _noise(variance, np.min([_least_change(each) for each in readings], axis=0), period)


class RunningNoise:
    """The same while the robot runs. It also finds an offset in the reported velocity."""

    def __init__(self, joints: int, period: float) -> None:
        self._period = period
        self._readings: list[tuple[Array, Array]] = []
        self._batches = 0
        self._variance = np.zeros((3, joints))
        self._step = np.full((2, joints), np.inf)
        self._offset = np.zeros(joints)
        self.is_known = False
        self.noise = _noise(self._variance, self._step, period)

    def read(self, state: State, follows: bool) -> None:
        """Take a state on the tick grid. ``follows`` is false after a break."""
        if not follows:
            self._readings.clear()
        self._readings.append((state.position, state.velocity))
        if len(self._readings) == _BATCH + 4:
            self._update(np.array(self._readings))
            del self._readings[:_BATCH]

    def corrected(self, state: State) -> State:
        """Without the velocity's offset."""
        return State(state.position, state.velocity - self._offset)

    def _update(self, readings: Array) -> None:
        self._batches += 1
        seconds = _BATCH * self._period
        squares = _squares(readings, self._period)
        if self.is_known:  # a batch may still raise the estimate by a factor
            squares = np.minimum(squares, _OUTLIER * self._variance + _LEAST[[0, 1, 1]] ** 2)
        share = max(1 / self._batches, min(seconds / _MEMORY, 1.0))
        self._variance = self._variance + share * (squares.mean(0) - self._variance)
        self._step = np.minimum(self._step, _least_change(readings))
        # The mean over a batch is the distance that the velocity reports beyond the true one.
        excess = np.clip(_mismatch(readings[3:], self._period).mean(0), -_MOST_OFFSET, _MOST_OFFSET)
        self._offset = self._offset + min(seconds / _OFFSET_TIME, 1.0) * (excess - self._offset)
        self.noise, self.is_known = _noise(self._variance, self._step, self._period), True


def _mismatch(readings: Array, period: float) -> Array:
    """Reported minus differenced velocity, from readings of shape (N, 2, J) to (N - 1, J)."""
    reported = (readings[1:, 1] + readings[:-1, 1]) / 2
    return np.asarray(reported - np.diff(readings[:, 0], axis=0) / period)


def _squares(readings: Array, period: float) -> Array:
    """Shape (N - 4, 3, J): their means are the variances of position, velocity and mismatch."""
    differences = np.diff(readings, 4, axis=0) ** 2 / _FOURTH_DIFFERENCE_POWER
    mismatch = _mismatch(readings, period)
    # Over four ticks, so that the positions' noise hides less of it.
    slow = (mismatch[3:] + mismatch[2:-1] + mismatch[1:-2] + mismatch[:-3]) / 4
    return np.concatenate([differences, slow[:, None] ** 2], axis=1)


def _least_change(readings: Array) -> Array:
    """One count of a rounded reading, next to nothing of any other, and infinite with no change."""
    change = np.abs(np.concatenate([np.diff(readings, order, axis=0) for order in (1, 2, 3)]))
    return np.asarray(np.where(change > _FLOAT_ERROR, change, np.inf).min(0))


def _noise(variance: Array, step: Array, period: float) -> Noise:
    step = np.where(np.isfinite(step), step, _COARSE)
    position, velocity = np.maximum(variance[:2], np.maximum(_ROUNDING * step**2, _LEAST**2))
    # A driver that filters its velocity makes it smooth but late, which the positions show.
    late = 4 * (variance[2] - 2 * 2 * position / (4 * period) ** 2)
    return Noise(np.sqrt(position), np.sqrt(np.maximum(velocity, late)), step[0], step[1])

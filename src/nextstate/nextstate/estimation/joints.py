"""The joints' filtered state, and where the commands in flight will take it."""

from functools import lru_cache

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.kernels import Matrix, Vector, kernel
from nextstate.core.ticks import Measurement, State, Timing
from nextstate.estimation.grid import TickGrid
from nextstate.estimation.kalman import BANDWIDTH, JointFilter
from nextstate.estimation.noise import Noise, RunningNoise
from nextstate.sim.motor import CommandHistory, acting_weights

_TUNE_EVERY = 10  # ticks
_LONGEST_TICK = 3.5  # periods; after a longer gap the filter starts over


class JointEstimator:
    """Call ``observe``, then ``expect`` with the acceleration that the tick's command will give."""

    def __init__(self, joints: int, period: float) -> None:
        self._period = period
        self._sensors = RunningNoise(joints, period)
        self._grid = TickGrid(period)
        self._expected = CommandHistory(period)
        self._filter: JointFilter | None = None
        self._last: Measurement | None = None
        self._zero = np.zeros(joints)
        self._ticks = 0

    @property
    def noise(self) -> Noise:
        """Of the sensors."""
        return self._sensors.noise

    def observe(self, measurement: Measurement, timing: Timing, bias: Array) -> Array:
        """``bias`` acts besides the commands. Returns the velocity that neither explains."""
        last, self._last = self._last, measurement
        seconds = measurement.stamp - last.stamp if last else 0.0
        self._sensors.read(*self._grid.place(measurement))
        self.state = state = self._sensors.corrected(measurement.state)
        expected = self._expected.commands
        if self._filter is None:
            self._filter = JointFilter(state, self._period)
        if expected is None or not 0 < seconds < _LONGEST_TICK * self._period:
            self._filter.position, self._filter.velocity = state.position, state.velocity
            return self._zero
        acceleration = acting_weights(timing, self._period).dot(expected) + bias
        unexplained = self._filter.update(state, acceleration, seconds)
        self.state = State(self._filter.position, self._filter.velocity)
        return unexplained

    def expect(self, acceleration: Array | None, bandwidth_share: float) -> None:
        """None says that the stack is not in control, and the state is then taken as measured.

        A share of 0 leaves the filter as it is, which at first passes every measurement.
        """
        if acceleration is not None and self._expected.commands is None:
            self._expected.push(self._zero)
        self._expected.push(acceleration)
        self._ticks += 1
        is_due = bandwidth_share and self._sensors.is_known and self._ticks % _TUNE_EVERY == 0
        if self._filter and is_due:
            self._filter.tune(self.noise, bandwidth_share * BANDWIDTH)

    def predict(self, state: State, timing: Timing, bias: Array) -> State:
        """The state when a command that is sent now takes effect."""
        if (expected := self._expected.commands) is None:
            return state
        ahead = timing.seconds(self._period)
        weights = _pending_weights(timing, self._period)
        rows = _predict(state.position, state.velocity, expected, bias, weights, ahead)
        return State(rows[0], rows[1])


@lru_cache(maxsize=256)
def _pending_weights(timing: Timing, period: float) -> Array:
    """Shape (2, H): the travel and the velocity still to come from each earlier acceleration.

    A lag is predicted through like a delay. Inverting it would amplify noise.
    """
    weights = acting_weights(timing, period)
    ages = np.arange(len(weights))
    mean = weights @ ages
    overdue = np.maximum(ages - ages[:, None] - 0.5, 0.0)  # ticks for which each has yet to act
    pending = 1 - np.cumsum(weights)
    # A lag also rounds off the path, as if it were moved toward the centre of its curve.
    rounding = weights @ (ages - mean) ** 2 / 2 * weights
    return np.array([period**2 * (mean * pending - overdue @ weights + rounding), period * pending])


@kernel
def _predict(
    position: Vector, velocity: Vector, expected: Matrix, bias: Vector, weights: Matrix, lead: float
) -> Array:
    rows = np.empty((2, len(position)))
    for j in range(len(position)):
        travel = speed = 0.0
        for age in range(len(expected)):
            travel += weights[0, age] * (expected[age, j] + bias[j])
            speed += weights[1, age] * (expected[age, j] + bias[j])
        rows[0, j], rows[1, j] = position[j] + lead * velocity[j] + travel, velocity[j] + speed
    return rows

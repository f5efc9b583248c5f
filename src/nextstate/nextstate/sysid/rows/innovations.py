"""The prediction-error method, for a robot that takes torque.

A Kalman filter on the model predicts each measurement from the past alone. Its errors, the
innovations, are then independent of every earlier command, so feedback cannot bias the fit.
A slowly drifting torque on each joint takes up whatever the model lacks.
"""

import math

import numpy as np

from nextstate.control.model import Model
from nextstate.control.network import StateHistory
from nextstate.control.physics import Motion
from nextstate.control.prior import effort_scale
from nextstate.control.regressor.inertia import IdentifiedInertia
from nextstate.core.arrays import Array, clip
from nextstate.core.kernels import Matrix, OwnMatrix, OwnVector, Vector, kernel
from nextstate.core.ticks import State
from nextstate.estimation.noise import Noise
from nextstate.robot.dynamics import SLIP_SPEED
from nextstate.robot.robot import Robot
from nextstate.sysid.rows import sensitivity_filter
from nextstate.sysid.rows.drift import Drift
from nextstate.sysid.rows.play import CROSSING_TIME, Play
from nextstate.sysid.rows.unknowns import Unknowns

_DRIFT_MEMORY = 1.0  # s for which an unexplained torque lasts
_WHITE_TIME = 0.02  # s of drift that comes and goes within each tick
_STICKING_SPEED = 0.05  # rad/s below which friction can be anything up to its full size
_STICKING = 3.0  # times that size, since it lasts for many ticks and is taken for white noise
_LEAST_FRICTION = 0.01  # of a typical effort
# rad/s. Above it, play and flexibility show more than inertia does, so they must not set it.
_RIGID_BAND = 20.0


class InnovationRows:
    """The state is position, velocity and unexplained effort, each of shape (J,).

    Beside it runs its derivative by each unknown, which turns innovations into regression rows.
    """

    caution = 2.0  # innovations are never quite white, so each counts for less

    def __init__(self, robot: Robot, unknowns: Unknowns, model: Model, offline: bool) -> None:
        self._offline = offline
        self._robot, self._unknowns, self._model = robot, unknowns, model
        self._physics = unknowns.physics
        self._inertia = IdentifiedInertia(robot, self._physics)
        self._scale = effort_scale(robot)
        self._count, self._least_effort = len(robot.joints), -robot.max_effort
        self._drift = Drift(self._scale, robot.period)
        self._fade = math.exp(-robot.period / _DRIFT_MEMORY)
        self._state: Array | None = None  # shape (3 J, 1 + unknowns)
        self._values = np.zeros(unknowns.size)
        self.has_jumped = False

    def restart(self) -> None:
        """After a gap in the data, or a sudden change in the robot."""
        self._state, self.has_jumped = None, False
        self._drift.widen()

    def use(self, values: Array, best: Array, deviations: Array) -> None:
        """Linearise about ``values`` from now on, and judge the noise by what ``best`` leaves."""
        if self._state is not None:
            self._state[:, 0] += self._state[:, 1:] @ (values - self._values)
        self._values, self._taps = values, self._unknowns.taps(values)
        self._to_best = np.append(1.0, best - values)
        self._own = own = values[: self._unknowns.count]
        self._weights = self._physics.weights(own)
        self._inertia.use(own)
        friction = self._robot.dynamics.dry_friction + own[self._physics.dry_friction]
        friction = np.abs(friction) + 2 * deviations[self._physics.dry_friction]
        self._sticking = (_STICKING * (friction + _LEAST_FRICTION * self._scale)) ** 2
        self._damping = self._inertia.damping
        self._half_damping = self._robot.period / 2 * self._damping
        self._added_mass: Array | None = None

    def add(self, measured: State, commands: Array, noise: Noise) -> Array | None:
        """Rows (2 J, unknowns + 1) of slopes and then the error, given the commands (H, J)."""
        robot, count, readings = self._robot, self._count, [measured.position, measured.velocity]
        if (state := self._state) is None:
            self._begin(np.concatenate(readings), noise)
            return None
        loose = self._predict(state, commands)
        variances = _variances(noise.position, noise.velocity, loose, robot.inertia)
        innovations, gain = sensitivity_filter.correct(
            state, self._covariance, np.array(readings), variances
        )
        at_best = innovations.dot(self._to_best)
        if not math.isfinite(sum(at_best.tolist())):
            self.restart()
            return None
        if not self._offline:
            self._missed = gain[count:-count].dot(innovations[:, 0]) / robot.period
        unexplained = state[-count:].dot(self._to_best)
        self.has_jumped |= self._drift.update(at_best, gain[-count:], unexplained)
        return _rows(innovations, self._drift.level)

    def _begin(self, reading: Array, noise: Noise) -> None:
        self._state = np.zeros((3 * self._count, 1 + self._unknowns.size))
        self._state[: len(reading), 0] = reading
        unexplained = self._drift.variance * _DRIFT_MEMORY / 2
        self._covariance = np.diag([*noise.position**2, *noise.velocity**2, *unexplained])
        self._acceleration, self._smooth, self._missed = np.zeros((3, self._count))  # rad/s^2
        self._play, self._window = Play(self._robot.period, self._count), StateHistory()
        self._drift.begin()

    def _predict(self, state: Array, commands: Array) -> Array:
        """Advance the filter by a tick. Returns the N m of uncertainty from backlash."""
        robot, physics, period = self._robot, self._physics, self._robot.period
        ahead = _mid_tick(state, self._covariance, self._acceleration, period)
        middle, direction = State(ahead[0], ahead[1]), ahead[2]
        if self._added_mass is None:
            self._added_mass = self._inertia.shortfall(state[: self._count, 0].copy())
        mass = self._inertia.mass_matrix(middle.position) + self._added_mass
        mobility = sensitivity_filter.invert(mass, self._half_damping)
        limited = clip(commands, self._least_effort, robot.max_effort)
        loose = self._play.update(acting := self._taps.dot(limited))
        features = physics.features(Motion(middle, self._acceleration), direction)
        spare = acting - physics.weigh(features, self._weights)
        if self._model.network:
            spare -= self._network_effort(state, middle)
        _accelerate(self._acceleration, spare, state, self._added_mass, mobility)
        # A far heavier robot never accelerates as predicted. An offline fit can try again, and
        # stays unbiased; online, what the last tick missed has to be added.
        share = -math.expm1(-period * _RIGID_BAND)
        self._smooth += share * (self._acceleration + self._missed - self._smooth)
        features = physics.features(Motion(middle, self._smooth), direction)
        slopes = physics.jacobian(features, self._own), self._unknowns.shapes.dot(limited)
        model, drift = (mobility, self._damping), self._drift.variance
        sensitivity_filter.advance_state(
            state, self._acceleration, *slopes, *model, self._fade, period
        )
        white = _white_noise(drift, ahead[3], self._sticking, loose)
        self._covariance = sensitivity_filter.advance_covariance(
            self._covariance, *model, white, drift, self._fade, period
        )
        return loose

    def _network_effort(self, state: Array, middle: State) -> Array:
        position, velocity = state[: self._count, 0], state[self._count : -self._count, 0]
        self._window.push(State(position, velocity))
        following = State(position + self._robot.period * middle.velocity, velocity)
        return self._model.network_share(self._window.followed_by(following))[0]


@kernel
def _mid_tick(state: Matrix, covariance: Matrix, acceleration: Vector, period: float) -> Array:
    """Rows of position, velocity, the direction of friction, and the chance of sticking."""
    count = len(acceleration)
    rows = np.empty((4, count))
    for j in range(count):
        velocity = state[count + j, 0] + period / 2 * acceleration[j]
        blur = 2 * math.sqrt(abs(covariance[count + j, count + j]))
        rows[0, j], rows[1, j] = state[j, 0] + period / 2 * state[count + j, 0], velocity
        rows[2, j] = math.tanh(velocity / (SLIP_SPEED + blur))
        rows[3, j] = math.exp(-((velocity / (_STICKING_SPEED + blur)) ** 2))
    return rows


@kernel
def _accelerate(
    acceleration: OwnVector, spare: OwnVector, state: Matrix, added_mass: Matrix, mobility: Matrix
) -> None:
    """Correct a guessed acceleration, at which the model leaves ``spare`` of the acting effort."""
    count = len(acceleration)
    for i in range(count):
        spare[i] += state[2 * count + i, 0]
        for j in range(count):
            spare[i] -= added_mass[i, j] * acceleration[j]
    for i in range(count):
        for j in range(count):
            acceleration[i] += mobility[i, j] * spare[j]


@kernel
def _white_noise(drift: Vector, sticks: Vector, sticking: Vector, loose: Vector) -> Array:
    """The variance of the effort within one tick."""
    variance = np.empty(len(drift))
    for j in range(len(drift)):
        variance[j] = _WHITE_TIME * drift[j] + sticks[j] * sticking[j] + loose[j] ** 2
    return variance


@kernel
def _variances(position: Vector, velocity: Vector, loose: Vector, inertia: Vector) -> Array:
    """Of the readings, shape (2, J), from their noise and the rattle of loose gears."""
    variances = np.empty((2, len(loose)))
    for j in range(len(loose)):
        rattle = CROSSING_TIME * loose[j] / inertia[j]  # rad/s
        variances[0, j] = position[j] ** 2 + (CROSSING_TIME * rattle) ** 2
        variances[1, j] = velocity[j] ** 2 + rattle**2
    return variances


@kernel
def _rows(innovations: OwnMatrix, level: Vector) -> Array:
    """Slopes and then the error, scaled down where innovations have been larger than expected."""
    rows = np.empty(innovations.shape)
    for i in range(len(level)):
        weight = 1 / math.sqrt(max(level[i], 1.0))
        for k in range(1, innovations.shape[1]):
            rows[i, k - 1] = -weight * innovations[i, k]
        rows[i, -1] = weight * innovations[i, 0]
    return rows

"""The prediction-error method, for a robot that takes torque.

A Kalman filter on the model predicts each measurement from the past alone. Its errors, the
innovations, are then independent of every earlier command, so feedback cannot bias the fit.
A slowly drifting torque on each joint takes up whatever the model lacks.
"""

import math

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from nextstate.control.model import Model
from nextstate.control.network import StateHistory
from nextstate.control.physics import Motion
from nextstate.control.prior import effort_scale
from nextstate.control.regressor.inertia import IdentifiedInertia
from nextstate.core.arrays import Array
from nextstate.core.ticks import State
from nextstate.estimation.noise import Noise
from nextstate.robot.dynamics import SLIP_SPEED
from nextstate.robot.robot import Robot
from nextstate.sysid.rows.play import CROSSING_TIME, Play
from nextstate.sysid.rows.unknowns import Unknowns

_DRIFT_MEMORY = 1.0  # s for which an unexplained torque lasts
_DRIFTS = (1e-3, 0.15, 3.0)  # least, first and most, in typical efforts per root second
_DRIFT_WINDOW, _DRIFT_RATE = 0.15, 5.0  # s over which the drift is judged; 1/s at which it adapts
_WHITE_TIME = 0.02  # s of drift that comes and goes within each tick
_STICKING_SPEED = 0.05  # rad/s below which friction can be anything up to its full size
_STICKING = 3.0  # times that size, since it lasts for many ticks and is taken for white noise
_LEAST_FRICTION = 0.01  # of a typical effort
_LEVEL_MEMORY = 1.0  # s
_SETTLING = 0.5  # s after a start, in which errors are the parameters' and not a drift's
# rad/s. Above it, play and flexibility show more than inertia does, so they must not set it.
_RIGID_BAND = 20.0
_RESTART_DRIFT, _LEAST_USUAL = 0.05, 0.004
_JUMP = 6.0  # times the usual unexplained torque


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
        self._count = count = len(robot.joints)
        self._drift = (_DRIFTS[1] * self._scale) ** 2  # variance per s
        self._level = np.ones(2 * count)  # of the innovations' squares, which should be 1
        self._usual = 0 * self._scale  # the mean square of the unexplained effort
        period, eye = robot.period, np.eye(count)
        fade = math.exp(-period / _DRIFT_MEMORY)
        self._transition = np.kron([[1, period, 0], [0, 1, 0], [0, 0, fade]], eye)
        self._push = np.kron([[period**2 / 2], [period], [0]], eye)  # of an acceleration
        self._state: Array | None = None  # shape (3 J, 1 + unknowns)
        self._values = np.zeros(unknowns.size)
        self._missed = np.zeros(count)  # rad/s^2
        self._loose = np.zeros(count)  # N m of uncertainty from backlash
        self._age = 0.0  # s since the start
        self.has_jumped = False

    def restart(self) -> None:
        """After a gap in the data, or a sudden change in the robot."""
        self._state, self.has_jumped = None, False
        self._drift = np.maximum(self._drift, (_RESTART_DRIFT * self._scale) ** 2)

    def use(self, values: Array, best: Array, deviations: Array) -> None:
        """Linearise about ``values`` from now on, and judge the noise by what ``best`` leaves."""
        if self._state is not None:
            self._state[:, 0] += self._state[:, 1:] @ (values - self._values)
        self._values, self._taps = values, self._unknowns.taps(values)
        self._to_best = np.append(1.0, best - values)
        own = values[: self._unknowns.count]
        self._weights = self._physics.weights(own)
        self._inertia.use(own)
        friction = self._robot.dynamics.dry_friction + own[self._physics.dry_friction]
        friction = np.abs(friction) + 2 * deviations[self._physics.dry_friction]
        self._sticking = (_STICKING * (friction + _LEAST_FRICTION * self._scale)) ** 2
        self._damping = self._inertia.damping
        self._added_mass: Array | None = None

    def add(self, measured: State, commands: Array, noise: Noise) -> Array | None:
        """Rows (2 J, unknowns + 1) of slopes and then the error, given the commands (H, J)."""
        sensors = np.concatenate([noise.position, noise.velocity]) ** 2
        reading = np.concatenate([measured.position, measured.velocity])
        if self._state is None:
            self._begin(reading, sensors)
            return None
        state, covariance = self._predict(self._state, commands)
        seen = 2 * self._count
        rattle = CROSSING_TIME * self._loose / self._robot.inertia  # rad/s
        sensors = sensors + np.concatenate([CROSSING_TIME * rattle, rattle]) ** 2
        spread = covariance[:seen, :seen] + np.diag(sensors)
        root, failed = dpotrf(spread, lower=True)
        if failed or not math.isfinite(state[:, 0].sum()):
            self.restart()
            return None
        whitening = dtrtri(root, lower=True)[0]
        surprise = -state[:seen]
        surprise[:, 0] += reading
        rows, gain = whitening @ surprise, covariance[:, :seen] @ whitening.T
        self._state, self._covariance = state + gain @ rows, covariance - gain @ gain.T
        if not self._offline:
            self._missed = gain[self._count : seen] @ rows[:, 0] / self._robot.period
        self._age += self._robot.period
        if self._age > _SETTLING:
            self._adapt(rows @ self._to_best, gain[seen:], self._state[seen:] @ self._to_best)
        scale = np.sqrt(np.maximum(self._level, 1.0))[:, None]
        return np.asarray(np.column_stack([-rows[:, 1:], rows[:, 0]]) / scale)

    def _begin(self, reading: Array, sensors: Array) -> None:
        count = self._count
        self._state = np.zeros((3 * count, 1 + self._unknowns.size))
        self._state[: 2 * count, 0] = reading
        self._covariance = np.diag(np.concatenate([sensors, self._drift * _DRIFT_MEMORY / 2]))
        self._acceleration, self._smooth, self._moved, self._moved_variance = np.zeros((4, count))
        self._missed = np.zeros(count)
        self._play = Play(self._robot.period)
        self._window, self._age = StateHistory(), 0.0

    def _predict(self, state: Array, commands: Array) -> tuple[Array, Array]:
        robot, physics, count, half = (
            self._robot,
            self._physics,
            self._count,
            self._robot.period / 2,
        )
        position, velocity, unexplained = state[:, 0].reshape(3, count)
        guess = self._acceleration
        middle = State(position + half * velocity, velocity + half * guess)
        blur = 2 * np.sqrt(np.abs(self._covariance.diagonal()[count : 2 * count]))
        direction = np.tanh(middle.velocity / (SLIP_SPEED + blur))
        if self._added_mass is None:
            self._added_mass = self._inertia.shortfall(position)
        mass = self._inertia.mass_matrix(middle.position) + self._added_mass
        mobility = np.linalg.inv(mass + np.diag(half * self._damping))
        limited = np.minimum(np.maximum(commands, -robot.max_effort), robot.max_effort)
        self._loose = self._play.update(acting := self._taps @ limited)
        effort = acting + unexplained - self._added_mass @ guess
        effort -= physics.weigh(physics.features(Motion(middle, guess), direction), self._weights)
        if self._model.network:
            self._window.push(State(position, velocity))
            ahead = State(position + 2 * half * middle.velocity, velocity)
            effort -= self._model.network_share(self._window.followed_by(ahead))[0]
        self._acceleration = acceleration = guess + mobility @ effort
        # A far heavier robot never accelerates as predicted. An offline fit can try again, and
        # stays unbiased; online, what the last tick missed has to be added.
        self._smooth += -math.expm1(-2 * half * _RIGID_BAND) * (
            acceleration + self._missed - self._smooth
        )
        features = physics.features(Motion(middle, self._smooth), direction)
        slopes = physics.jacobian(features, self._values[: self._unknowns.count])
        efforts = np.column_stack([0 * effort, -slopes, (self._unknowns.shapes @ limited).T])
        efforts[:, 1:] += state[2 * count :, 1:] - self._damping[:, None] * state[count:-count, 1:]
        push = self._push @ mobility
        following = self._transition @ state + push @ efforts
        following[:, 0] += self._push @ acceleration

        transition = self._transition.copy()
        transition[:, 2 * count :] += push
        transition[:, count:-count] -= push * self._damping
        sticks = np.exp(-np.square(middle.velocity / (_STICKING_SPEED + blur)))
        white = _WHITE_TIME * self._drift + sticks * self._sticking + self._loose**2
        covariance = transition @ self._covariance @ transition.T + (push * white) @ push.T
        covariance.ravel()[2 * count * (3 * count + 1) :: 3 * count + 1] += 2 * half * self._drift
        return following, covariance

    def _adapt(self, innovations: Array, gain: Array, unexplained: Array) -> None:
        """Match the assumed drift to how far the unexplained effort really moves."""
        period = self._robot.period
        kept = math.exp(-period / _DRIFT_WINDOW)
        self._moved = kept * self._moved + gain @ innovations
        self._moved_variance = kept**2 * self._moved_variance + np.square(gain).sum(1)
        excess = np.minimum(self._moved**2 / (self._moved_variance + 1e-300), 9.0) - 1
        drift = self._drift * np.exp(_DRIFT_RATE * period * excess)
        least, most = (_DRIFTS[0] * self._scale) ** 2, (_DRIFTS[2] * self._scale) ** 2
        self._drift = np.minimum(np.maximum(drift, least), most)
        share = period / _LEVEL_MEMORY
        self._level += share * (np.minimum(innovations**2, 16 * self._level + 1) - self._level)
        usual, settled = self._usual + (_LEAST_USUAL * self._scale) ** 2, self._age - _SETTLING
        self.has_jumped |= settled > _SETTLING and bool((unexplained**2 > _JUMP**2 * usual).any())
        self._usual += max(share, period / (settled + period)) * (unexplained**2 - self._usual)

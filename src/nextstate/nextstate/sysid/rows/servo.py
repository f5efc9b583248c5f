"""Rows for a robot with servos: how far the command leads the joint, against the joint's motion.

Only positions are used. A cheap servo saturates within each tick, so the velocity that it reports
at one instant says little. Both sides pass the same low-pass filter, which leaves the noise in an
acceleration far below the motion.

What noise remains would still move lateness from the servo's damping, which amplifies it, to the
command's delay, which does not. So an offline fit also takes instruments: the same slopes on the
motion that the commands alone predict.
"""

import math
from typing import NamedTuple

import numpy as np

from nextstate.control.model import Model
from nextstate.control.network import StateHistory
from nextstate.control.physics import Motion
from nextstate.control.regressor.hindsight import sliding_weight
from nextstate.core.arrays import Array
from nextstate.core.ticks import State
from nextstate.estimation.noise import Noise
from nextstate.robot.dynamics import SLIP_SPEED
from nextstate.robot.robot import Robot
from nextstate.sysid.rows.smoothing import row_stride, whitening_taps
from nextstate.sysid.rows.unknowns import Unknowns

_POLES, _CORNER = 3, 35.0  # rad/s

_INSTRUMENT_POLES, _INSTRUMENT_CORNER = (
    3,
    12.0,
)  # they leave only the motion, not the noise fed back
_MEMORY = 40  # rows over which the errors' size and colour are judged
_FIRST_ERROR, _LEAST_ERROR = 3e-3, 2e-5  # in the command's unit
_JUMP = 36.0  # times the usual squared error


class _Row(NamedTuple):
    features: Array  # shape (J, F)
    predicted_features: Array
    asked: Array  # the effort for each recent command, shape (H, J)
    learned: Array  # the network's effort
    weight: Array


class ServoRows:
    """Whitening takes out what the last two errors predict, so that slow effects bend nothing."""

    caution = 3.0  # whitened errors are not quite white, so each counts for less

    def __init__(self, robot: Robot, unknowns: Unknowns, model: Model, instrumented: bool) -> None:
        self._instrumented = instrumented
        self._robot, self._unknowns, self._model = robot, unknowns, model
        self._share = -math.expm1(-_CORNER * robot.period)
        self._instrument_share = -math.expm1(-_INSTRUMENT_CORNER * robot.period)
        self._stride = row_stride(robot.period)
        apart = np.abs(np.arange(3)[:, None] - np.arange(3))
        size = model.noise / robot.servo.gain if model.id else _FIRST_ERROR + 0 * model.noise
        self._products = size[:, None, None] ** 2 * 0.6**apart
        self._seen = _MEMORY if model.id else _MEMORY / 8
        self.restart()

    def restart(self) -> None:
        """After a gap in the data, or a sudden change in the robot."""
        self._filtered: Array | None = None  # (poles, 2 + H, J): position, prediction, commands
        self._recent: list[Array] = []
        self._rows: list[_Row] = []
        self._predicted: Array | None = None  # in the command's unit
        self._window, self._ticks, self.has_jumped = StateHistory(), 0, False

    def use(self, values: Array, best: Array, deviations: Array) -> None:
        """Linearise about ``values`` from now on, and judge the noise by what ``best`` leaves."""
        self._to_best = best - values
        self._values, self._taps = values, self._unknowns.taps(values)

    def add(self, measured: State, commands: Array, noise: Noise) -> Array | None:
        """Rows (J, unknowns + 1) of slopes and then the error, given the commands (H, J)."""
        robot = self._robot
        if self._predicted is None:
            self._predicted = np.array([commands[0]] * _INSTRUMENT_POLES)
        predicted = commands[0]
        for stage in self._predicted:
            stage += self._instrument_share * (predicted - stage)
            predicted = stage
        signals = np.vstack([measured.position, predicted, commands])
        if self._filtered is None:
            self._filtered = np.array([signals] * _POLES)
        for stage in self._filtered:
            stage += self._share * (signals - stage)
            signals = stage
        self._recent = [*self._recent[-2:], signals.copy()]
        self._ticks += 1
        if self._ticks * robot.period < 2 * _POLES / _CORNER or len(self._recent) < 3:
            return None
        motion = Motion.through((each[0] for each in self._recent), robot.period)
        self._window.push(motion.state)
        if self._ticks % self._stride:
            return None
        self._rows = [self._row(motion), *self._rows[:2]]
        return self._whitened(noise) if len(self._rows) == 3 else None

    def _row(self, motion: Motion) -> _Row:
        robot, state = self._robot, motion.state
        features = predicted_features = self._features(motion)
        if self._instrumented:
            predicted = Motion.through((each[1] for each in self._recent), robot.period)
            speed, acceleration = predicted.state.velocity, predicted.acceleration
            if robot.spec.command.kind == "velocity":
                speed, acceleration = predicted.state.position, speed
            predicted_features = self._features(Motion(State(state.position, speed), acceleration))
        asked = robot.servo.feedback.effort((self._recent[1][2:] + self._recent[2][2:]) / 2, state)
        ahead = State(state.position + robot.period * state.velocity, state.velocity)
        learned = self._model.network_share(self._window.followed_by(ahead))[0]
        weight = sliding_weight(np.maximum(np.abs(state.velocity) - _spread(motion), 0.0))
        return _Row(features, predicted_features, asked, learned, weight)

    def _features(self, motion: Motion) -> Array:
        direction = np.tanh(motion.state.velocity / (SLIP_SPEED + _spread(motion)))
        return self._unknowns.physics.features(motion, direction)

    def _whitened(self, noise: Noise) -> Array:
        unknowns, gain = self._unknowns, self._robot.servo.gain
        features, predicted, asked, learned, weights = map(np.array, zip(*self._rows, strict=True))
        own = self._values[: unknowns.count]
        errors = self._taps @ asked - unknowns.physics.effort(features, own)
        errors = ((errors - learned) / gain).T
        later = -(unknowns.shapes @ asked).transpose(0, 2, 1)
        sides = (predicted, features) if self._instrumented else (features,)
        parts = [(unknowns.physics.jacobian(each, own), later) for each in sides]
        if self._instrumented:
            parts[0] = parts[0][0], 0 * later
        slopes = np.concatenate([part for pair in parts for part in pair], axis=-1)
        taps = whitening_taps(self._products)
        variance = np.einsum("ja,jab,jb->j", taps, self._products, taps) + _LEAST_ERROR**2
        error, weight = (taps * errors).sum(1), weights.min(0)
        errors = errors - (slopes[..., -unknowns.size :] @ self._to_best / gain).T
        surprise = np.mean(weight * (taps * errors).sum(1) ** 2 / variance)
        self.has_jumped |= bool(surprise > _JUMP and self._seen > _MEMORY / 2)
        self._seen = min(self._seen + 0.5, _MEMORY)
        newest = errors[:, :, None] * errors[:, None]
        self._products += (weight / self._seen)[:, None, None] * (newest - self._products)
        rows = np.column_stack([np.einsum("ja,ajp->jp", taps, slopes) / gain[:, None], error])
        return np.asarray(rows * (weight / np.sqrt(variance))[:, None])


def _spread(motion: Motion) -> Array:
    """The speeds over which the filter spreads a reversal of friction."""
    return np.asarray(np.abs(motion.acceleration) * math.sqrt(_POLES) / _CORNER)

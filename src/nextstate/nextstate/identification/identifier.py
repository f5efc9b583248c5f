"""Online identification: follows the physics layer's parameters from the monitor's Steps."""

from collections import deque

import numpy as np

from nextstate.arrays import Array
from nextstate.identification.rls import RecursiveLeastSquares
from nextstate.identification.smoothing import (
    row_stride,
    smoothed_noise_products,
    smoothing_share,
    whitening_taps,
)
from nextstate.identification.timing import TimingSearch
from nextstate.inverse.hindsight import Hindsight, Label, sliding_weight
from nextstate.inverse.model import Model
from nextstate.inverse.motor import acting_weights
from nextstate.inverse.physics import PhysicsLayer
from nextstate.robot.robot import Robot
from nextstate.ticks import ESTIMATE_EVERY, Estimate, Mode, Step

_CAUTION = 2.0  # whitened errors are not quite white, so each row counts for less
_NOISE_MEMORY = 40  # rows
_FRICTION_CHANGE = 0.3
_ROWS_UNDONE = 4
_NOISE_AFTER_CHANGE = 1.5  # so that a change which is no payload stops being a surprise
_DRIFT = 1e-5  # of the prior variance, per second of motion
_JUMP = 25.0  # mean squared standard deviations that mean the load has changed
_TRAVEL_TIME, _LEAST_TRAVEL = 0.3, 0.01  # s, rad: with less, the robot stands still


class Identifier:
    """Learns only while the stack is in control and the robot moves."""

    _mode: Mode
    _smoothed: tuple[Array, Array] | None

    def __init__(self, robot: Robot, model: Model | None = None) -> None:
        self._robot = robot
        self.physics = PhysicsLayer(robot)
        self._untrained = Model.untrained(robot)
        self._prior_variance = np.diag(self._untrained.covariance)
        self._payload_variance = np.zeros_like(self._prior_variance)
        self._payload_variance[self.physics.payload] = self._prior_variance[self.physics.payload]
        self._share = smoothing_share(robot.period)
        self._stride = row_stride(robot.period)
        self._least_variance = (0.01 * self._untrained.noise) ** 2
        self._forget_history()
        self.load_model(model)

    def load_model(self, model: Model | None) -> None:
        """Start over from a model's estimate."""
        self.model = model or self._untrained
        self._rls = RecursiveLeastSquares(self.model.values, self.model.covariance)
        self._products = smoothed_noise_products(self.model.noise)
        self._search = TimingSearch(self._robot.period, self.model.timing, bool(self.model.id))
        self._before: deque[tuple[Array, Array, Array]] = deque(maxlen=_ROWS_UNDONE)
        # A trained model knows its noise. The description's is a guess that data soon outweighs.
        self._rows_seen: float = _NOISE_MEMORY if self.model.id else _NOISE_MEMORY // 8
        self._forget_rows()

    def on_step(self, step: Step) -> Estimate | None:
        """Take one Step, and answer every ``ESTIMATE_EVERY``-th with the estimate."""
        tick = step.measurement.tick
        if tick == 0:
            self._forget_history()
            self.load_model(self.model)
        label = self._hindsight.label(step.measurement)
        self._hindsight.sent(step.command)
        if step.mode is Mode.CAUTION and self._mode is Mode.RUNNING:
            self._expect_change(self._change_variance())
        self._mode = step.mode
        if label is None or not step.mode.in_control:
            self._forget_rows()
        else:
            row, moving = self._smooth(label), self._is_moving(label)
            if tick % self._stride == 0:
                self._rows.appendleft(row)
                if moving and len(self._rows) == self._rows.maxlen:
                    self._update()
        return self.estimate(tick) if tick % ESTIMATE_EVERY == ESTIMATE_EVERY - 1 else None

    def estimate(self, tick: int) -> Estimate:
        """The present estimate."""
        # Bounding the filter's own state would set it at odds with its covariance.
        values = self.physics.plausible(self._rls.values)
        return Estimate(tick, self.model.id, values, self._rls.deviations, self._search.timing)

    def _forget_history(self) -> None:
        self._hindsight = Hindsight(self._robot, self.physics)
        self._mode = Mode.DISARMED
        self._recent_position: Array | None = None

    def _smooth(self, label: Label) -> tuple[Array, Array]:
        """Smoothed features (J, F), and the effort that each recent command asks for (H, J)."""
        weight = sliding_weight(label.motion.state.velocity)
        asked = self._robot.servo.effort(label.commands, label.motion.state)
        asked = weight * (asked - self.model.network_effort(label.window[None]))
        features = weight[:, None] * label.features
        old_features, old_asked = self._smoothed or (0 * features, 0 * asked)
        self._smoothed = (
            old_features + self._share * (features - old_features),
            old_asked + self._share * (asked - old_asked),
        )
        return self._smoothed

    def _is_moving(self, label: Label) -> bool:
        """Judged by position, since noise can make a still robot's velocity look like motion."""
        position = label.motion.state.position
        recent = position if self._recent_position is None else self._recent_position
        self._recent_position = recent + self._robot.period / _TRAVEL_TIME * (position - recent)
        return bool(np.abs(position - recent).max() > _LEAST_TRAVEL)

    def _update(self) -> None:
        """Fit the newest row, whitened with the two before it."""
        rls, prior = self._rls, self._prior_variance
        features, asked = (np.array(part) for part in zip(*self._rows, strict=True))
        effort = acting_weights(self._search.timing, self._robot.period) @ asked
        needed = self.physics.effort(features, rls.values)
        self._search.update(asked[0], needed[0])
        taps = whitening_taps(self._products)
        variance = np.einsum("ja,jab,jb->j", taps, self._products, taps) + self._least_variance
        jacobian = np.einsum("ja,ajp->jp", taps, self.physics.jacobian(features, rls.values))
        error = (taps.T * (effort - needed)).sum(0)
        rls.doubt(_DRIFT * self._stride * self._robot.period * prior, prior)
        if rls.surprise(jacobian, error, variance) > _JUMP:
            self._expect_change(self._payload_variance)
            return
        self._before.append((rls.values, rls.covariance.copy(), self._products.copy()))
        rls.update(jacobian, error, _CAUTION * variance)
        left = (effort - self.physics.effort(features, rls.values)).T
        self._rows_seen = min(self._rows_seen + 0.5, _NOISE_MEMORY)
        self._products += (left[:, :, None] * left[:, None] - self._products) / self._rows_seen

    def _change_variance(self) -> Array:
        """What changes on a working robot: its load, its motors' strength and its friction.

        Friction may move only in proportion to itself. Until a joint reverses, friction looks
        like any other constant torque, and a wild estimate would kick the joint when it does.
        """
        physics, variance = self.physics, self._payload_variance.copy()
        friction = self._robot.dynamics.dry_friction + self._rls.values[physics.dry_friction]
        variance[physics.dry_friction] = (_FRICTION_CHANGE * friction) ** 2
        variance[physics.weakness] = self._prior_variance[physics.weakness]
        return variance

    def _expect_change(self, variance: Array) -> None:
        """Let parameters move again, and drop the rows that mix the old robot with the new."""
        if self._before:  # a change is noticed late, after its first rows have misled the filter
            self._rls.values, self._rls.covariance, self._products = self._before[0]
            self._before.clear()
        self._rls.doubt(variance, self._prior_variance)
        noise = np.sqrt(self._products[:, 0, 0])
        self._products = smoothed_noise_products(_NOISE_AFTER_CHANGE * noise)
        self._forget_rows()

    def _forget_rows(self) -> None:
        self._smoothed = None
        self._rows: deque[tuple[Array, Array]] = deque(maxlen=3)  # newest first

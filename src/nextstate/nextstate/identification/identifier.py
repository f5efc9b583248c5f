"""Online identification: follows the physics layer's parameters from the monitor's Steps."""

import numpy as np

from nextstate.arrays import Array
from nextstate.identification.rls import RecursiveLeastSquares
from nextstate.identification.smoothing import smoothing_share
from nextstate.identification.timing import TimingSearch
from nextstate.inverse.hindsight import Hindsight, Label, sliding_weight
from nextstate.inverse.model import Model
from nextstate.inverse.motor import acting_weights
from nextstate.inverse.physics import PhysicsLayer
from nextstate.robot.robot import Robot
from nextstate.ticks import ESTIMATE_EVERY, Estimate, Mode, Step

_UPDATE_TIME = 0.05  # s between updates; smoothed samples that are closer add nothing
_CORRELATION = 4.0  # smoothed errors are still correlated, so each counts for less
_NOISE_MEMORY = 30  # updates
_DRIFT = 1e-5  # of the prior variance, per second of motion
_JUMP = 25.0  # mean squared standard deviations that mean the load has changed
_TRAVEL_TIME, _LEAST_TRAVEL = 0.3, 0.01  # s, rad: with less, the robot stands still


class Identifier:
    """Learns only while the stack is in control and the robot moves."""

    def __init__(self, robot: Robot, model: Model | None = None) -> None:
        self._robot = robot
        self.physics = PhysicsLayer(robot)
        self._untrained = Model.untrained(robot)
        self._prior_variance = np.diag(self._untrained.covariance)
        self._payload_variance = np.zeros_like(self._prior_variance)
        self._payload_variance[self.physics.payload] = self._prior_variance[self.physics.payload]
        self._share = smoothing_share(robot.period)
        self._update_every = max(round(_UPDATE_TIME / robot.period), 1)
        self._forget_history()
        self.load_model(model)

    def load_model(self, model: Model | None) -> None:
        """Start over from a model's estimate."""
        self.model = model or self._untrained
        self._rls = RecursiveLeastSquares(self.model.values, self.model.covariance)
        self._noise_variance = self.model.noise**2
        self._search = TimingSearch(self._robot.period, self.model.timing)
        self._smoothed: tuple[Array, Array] | None = None

    def on_step(self, step: Step) -> Estimate | None:
        """Take one Step, and answer every ``ESTIMATE_EVERY``-th with the estimate."""
        tick = step.measurement.tick
        if tick == 0:
            self._forget_history()
            self.load_model(self.model)
        label = self._hindsight.label(step.measurement)
        self._hindsight.sent(step.command)
        if step.mode is Mode.CAUTION and self._mode is Mode.RUNNING:
            self._rls.doubt(0.3 * self._prior_variance, self._prior_variance)
        self._mode = step.mode
        if label is None or not step.mode.in_control:
            self._smoothed = None
        else:
            features, asked = self._smooth(label)
            if self._is_moving(label) and tick % self._update_every == self._update_every - 1:
                self._update(features, asked)
        return self.estimate(tick) if tick % ESTIMATE_EVERY == ESTIMATE_EVERY - 1 else None

    def estimate(self, tick: int) -> Estimate:
        """The present estimate."""
        rls = self._rls
        return Estimate(tick, self.model.id, rls.values, rls.deviations, self._search.timing)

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

    def _update(self, features: Array, asked: Array) -> None:
        rls, prior = self._rls, self._prior_variance
        effort = acting_weights(self._search.timing, self._robot.period) @ asked
        needed = self.physics.effort(features, rls.values)
        self._search.update(asked, needed)
        jacobian, error = self.physics.jacobian(features, rls.values), effort - needed
        rls.doubt(_DRIFT * _UPDATE_TIME * prior, prior)
        if rls.surprise(jacobian, error, self._noise_variance) > _JUMP:
            rls.doubt(self._payload_variance, prior)
        rls.update(jacobian, error, _CORRELATION * self._noise_variance)
        left = effort - self.physics.effort(features, rls.values)
        floor = (0.01 * self._untrained.noise) ** 2
        self._noise_variance += (left**2 + floor - self._noise_variance) / _NOISE_MEMORY

"""A momentum observer: the model's one-step error in torque, through a first-order low-pass."""

import math
from dataclasses import dataclass

import numpy as np

from nextstate.control.model import Model
from nextstate.control.physics import PhysicsLayer
from nextstate.control.prior import described_values, effort_scale, prior, prior_deviations
from nextstate.control.regressor.hindsight import Label
from nextstate.core.arrays import Array
from nextstate.robot.dynamics import SLIP_SPEED
from nextstate.robot.robot import Robot
from nextstate.safety.force.baseline import Activity, Baseline
from nextstate.sysid.online.rls import GaussianEstimate

SMOOTHING = 0.025  # s; the estimate lags by this and half a tick
_CREEP = 0.003  # rad/s below which a joint may be stuck, however good its sensor
_HOLDING = 0.5  # the variance of a stuck joint's friction, in that of a sliding one squared
# The error as a share of a typical effort: until it has been seen, with no model and with one.
_UNTRAINED, _TRAINED, _LEAST = 0.05, 0.01, 0.002


@dataclass(frozen=True)
class Residual:
    """The effort that the motors were spared, in the unit of the signal. Shapes are (J,)."""

    effort: Array
    covariance: Array  # shape (J, J)
    scale: Array  # what the signal reads for 1 N m on the joint; near 0 on a very stiff servo
    scale_covariance: Array  # shape (J, J)
    is_felt: bool  # whether it is clearly more than the model's error


class MomentumObserver:
    """On one signal of the motors' effort: what they are asked for, or what they report."""

    def __init__(self, robot: Robot, model: Model, is_reported: bool) -> None:
        self._robot, self._physics = robot, (physics := PhysicsLayer(robot))
        self._share = -math.expm1(-robot.period / SMOOTHING)
        wide = prior_deviations(robot, physics) if is_reported else prior(robot, physics)[1]
        is_trained = bool(model.id) and not is_reported
        start = GaussianEstimate(described_values(robot, physics), np.diag(wide**2))
        typical = effort_scale(robot)
        error = _UNTRAINED * typical
        if is_trained:
            start = GaussianEstimate(model.values, model.covariance)
            error = np.hypot(_TRAINED * typical, self._share * model.noise)
        elif model.id:  # its masses hold for either signal, and its joints' terms do not
            masses = slice(physics.payload.stop)
            start.values[masses] = model.values[masses]
            start.covariance[masses, masses] = model.covariance[masses, masses]
        self._baseline = Baseline(robot, self._explain, start, wide**2, (error, _LEAST * typical))
        if not is_trained:
            self._baseline.tare()
        joints = np.arange(len(robot.joints))
        self._friction_features = np.zeros_like(physics.weights(start.values))
        self._friction_features[:, 0] = robot.dynamics.dry_friction
        self._friction_features[joints, 1 + physics.dry_friction.start + joints] = 1.0
        self._effort, self._loose = np.zeros(len(joints)), np.ones(len(joints))
        self._adopt(start)

    def update(self, label: Label, effort: Array, noise: Array, activity: Activity) -> Residual:
        """Take a transition, the motors' mean effort over it, and the velocities' noise."""
        velocity = label.motion.state.velocity
        # Contact is slow, so friction's sign is taken from as low a speed as the sensor can show.
        direction = np.tanh(velocity / (_CREEP + 2 * noise))
        turned = direction - np.tanh(velocity / SLIP_SPEED)
        features = label.features + turned[:, None] * self._friction_features
        error = self._physics.weigh(features, self._weights) - effort
        self._effort = self._effort + self._share * (error - self._effort)
        self._loose = np.maximum(1 - direction**2, (1 - self._share) * self._loose)
        stuck = self._loose * self._holding
        covariance = self._baseline.update(features, effort, self._effort, stuck, activity)
        if (belief := self._baseline.belief) is not self._belief:
            self._adopt(belief)
            self._effort = (
                self._effort + self._physics.weigh(features, self._weights) - effort - error
            )
        covariance += np.diag(self._loose * self._unknown_holding)
        return Residual(self._effort, covariance, *self._scale, self._baseline.is_felt)

    def _adopt(self, belief: GaussianEstimate) -> None:
        physics, values = self._physics, belief.values
        self._belief, self._weights = belief, physics.weights(values)
        friction = self._robot.dynamics.dry_friction + values[physics.dry_friction]
        self._holding = _HOLDING * friction**2
        self._unknown_holding = _HOLDING * belief.covariance.diagonal()[physics.dry_friction]
        gains = physics.weakness
        self._scale = np.maximum(1 + values[gains], 0.0), belief.covariance[gains, gains]

    def _explain(self, features: Array, values: Array) -> tuple[Array, Array]:
        return self._physics.effort(features, values), self._physics.jacobian(features, values)

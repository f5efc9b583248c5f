"""A momentum observer: the model's one-step error in torque, through a low-pass filter."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nextstate.control.model import Model
from nextstate.control.physics import Motion, PhysicsLayer
from nextstate.control.prior import described_values, effort_scale, prior, prior_deviations
from nextstate.core.arrays import Array
from nextstate.core.kernels import OwnMatrix, OwnVector, Vector, kernel
from nextstate.robot.robot import Robot
from nextstate.safety.force.baseline import Activity, Baseline
from nextstate.sysid.online.rls import GaussianEstimate

_LAG = 0.025  # s of two equal poles; the estimate is late by this and half a tick
_CREEP = 0.003  # rad/s below which a joint may be stuck, however good its sensor
_HOLDING = 0.5  # the variance of a stuck joint's friction, in that of a sliding one squared
_ROUGHLY = 0.5  # a joint torque sensor behind the gears reports far less of their friction
_GEARS = 0.03  # of a motor's limit, in N m and in N m s/rad
# The error as a share of a typical effort: until it has been seen, with no model and with one.
_UNTRAINED, _TRAINED, _LEAST = 0.05, 0.01, 0.002


class Reading(NamedTuple):
    """The motors' mean effort over a tick. Shapes are (J,)."""

    effort: Array
    velocity_noise: Array  # of the motion that goes with it
    variance: Array | float = 0.0  # of an error in it that may stay, such as rounding


@dataclass(frozen=True)
class Residual:
    """The effort that the motors were spared, in the unit of the signal. Shapes are (J,)."""

    effort: Array
    covariance: Array  # shape (J, J)
    weighting: Array  # the part of it by which the joints are weighed against each other
    scale: Array  # what the signal reads for 1 N m on the joint; near 0 on a very stiff servo
    scale_covariance: Array  # shape (J, J)
    is_felt: bool  # whether it is clearly more than the model's error
    is_taring: bool


class MomentumObserver:
    """On one signal of the motors' effort: what they are asked for, or what they report."""

    def __init__(self, robot: Robot, model: Model, is_reported: bool) -> None:
        self._robot, self._physics = robot, (physics := PhysicsLayer(robot))
        self._share = robot.period / (robot.period + _LAG / 2)
        wide = prior_deviations(robot, physics) if is_reported else prior(robot, physics)[1]
        # A light wrist behind heavy gears has far more friction than its own torques suggest.
        for term in (physics.dry_friction, physics.viscous_friction):
            wide[term] = np.hypot(wide[term], _GEARS * robot.max_effort)
        is_trained = bool(model.id) and not is_reported
        start = GaussianEstimate(described_values(robot, physics), np.diag(wide**2))
        typical = effort_scale(robot)
        error = _UNTRAINED * typical
        if is_trained:
            start = GaussianEstimate(model.values, model.covariance)
            error = np.hypot(_TRAINED * typical, self._share * model.noise)
        elif model.id:
            self._borrow(model, start)
        self._baseline = Baseline(robot, self._explain, start, wide**2, (error, _LEAST * typical))
        if not is_trained:
            self._baseline.tare()
        self._poles, self._loose = np.zeros((2, len(typical))), np.ones(len(typical))
        self._adopt(start)

    def update(self, motion: Motion, reading: Reading, activity: Activity) -> Residual:
        """Take one tick."""
        # Contact is slow, so friction's sign is taken from as low a speed as the sensor can show.
        direction = np.tanh(motion.state.velocity / (_CREEP + 2 * reading.velocity_noise))
        features, effort = self._physics.features(motion, direction), reading.effort
        error = self._physics.weigh(features, self._weights) - effort
        smooth = _follow(self._poles, self._loose, error, direction, self._share)
        stuck = self._loose * self._holding + reading.variance
        noise, spread = self._baseline.update(features, effort, smooth, stuck, activity)
        if (belief := self._baseline.belief) is not self._belief:
            self._adopt(belief)
            self._poles += self._physics.weigh(features, self._weights) - effort - error
            smooth = self._poles[1].copy()
        covariance = noise + spread + np.diag(self._loose * self._unknown_holding)
        # An arm that moves only because it is pushed must feel all of that push, however unsure.
        weighting = noise + spread if activity.travels else noise
        flags = self._baseline.is_felt, self._baseline.is_taring
        return Residual(smooth, covariance, weighting, *self._scale, *flags)

    def _borrow(self, model: Model, start: GaussianEstimate) -> None:
        """A model's masses hold for reported efforts too, and so does dry friction, roughly."""
        physics, described = self._physics, self._robot.dynamics.dry_friction
        masses, variance = slice(physics.rotor_inertia.stop), model.covariance.diagonal()
        start.values[masses] = model.values[masses]
        start.covariance[masses, masses] = model.covariance[masses, masses]
        scale = np.maximum(1 + model.values[physics.weakness], 1e-6)
        friction = (described + model.values[physics.dry_friction]) / scale
        unsure = (
            variance[physics.dry_friction] + variance[physics.weakness] * friction**2
        ) / scale**2
        unsure += (_ROUGHLY * friction) ** 2
        for joint, index in enumerate(range(physics.dry_friction.start, physics.dry_friction.stop)):
            if unsure[joint] < start.covariance[index, index]:
                start.values[index] = friction[joint] - described[joint]
                start.covariance[index, index] = unsure[joint]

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


@kernel
def _follow(
    poles: OwnMatrix, loose: OwnVector, error: Vector, direction: Vector, share: float
) -> Array:
    """Filter the error, and keep how far each joint may have been stuck meanwhile."""
    for j in range(len(error)):
        poles[0, j] += share * (error[j] - poles[0, j])
        poles[1, j] += share * (poles[0, j] - poles[1, j])
        loose[j] = max(1 - direction[j] ** 2, (1 - share / 2) * loose[j])
    smooth: Array = poles[1].copy()
    return smooth

"""Layer 1: a physical correction to the source simulator's torque.

    effort = (1 + weakness) * (source effort + inertial terms) + joint terms

Every parameter is a difference from the description, so all zeros mean no correction. For fixed
weaknesses the effort is linear in the rest, and it is always linear in the features, which can
therefore be filtered before the parameters are known. Gravity that a servo compensates itself is
left out of the source effort.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.kernels import Matrix, Stack, Vector, kernel
from nextstate.core.ticks import State
from nextstate.robot.dynamics import BODY_PARAMETERS, SLIP_SPEED
from nextstate.robot.robot import Robot

_MOST_INERTIA_LOST = 0.8
_JOINT_TERMS = ("rotor_inertia", "dry_friction", "viscous_friction", "offset", "weakness")


@dataclass(frozen=True)
class Motion:
    """The middle of one tick."""

    state: State
    acceleration: Array

    @classmethod
    def between(cls, before: State, after: State, seconds: float) -> "Motion":
        """The constant acceleration that joins two states."""
        middle = State(
            (before.position + after.position) * 0.5, (before.velocity + after.velocity) * 0.5
        )
        return cls(middle, (after.velocity - before.velocity) / seconds)

    @classmethod
    def through(cls, positions: Iterable[Array], period: float) -> "Motion":
        """At the second of three positions, a tick apart."""
        first, second, third = positions
        velocity = (third - first) / (2 * period)
        return cls(State(second, velocity), (third - 2 * second + first) / period**2)


class PhysicsLayer:
    """Parameters, of shape (P,): ten per body, ten for a payload, then five per joint.

    Features have shape (..., J, F): the source effort, then a column for every parameter but
    the weaknesses.
    """

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        count = len(robot.joints)
        self.names = [
            *(f"{body}.{name}" for body in (*robot.joints, "payload") for name in BODY_PARAMETERS),
            *(f"{joint}.{term}" for term in _JOINT_TERMS for joint in robot.joints),
        ]
        self.bodies = slice(0, 10 * count)
        self.payload = slice(10 * count, 10 * count + 10)
        self.rotor_inertia, self.dry_friction, self.viscous_friction, self.offset, self.weakness = (
            slice(self.payload.stop + i * count, self.payload.stop + (i + 1) * count)
            for i in range(len(_JOINT_TERMS))
        )
        self._inertial_count = self.rotor_inertia.stop

    def __eq__(self, other: object) -> bool:
        """A layer has no state, so all of one robot's are alike."""
        return isinstance(other, PhysicsLayer) and other._robot is self._robot

    def __hash__(self) -> int:
        return id(self._robot)

    def features(self, motion: Motion, direction: Array | None = None) -> Array:
        """Shape (J, F). Dry friction acts along the velocity, or in given directions."""
        position, velocity = motion.state.position, motion.state.velocity
        regressor = self._robot.dynamics.regressor(position, velocity, motion.acceleration)
        sliding = np.tanh(velocity / SLIP_SPEED) if direction is None else direction
        terms = motion.acceleration, sliding, velocity
        features = _features(regressor, *terms, self._robot.payload_body, self._described)
        if compensation := self._robot.servo.compensation:
            features[:, 0] -= compensation(position)
        return features

    def features_at_rest(self, position: Array) -> Array:
        """Of holding a pose."""
        still = np.zeros_like(position)
        return self.features(Motion(State(position, still), still))

    def weights(self, values: Array) -> Array:
        """Shape (J, F), for ``weigh``."""
        weights = np.empty((len(self._robot.joints), 1 + self.weakness.start))
        weights[:, 0], weights[:, 1:] = 1.0, values[: self.weakness.start]
        weights[:, : 1 + self._inertial_count] *= (1 + values[self.weakness])[:, None]
        return weights

    def weigh(self, features: Array, weights: Array) -> Array:
        """``effort`` of one motion, which is quicker where many share the values."""
        return _weigh(features, weights)

    def effort(self, features: Array, values: Array) -> Array:
        """The effort that the target's motors must be asked for, shape (..., J)."""
        split = self._inertial_count
        joint_terms = features[..., 1 + split :] @ values[split : self.weakness.start]
        return np.asarray((1 + values[self.weakness]) * self._rigid(features, values) + joint_terms)

    def jacobian(self, features: Array, values: Array) -> Array:
        """The derivative of ``effort`` by the parameters, shape (..., J, P)."""
        samples = features.reshape(-1, *features.shape[-2:])
        return _jacobian(samples, values, self._inertial_count).reshape(*features.shape[:-1], -1)

    def plausible(self, values: Array) -> Array:
        """The values, raised to their bounds."""
        return np.maximum(values, self.lowest)

    @cached_property
    def lowest(self) -> Array:
        """Bounds that keep a joint from being nearly weightless or from pushing backwards."""
        robot, lowest = self._robot, np.full(len(self.names), -np.inf)
        lowest[self.rotor_inertia] = -_MOST_INERTIA_LOST * robot.inertia
        lowest[self.dry_friction] = -robot.dynamics.dry_friction
        # A servo may be as stiff as it likes. A motor is at most a few times too strong.
        lowest[self.weakness] = -0.7 if robot.servo.is_identity else -1.0
        return lowest

    @cached_property
    def _described(self) -> Array:
        """The description's own parameters, shape (F,), which give the source effort."""
        dynamics, values = self._robot.dynamics, np.zeros(self.weakness.start)
        values[self.bodies] = dynamics.body_parameters.ravel()
        values[self.rotor_inertia] = dynamics.rotor_inertia
        values[self.dry_friction] = dynamics.dry_friction
        values[self.viscous_friction] = dynamics.damping
        return np.insert(values, 0, 0.0)

    def _rigid(self, features: Array, values: Array) -> Array:
        split = self._inertial_count
        return np.asarray(features[..., 0] + features[..., 1 : 1 + split] @ values[:split])


@kernel
def _features(
    regressor: Matrix,
    acceleration: Vector,
    sliding: Vector,
    velocity: Vector,
    payload_body: int,
    described: Vector,
) -> Array:
    count, bodies = regressor.shape
    features = np.zeros((count, len(described)))
    for j in range(count):
        for k in range(bodies):
            features[j, 1 + k] = regressor[j, k]
        for k in range(10):
            features[j, 1 + bodies + k] = regressor[j, 10 * payload_body + k]
        for term, value in enumerate((acceleration[j], sliding[j], velocity[j], 1.0)):
            features[j, 11 + bodies + term * count + j] = value
        source = 0.0
        for k in range(1, len(described)):
            source += features[j, k] * described[k]
        features[j, 0] = source
    return features


@kernel
def _weigh(features: Matrix, weights: Matrix) -> Array:
    effort = np.empty(len(weights))
    for j in range(len(weights)):
        total = 0.0
        for k in range(weights.shape[1]):
            total += features[j, k] * weights[j, k]
        effort[j] = total
    return effort


@kernel
def _jacobian(features: Stack, values: Vector, inertial: int) -> Array:
    """``inertial`` is the number of leading parameters that a weakness scales."""
    samples, count, linear = features.shape[0], features.shape[1], features.shape[2] - 1
    jacobian = np.zeros((samples, count, len(values)))
    for n in range(samples):
        for j in range(count):
            rigid, strength = features[n, j, 0], 1 + values[linear + j]
            for k in range(inertial):
                jacobian[n, j, k] = strength * features[n, j, 1 + k]
                rigid += features[n, j, 1 + k] * values[k]
            for k in range(inertial, linear):
                jacobian[n, j, k] = features[n, j, 1 + k]
            jacobian[n, j, linear + j] = rigid
    return jacobian

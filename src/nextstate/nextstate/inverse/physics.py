"""Layer 1: a physical correction to the source simulator's torque.

    effort = (1 + weakness) * (source effort + inertial terms) + joint terms

Every parameter is a difference from the description, so all zeros mean no correction. For fixed
weaknesses the effort is linear in the rest, and it is always linear in the features, which can
therefore be filtered before the parameters are known.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nextstate.arrays import Array
from nextstate.robot.dynamics import BODY_PARAMETERS, SLIP_SPEED
from nextstate.robot.robot import Robot
from nextstate.ticks import State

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
            (before.position + after.position) / 2, (before.velocity + after.velocity) / 2
        )
        return cls(middle, (after.velocity - before.velocity) / seconds)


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
        self._rows = np.arange(count)
        self._joint_cells = (np.tile(self._rows, 4), 1 + self.payload.stop + np.arange(4 * count))
        self._ones = np.ones(count)

    def features(self, motion: Motion) -> Array:
        """Shape (J, F)."""
        dynamics, state, body = self._robot.dynamics, motion.state, self._robot.payload_body
        regressor = dynamics.regressor(state.position, state.velocity, motion.acceleration)
        sliding = np.tanh(state.velocity / SLIP_SPEED)
        features = np.zeros((len(self._rows), 1 + self.weakness.start))
        features[:, 0] = dynamics.inverse(state.position, state.velocity, motion.acceleration)
        features[:, 0] += dynamics.dry_friction * sliding
        features[:, 1 : 1 + self.bodies.stop] = regressor
        features[:, 1 + self.payload.start : 1 + self.payload.stop] = regressor[
            :, 10 * body : 10 * body + 10
        ]
        features[self._joint_cells] = np.concatenate(
            [motion.acceleration, sliding, state.velocity, self._ones]
        )
        return features

    def with_friction_direction(self, features: Array, direction: Array) -> Array:
        """One motion's features, with dry friction acting in given directions, shape (J,)."""
        cells = (self._rows, 1 + self.dry_friction.start + self._rows)
        changed = features.copy()
        changed[:, 0] += self._robot.dynamics.dry_friction * (direction - features[cells])
        changed[cells] = direction
        return changed

    def effort(self, features: Array, values: Array) -> Array:
        """The effort that the target's motors must be asked for, shape (..., J)."""
        split = self._inertial_count
        joint_terms = features[..., 1 + split :] @ values[split : self.weakness.start]
        return np.asarray((1 + values[self.weakness]) * self._rigid(features, values) + joint_terms)

    def jacobian(self, features: Array, values: Array) -> Array:
        """The derivative of ``effort`` by the parameters, shape (..., J, P)."""
        jacobian = np.zeros((*features.shape[:-1], len(values)))
        jacobian[..., : self.weakness.start] = features[..., 1:]
        jacobian[..., : self._inertial_count] *= (1 + values[self.weakness])[:, None]
        jacobian[..., self._rows, self.weakness.start + self._rows] = self._rigid(features, values)
        return jacobian

    def plausible(self, values: Array) -> Array:
        """The values, raised to their bounds."""
        return np.maximum(values, self.lowest)

    @cached_property
    def lowest(self) -> Array:
        """Bounds that keep a joint from being nearly weightless or from pushing backwards."""
        robot, lowest = self._robot, np.full(len(self.names), -np.inf)
        lowest[self.rotor_inertia] = -_MOST_INERTIA_LOST * robot.inertia
        lowest[self.dry_friction] = -robot.dynamics.dry_friction
        lowest[self.weakness] = -1.0
        return lowest

    def _rigid(self, features: Array, values: Array) -> Array:
        split = self._inertial_count
        return np.asarray(features[..., 0] + features[..., 1 : 1 + split] @ values[:split])

"""The mass matrix under the physics layer's parameters."""

import numpy as np
from scipy.linalg import eigh

from nextstate.control.physics import PhysicsLayer
from nextstate.core.arrays import Array
from nextstate.robot.robot import Robot

_LEAST_INERTIA = 0.3  # of the description's, in any direction


class IdentifiedInertia:
    """In the command's units: times an acceleration, it is the effort to ask for."""

    def __init__(self, robot: Robot, physics: PhysicsLayer) -> None:
        self._robot, self._physics = robot, physics
        self._loaded, self._ballast = robot.dynamics.copy(), robot.dynamics.copy()
        self.use(np.zeros(len(physics.names)))

    def use(self, values: Array) -> None:
        """Take other parameters."""
        robot, physics = self._robot, self._physics
        bodies = robot.dynamics.body_parameters + values[physics.bodies].reshape(-1, 10)
        bodies[robot.payload_body] += values[physics.payload]
        # An estimated mass can be negative, which Pinocchio cannot take. The matrix is linear
        # in the masses, so add ballast and subtract its share.
        ballast = np.zeros_like(bodies)
        ballast[:, 0] = np.abs(bodies[:, 0]) + 1e-3
        self._needs_ballast = bool(bodies[:, 0].min() < 1e-6)
        self._loaded.set_bodies(bodies + ballast * self._needs_ballast)
        self._loaded.rotor_inertia = robot.rotor_inertia + values[physics.rotor_inertia]
        if self._needs_ballast:
            self._ballast.set_bodies(ballast)
            self._ballast.rotor_inertia = 0 * robot.rotor_inertia
        self.strength: Array = 1 + values[physics.weakness]  # command for each unit of torque
        viscous = self.strength * robot.dynamics.damping + values[physics.viscous_friction]
        self.damping: Array = np.maximum(viscous, 0.0)  # command for each rad/s

    def mass_matrix(self, position: Array) -> Array:
        """Shape (J, J)."""
        return self.strength[:, None] * self._in_torque(position)

    def shortfall(self, position: Array, least: float = _LEAST_INERTIA) -> Array:
        """What the mass matrix near a pose lacks of ``least`` times the description's."""
        described = self._robot.dynamics.mass_matrix(position)
        ratios, modes = eigh(self._in_torque(position), described, check_finite=False)
        shapes = described @ modes
        lacking = np.maximum(least - ratios, 0.0)
        return np.asarray(self.strength[:, None] * (shapes * lacking) @ shapes.T)

    def _in_torque(self, position: Array) -> Array:
        mass = self._loaded.mass_matrix(position)
        return mass - self._ballast.mass_matrix(position) if self._needs_ballast else mass

"""Weighing an unknown load in the first ticks after the brakes open."""

import numpy as np

from nextstate.control.physics import Motion, PhysicsLayer
from nextstate.control.prior import effort_scale, prior_deviations
from nextstate.core.arrays import Array
from nextstate.core.ticks import Measurement
from nextstate.robot.robot import Robot

_OWN_SHARE = 0.1  # of a typical effort, that a joint may need for reasons of its own


class LoadEstimator:
    """The posterior mean of the missing torque, given the momentum balance since the start.

    Its gain falls with time. So it answers a payload within a tick or two, which an observer
    with a fixed bandwidth could not do without ringing ever after.
    """

    def __init__(
        self, robot: Robot, start: Measurement, values: Array, load: Array, noise: Array
    ) -> None:
        """``load`` is the first guess, by the model's ``values``. ``noise`` is the velocities'."""
        self._physics = physics = PhysicsLayer(robot)
        self._start, self._latest, self._guess = start, start, load
        self._values = values
        self._deviations = prior_deviations(robot, physics)
        self._deviations[physics.viscous_friction] = 0.0
        self._still = np.zeros_like(load)
        resting, self._at_rest = self._spread(Motion(start.state.stilled(), self._still))
        self._modelled = resting - robot.dynamics.gravity(start.state.position)
        self._own = np.diag((_OWN_SHARE * effort_scale(robot)) ** 2)
        kicks = robot.dynamics.mass_matrix(start.state.position) * noise
        self._momentum_noise = 2 * kicks @ kicks.T
        self._dynamics = robot.dynamics
        self._impulse = np.zeros_like(load)  # N m s sent beyond gravity

    def start_at(self, measurement: Measurement) -> None:
        """The state that the first command answers."""
        self._start = self._latest = measurement

    def update(self, measurement: Measurement, effort: Array) -> Array:
        """The torque beyond the description's. ``effort`` has acted since the last call."""
        state, seconds = measurement.state, measurement.stamp - self._start.stamp
        gravity = self._dynamics.gravity(state.position)
        self._impulse += (measurement.stamp - self._latest.stamp) * (effort - gravity)
        self._latest = measurement
        acceleration = (state.velocity - self._start.state.velocity) / seconds
        described, spread = self._spread(Motion(state.stilled(), acceleration))
        missing = self._impulse / seconds + gravity - described + self._modelled - self._guess
        covariance = spread @ spread.T + self._own + self._momentum_noise / seconds**2
        cross = self._at_rest @ spread.T + self._own
        return np.asarray(self._guess + cross @ np.linalg.solve(covariance, missing))

    def _spread(self, motion: Motion) -> tuple[Array, Array]:
        """The model's effort, and its change for a standard deviation of each parameter."""
        features = self._physics.features(motion, self._still)
        slopes = self._physics.jacobian(features, self._values)
        return self._physics.effort(features, self._values), slopes * self._deviations

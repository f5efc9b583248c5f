"""Estimating an unknown load in the first ticks after the brakes open."""

import numpy as np

from nextstate.control.physics import Motion, PhysicsLayer
from nextstate.control.prior import effort_scale, point_mass, prior_deviations, usual_payload
from nextstate.core.arrays import Array
from nextstate.core.ticks import Measurement
from nextstate.robot.robot import Robot

_LEVEL = 0.3  # of its lever, by which the tool must stand off a joint to weigh on it
_NEAR = 0.1  # of the longest lever; a tool that is nearer to an axis tells nothing of its mass
_WEAKNESS = 0.15  # of gravity's torque
_SAG_BANDWIDTH = {"position": 8.0, "velocity": 20.0}  # rad/s, which 0.1 s and 40 ms of lag bear
_SAG_SHARE = 0.5  # added at once; a loop gain below 1 bears any lag
_PAYLOAD_OFFSET = 0.12  # of the longest lever, from the tool point
_OWN_SHARE = 0.1  # of a typical effort, that a joint may need for reasons of its own


def prior_factor(robot: Robot, physics: PhysicsLayer) -> Array:
    """A square root of the parameters' prior covariance. Column 0 is a mass at the tool point."""
    deviations = prior_deviations(robot, physics)
    lever = np.linalg.norm(robot.tool_jacobian(robot.home), axis=0)
    mass = usual_payload(robot)
    offset = _PAYLOAD_OFFSET * lever.max()
    deviations[physics.payload] = mass * np.array([0.0, *[offset] * 3, *[offset**2] * 6])
    at_the_tool = np.zeros(len(deviations))
    at_the_tool[physics.payload] = point_mass(mass, robot.tool[1])
    return np.column_stack([at_the_tool, np.diag(deviations)])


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
        self._factor = prior_factor(robot, physics)
        self._factor[physics.viscous_friction] = 0.0
        self._still = np.zeros_like(load)
        resting, self._at_rest = self._spread(Motion(start.state.stilled(), self._still))
        self._modelled = resting - robot.dynamics.gravity(start.state.position)
        self._own = np.diag((_OWN_SHARE * effort_scale(robot)) ** 2)
        kicks = robot.dynamics.mass_matrix(start.state.position) * noise
        self._momentum_noise = 2 * kicks @ kicks.T
        self._dynamics = robot.dynamics
        levers = robot.tool_jacobian(start.state.position)
        self._weight = 9.81 * levers[2]  # N m for each kg at the tool
        self._reach = 9.81 * np.linalg.norm(levers, axis=0)  # the same if the levers were level
        self._heaviest = 2 * usual_payload(robot)  # kg; too much inertia makes the hold ring
        self._impulse = np.zeros_like(load)  # N m s sent beyond gravity

    def start_at(self, measurement: Measurement) -> None:
        """The state that the first command answers."""
        self._start = self._latest = measurement

    def update(self, measurement: Measurement, effort: Array) -> tuple[Array, float]:
        """The torque beyond the description's, and the kg at the tool that it shows at least.

        ``effort`` has acted since the last call.
        """
        state, seconds = measurement.state, measurement.stamp - self._start.stamp
        gravity = self._dynamics.gravity(state.position)
        self._impulse += (measurement.stamp - self._latest.stamp) * (effort - gravity)
        self._latest = measurement
        acceleration = (state.velocity - self._start.state.velocity) / seconds
        described, spread = self._spread(Motion(state.stilled(), acceleration))
        missing = self._impulse / seconds + gravity - described + self._modelled - self._guess
        covariance = spread @ spread.T + self._own + self._momentum_noise / seconds**2
        cross = self._at_rest @ spread.T + self._own
        load = self._guess + cross @ np.linalg.solve(covariance, missing)
        return load, self._least_mass(load, gravity)

    def _least_mass(self, load: Array, gravity: Array) -> float:
        """Every joint that a payload would weigh on must bear it, beyond weak motors' loss."""
        loaded = np.abs(self._weight) > _LEVEL * np.maximum(self._reach, _NEAR * self._reach.max())
        shares = (load - _WEAKNESS * gravity)[loaded] / self._weight[loaded]
        return float(np.clip(shares.min(), 0.0, self._heaviest)) if len(shares) else 0.0

    def _spread(self, motion: Motion) -> tuple[Array, Array]:
        """The model's effort, and its change for a standard deviation of each parameter."""
        features = self._physics.features(motion, self._still)
        slopes = self._physics.jacobian(features, self._values)
        return self._physics.effort(features, self._values), slopes @ self._factor


class SagEstimator:
    """The same for servos, whose gains may be a guess: it integrates the sag that is seen."""

    def __init__(self, robot: Robot, start: Measurement, load: Array) -> None:
        self._robot, self._start, self._stamp, self._guess = robot, start, start.stamp, load
        self._integral = np.zeros_like(load)  # rad

    def start_at(self, measurement: Measurement) -> None:
        """The state that the first command answers."""
        self._stamp = measurement.stamp

    def update(self, measurement: Measurement, command: Array) -> tuple[Array, float]:
        """As ``LoadEstimator.update``."""
        robot, kind = self._robot, self._robot.spec.command.kind
        sag = self._start.state.position - measurement.state.position
        seconds, self._stamp = measurement.stamp - self._stamp, measurement.stamp
        if kind == "position":
            self._integral = self._integral + _SAG_BANDWIDTH[kind] * seconds * sag
            lead = self._integral + _SAG_SHARE * sag
        else:
            lead = _SAG_BANDWIDTH[kind] * sag
        return self._guess + robot.servo.gain * lead, 0.0

"""How far a robot may plausibly be from its description. It scales with the robot."""

import numpy as np

from nextstate.arrays import Array
from nextstate.control.regressor.physics import PhysicsLayer
from nextstate.robot.robot import Robot

_BODY_SHARE = 0.03  # of a body's own mass
_MOMENT_SHARE = 0.2  # links get weighed, but their moments of inertia are seldom measured
_PAYLOAD_SHARE = 0.15  # of the moving mass
_BRISK = 10.0  # rad/s^2


def effort_scale(robot: Robot) -> Array:
    """A typical torque for each joint. Limits alone will not do: many files make them up."""
    poses = robot.home + np.random.default_rng(0).uniform(-1, 1, (16, len(robot.joints)))
    gravity = np.sqrt(np.mean([robot.dynamics.gravity(pose) ** 2 for pose in poses], axis=0))
    inertia = np.diag(robot.dynamics.mass_matrix(robot.home))
    return np.asarray(np.minimum(gravity + _BRISK * inertia, robot.max_effort))


def prior_deviations(robot: Robot, physics: PhysicsLayer) -> Array:
    """The standard deviation of each parameter before any data, shape (P,)."""
    masses = np.maximum(robot.dynamics.body_parameters[:, 0], 1e-3)
    length, scale = _link_length(robot), effort_scale(robot)
    servo_driven = robot.spec.command.kind != "effort"
    deviations = np.empty(len(physics.names))
    bodies = np.outer(_BODY_SHARE * masses, _body_scale(length))
    moments = robot.dynamics.body_parameters[:, [4, 6, 9]]
    bodies[:, [4, 6, 9]] += _MOMENT_SHARE * moments
    deviations[physics.bodies] = bodies.ravel()
    deviations[physics.payload] = _PAYLOAD_SHARE * masses.sum() * _body_scale(length / 2)
    deviations[physics.rotor_inertia] = robot.rotor_inertia + 0.2 * robot.inertia
    deviations[physics.dry_friction] = 0.3 * scale
    # A wrong servo damping looks like viscous friction.
    deviations[physics.viscous_friction] = 0.2 * scale + robot.servo.damping
    deviations[physics.offset] = 0.01 * scale
    deviations[physics.weakness] = 0.7 if servo_driven else 0.2
    return deviations


def _body_scale(length: float) -> Array:
    return np.array([1.0, *[length] * 3, *[length**2] * 6])


def _link_length(robot: Robot) -> float:
    """A typical lever in metres: a joint's distance from the last, or from its body's mass."""
    origins = robot.dynamics.joint_frames(robot.home)[:, :3, 3]
    bodies = robot.dynamics.body_parameters
    levers = np.linalg.norm(bodies[:, 1:4], axis=1) / np.maximum(bodies[:, 0], 1e-3)
    spacing = np.linalg.norm(np.diff(origins, axis=0, prepend=origins[:1]), axis=1)
    return float(max(spacing.mean(), levers.mean(), 0.01))

"""How far a robot may plausibly be from its description. It scales with the robot."""

import numpy as np

from nextstate.control.physics import PhysicsLayer
from nextstate.core.arrays import Array
from nextstate.robot.robot import Robot

_BODY_SHARE = 0.03  # of a body's own mass
_MOMENT_SHARE = 0.2  # links get weighed, but their moments of inertia are seldom measured
_PAYLOAD_SHARE = 0.15  # of the moving mass
_USUAL_PAYLOAD = 2.0  # kg, if its motors bear twice that
_BRISK = 10.0  # rad/s^2
# Descriptions leave rotors out. A geared one has about so many kg m^2 for each N m of its motor,
# but limits may be made up, so at most so many times the described inertia.
_GEARED_ROTOR, _HEAVIEST_ROTOR = 0.005, 10.0
_SERVO_GIVE = 0.05  # rad or rad/s by which a servo may yield to a typical effort
_SERVO_LATENESS = 0.1  # s by which it may trail its command


def effort_scale(robot: Robot) -> Array:
    """A typical torque for each joint. Limits alone will not do: many files make them up."""
    poses = robot.home + np.random.default_rng(0).uniform(-1, 1, (16, len(robot.joints)))
    gravity = np.sqrt(np.mean([robot.dynamics.gravity(pose) ** 2 for pose in poses], axis=0))
    inertia = np.diag(robot.dynamics.mass_matrix(robot.home))
    return np.asarray(np.minimum(gravity + _BRISK * inertia, robot.max_effort))


def missing_rotor(robot: Robot) -> Array:
    """The rotor inertia that the robot file may plausibly lack, shape (J,)."""
    geared = np.minimum(_GEARED_ROTOR * robot.max_effort, _HEAVIEST_ROTOR * robot.inertia)
    return np.asarray(np.maximum(geared - robot.rotor_inertia, 0.0))


def usual_payload(robot: Robot) -> float:
    """The kg at the tool that a robot may plausibly carry without its file saying so."""
    lever = np.linalg.norm(robot.tool_jacobian(robot.home), axis=0)
    bearable = float((robot.max_effort / (9.81 * lever + 1e-9)).min())
    moving = float(np.maximum(robot.dynamics.body_parameters[:, 0], 1e-3).sum())
    return max(_PAYLOAD_SHARE * moving, min(_USUAL_PAYLOAD, bearable / 2))


def prior_deviations(robot: Robot, physics: PhysicsLayer) -> Array:
    """Of each parameter from the description, where any servo's gains are right. Shape (P,)."""
    masses = np.maximum(robot.dynamics.body_parameters[:, 0], 1e-3)
    length, scale = _link_length(robot), effort_scale(robot)
    deviations = np.empty(len(physics.names))
    bodies = np.outer(_BODY_SHARE * masses, _body_scale(length))
    moments = robot.dynamics.body_parameters[:, [4, 6, 9]]
    bodies[:, [4, 6, 9]] += _MOMENT_SHARE * moments
    deviations[physics.bodies] = bodies.ravel()
    deviations[physics.payload] = _PAYLOAD_SHARE * masses.sum() * _body_scale(length / 2)
    deviations[physics.rotor_inertia] = np.maximum(
        robot.rotor_inertia + 0.2 * robot.inertia, missing_rotor(robot)
    )
    deviations[physics.dry_friction] = 0.3 * scale
    deviations[physics.viscous_friction] = 0.2 * scale
    deviations[physics.offset] = 0.01 * scale
    deviations[physics.weakness] = 0.2
    return deviations


def described_values(robot: Robot, physics: PhysicsLayer) -> Array:
    """The parameters of the robot as its file has it: zero, but for a declared payload."""
    values = np.zeros(len(physics.names))
    values[physics.payload] = point_mass(robot.spec.adaptation.payload_mass, robot.tool[1])
    return values


def point_mass(mass: float, point: Array) -> Array:
    """Its ten body parameters."""
    x, y, z = point.tolist()
    moments = [y * y + z * z, -x * y, x * x + z * z, -x * z, -y * z, x * x + y * y]
    return np.asarray(mass * np.array([1.0, x, y, z, *moments]))


def prior(robot: Robot, physics: PhysicsLayer) -> tuple[Array, Array]:
    """The values at which nothing is corrected, and their deviations, each of shape (P,).

    A servo's gains are often a guess, wrong by orders of magnitude. So its joint terms are sized
    in the command's unit, and under the tracker it is taken to follow perfectly until seen not to.
    """
    values, deviations = described_values(robot, physics), prior_deviations(robot, physics)
    servo = robot.servo
    if servo.is_identity:
        return values, deviations
    if robot.spec.policy.is_learned:  # it was trained on these gains, so they were set
        deviations[physics.viscous_friction] += servo.damping + _SERVO_LATENESS * servo.stiffness
        deviations[physics.weakness] = 0.7
        return values, deviations
    values[physics.weakness] = -1.0
    if robot.spec.command.kind == "position":
        values[physics.viscous_friction] = robot.period / 2 * servo.stiffness - servo.damping
    deviations[physics.weakness] = np.hypot(_SERVO_GIVE * servo.gain / effort_scale(robot), 1.5)
    deviations[physics.dry_friction] = 0.3 * _SERVO_GIVE * servo.gain
    deviations[physics.viscous_friction] = np.hypot(
        _SERVO_LATENESS * servo.gain, values[physics.viscous_friction]
    )
    deviations[physics.offset] = 0.1 * _SERVO_GIVE * servo.gain
    return values, deviations


def _body_scale(length: float) -> Array:
    return np.array([1.0, *[length] * 3, *[length**2] * 6])


def _link_length(robot: Robot) -> float:
    """A typical lever in metres: a joint's distance from the last, or from its body's mass."""
    origins = robot.dynamics.joint_frames(robot.home)[:, :3, 3]
    bodies = robot.dynamics.body_parameters
    levers = np.linalg.norm(bodies[:, 1:4], axis=1) / np.maximum(bodies[:, 0], 1e-3)
    spacing = np.linalg.norm(np.diff(origins, axis=0, prepend=origins[:1]), axis=1)
    return float(max(spacing.mean(), levers.mean(), 0.01))

"""Writing an engine's parameters into a copy of a scene's MuJoCo model, without compiling."""

from typing import Any, Protocol

import mujoco
import numpy as np

from nextstate.core.arrays import Array
from nextstate.robot.robot import Robot
from nextstate.robot.servo import Servo
from nextstate.sim.engine import BodyChanges

_INERTIAL = ("body_mass", "body_ipos", "body_iquat", "body_inertia")
_RESTORED = (*_INERTIAL, "dof_frictionloss", "dof_damping", "geom_friction", "pair_friction")
_CONTACT = ("geom_solref", "pair_solref", "dof_solref", "dof_solimp")
_IMPEDANCES = ("geom_solimp", "pair_solimp", "jnt_solimp")


class Described(Protocol):
    """A model as it was compiled, such as a scene's, and where the robot's joints are in it."""

    model: Any
    dofs: Any


def write_parameters(
    model: Any, robot: Robot, parameters: BodyChanges, scene: Described | None = None
) -> None:
    """Replace whatever was written before. Pushes belong to the data, and are left out."""
    scene = scene or robot.scene
    for name in (*_RESTORED, *_CONTACT):
        getattr(model, name)[:] = getattr(scene.model, name)
    model.opt.gravity = parameters.gravity
    # These let MuJoCo skip frames that coincide with the inertial one, which may move here.
    model.body_sameframe[:] = model.geom_sameframe[:] = model.site_sameframe[:] = 0
    for change in parameters.masses:
        body = model.body(change.link).id
        model.body_mass[body] *= change.scale
        model.body_inertia[body] *= change.scale
        model.body_ipos[body] += change.shift
    for load in parameters.loads:
        _add_point_mass(model, model.body(load.link).id, load.mass, np.array(load.offset))
    if parameters.dry_friction is not None:
        friction = model.dof_frictionloss[scene.dofs] + parameters.dry_friction
        model.dof_frictionloss[scene.dofs] = np.maximum(friction, 0.0)
    if parameters.hard_friction:
        model.dof_solimp[scene.dofs, :2] = mujoco.mjMAXIMP
        model.dof_solref[scene.dofs] = [2 * scene.model.opt.timestep, 1.0]
    if parameters.viscous_friction is not None:
        damping = model.dof_damping[scene.dofs] + parameters.viscous_friction
        model.dof_damping[scene.dofs] = np.maximum(damping, 0.0)
    rotors = parameters.rotor_inertia
    model.dof_armature[scene.dofs] = robot.rotor_inertia if rotors is None else rotors
    model.geom_friction[:, 0] *= parameters.ground_friction
    model.pair_friction[:, :2] *= parameters.ground_friction
    if parameters.ground_softness != 1.0:
        for reference in (model.geom_solref, model.pair_solref):
            reference[reference[:, 0] > 0, 0] *= parameters.ground_softness
    for name in _IMPEDANCES:
        hardness = parameters.stop_hardness if name == "jnt_solimp" else parameters.ground_hardness
        getattr(model, name)[:] = _hardened(getattr(scene.model, name), hardness)
    model.body_subtreemass[:] = model.body_mass
    for body in range(model.nbody - 1, 0, -1):
        model.body_subtreemass[model.body_parentid[body]] += model.body_subtreemass[body]


def write_motor_gain(
    model: Any, robot: Robot, gain: Array | float, servo: Servo | None = None
) -> None:
    """Make the motors deliver a share of the torque that the file's servos, or others, ask for."""
    nominal, servo = robot.scene.model, servo or robot.servo
    share = np.reshape(gain, (-1, 1))
    model.actuator_gainprm[:, 0] = gain * servo.gain
    model.actuator_biasprm[:, 1] = -gain * servo.stiffness
    model.actuator_biasprm[:, 2] = -gain * servo.damping
    model.actuator_forcerange[:] = share * nominal.actuator_forcerange


def _hardened(impedance: Array, factor: float) -> Array:
    """A constraint's stiffness goes with d / (1 - d), and d rises over the width in column 2."""
    if factor == 1.0:
        return impedance
    harder, ends = impedance.copy(), impedance[:, :2]
    harder[:, :2] = factor * ends / (1 - ends + factor * ends)
    harder[:, 2] /= factor
    return harder


def _add_point_mass(model: Any, body: int, mass: float, place: Array) -> None:
    own = model.body_mass[body]
    apart = place - model.body_ipos[body]
    axes = np.empty((3, 3))
    mujoco.mju_quat2Mat(axes.ravel(), model.body_iquat[body])
    reduced = own * mass / (own + mass)
    inertia = axes * model.body_inertia[body] @ axes.T
    inertia += reduced * (apart @ apart * np.eye(3) - np.outer(apart, apart))
    moments, axes = np.linalg.eigh(inertia)
    axes[:, 0] *= np.sign(np.linalg.det(axes))
    mujoco.mju_mat2Quat(model.body_iquat[body], axes.flatten())
    model.body_inertia[body] = np.maximum(moments, 1e-3 * moments.max())
    model.body_ipos[body] += mass / (own + mass) * apart
    model.body_mass[body] = own + mass

"""One form for what ``identify`` and ``train`` found, in the terms that simulators have."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from nextstate.control.model import Model
from nextstate.control.model_files import load_model
from nextstate.control.physics import PhysicsLayer
from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.robot.description.urdf import UNLIMITED
from nextstate.robot.description.urdf_inertia import Inertial
from nextstate.robot.robot import Robot
from nextstate.sim.floating.body_parameters import BodyParameters
from nextstate.sysid.export.links import BodyChange, Links
from nextstate.sysid.offline import inertias
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.support import freed
from nextstate.sysid.results import parameter_file

_GRAVITY = 9.81  # m/s^2
_NEGLIGIBLE = 0.002  # of a motor's effort limit
_LACKING = {
    "load_friction": "friction that grows with load",
    "stribeck": "stiction",
    "backlash": "backlash",
}


@dataclass(frozen=True)
class Fitted:
    """Values and a standard deviation for each, which is zero where nothing was learned."""

    value: Array
    deviation: Array | float = 0.0


@dataclass
class Identified:
    """Arrays have shape (J,). A motor gives ``motor_gain`` times what its servo asks for."""

    source: str  # the command that found it
    joints: dict[str, Fitted]  # armature, friction, viscous, motor_gain, stiffness and damping
    effort_limit: Array  # of what the servo asks for
    bodies: dict[str, BodyChange]  # by the first link of each rigid body
    delay: Fitted  # s, shape ()
    lag: Fitted  # s, shape ()
    gravity: float = _GRAVITY
    left_out: list[str] = field(default_factory=list)  # what was found, and no trainer has
    warnings: list[str] = field(default_factory=list)


def read_identified(folder: Path, robot: Robot, links: Links) -> Identified:
    """From a folder of ``identify``, which is the fuller, or of ``train``."""
    if (folder / parameter_file.FILE_NAME).is_file():
        return _from_parameters(folder, robot, links)
    if not (folder / "model.json").is_file():
        raise InputError(
            f"model: {folder} holds neither {parameter_file.FILE_NAME} nor model.json. Accepted: a "
            "folder that `nextstate identify`, `train` or `collect` wrote"
        )
    model = load_model(folder, robot)
    found = (_from_floating_model if robot.inverts_simulator else _from_model)(model, robot, links)
    if model.network:
        found.left_out.append("the model's network")
    if "physics" not in model.layers:
        found.warnings.append(
            "Training dropped this model's physics layer, which did not help control. Its values "
            "are exported all the same; `nextstate identify` fits better ones."
        )
    return found


def _from_parameters(folder: Path, robot: Robot, links: Links) -> Identified:
    found = parameter_file.load_parameters(folder, robot)
    if (simpler := folder / parameter_file.MUJOCO_FILE_NAME).is_file():
        plain = parameter_file.load_parameters(simpler, robot)
        found = replace(found, coulomb=plain.coulomb, viscous=plain.viscous)
    deviations, count = parameter_file.load_deviations(folder, robot), len(robot.joints)
    terms = {"armature": "rotor_inertia", "friction": "coulomb", "viscous": "viscous"}
    terms |= {"motor_gain": "gain", "stiffness": "stiffness", "damping": "damping"}
    joints = {
        name: Fitted(getattr(found, term)[:count], deviations[term][:count])
        for name, term in terms.items()
    }
    described = Parameters.described(robot, found.drive)
    changes = zip(found.bodies - described.bodies, deviations["bodies"], strict=True)
    bodies = {
        first: BodyChange(*change) for first, change in zip(links.firsts, changes, strict=True)
    }
    if len(found.trunk):
        difference = found.trunk - Parameters.described(freed(robot)).trunk
        bodies[robot.scene.base_link] = BodyChange(difference, deviations["trunk"])
    result = Identified(
        "identify",
        joints,
        np.where(found.saturation < UNLIMITED, found.saturation / found.gain, robot.max_effort),
        bodies,
        Fitted(np.maximum(found.delay[0], 0.0), deviations["delay"][0]),
        Fitted(np.array(found.lag.mean()), float(deviations["lag"].mean())),
    )
    result.left_out += [words for term, words in _LACKING.items() if getattr(found, term).any()]
    result.left_out += _offsets(found.offset, robot)
    result.left_out += ["motors that turn with several joints"] * (len(found.axes) > count)
    if found.drive != robot.spec.command.kind:
        joints |= _servos(robot) | {"motor_gain": Fitted(np.ones(count))}
        result.delay = result.lag = Fitted(np.zeros(()))
        result.warnings.append(
            "The logs had measured effort and no commands, so the servos are the robot file's, "
            "and the delay is unknown and exported as zero."
        )
    return result


def _from_model(model: Model, robot: Robot, links: Links) -> Identified:
    """A fixed base's physics layer is in the torque that has to be asked for."""
    physics, dynamics, values = PhysicsLayer(robot), robot.dynamics, model.values
    estimate = model.estimate()
    spread, gain = estimate.deviations, 1 / np.maximum(1 + values[physics.weakness], 1e-3)

    def added(described: Array, place: slice, scale: Array | float) -> Fitted:
        return Fitted(np.maximum(described + scale * values[place], 0.0), scale * spread[place])

    # A servo that is damped less than its file says shows as negative friction.
    lacking = np.minimum(dynamics.damping / gain + values[physics.viscous_friction], 0.0)
    joints = _servos(robot) | {
        "armature": added(robot.rotor_inertia, physics.rotor_inertia, 1.0),
        "friction": added(dynamics.dry_friction, physics.dry_friction, gain),
        "viscous": added(dynamics.damping, physics.viscous_friction, gain),
        "motor_gain": Fitted(gain, gain**2 * spread[physics.weakness]),
        "damping": Fitted(np.maximum(robot.servo.damping + lacking, 0.0)),
    }
    changes, deviations = (each[physics.bodies].reshape(-1, 10).copy() for each in (values, spread))
    changes[robot.payload_body] += values[physics.payload]
    deviations[robot.payload_body] = np.hypot(
        deviations[robot.payload_body], spread[physics.payload]
    )
    bodies = dict(zip(links.firsts, map(BodyChange, changes, deviations), strict=True))
    # The gain of a servo whose stiffness is a guess says nothing of the motor's limit.
    limit = robot.max_effort / (1.0 if robot.servo.is_identity else gain)
    result = Identified("train", joints, limit, bodies, *_timing(model, robot))
    result.left_out += _offsets(gain * values[physics.offset], robot)
    return result


def _from_floating_model(model: Model, robot: Robot, links: Links) -> Identified:
    space, scene = BodyParameters(robot), robot.scene
    changes, deviations = space.engine_parameters(model.values), model.estimate().deviations
    # What still has the prior's deviation was not fitted.
    learned = deviations * (deviations < 0.99 * space.deviations)
    spread = dict(zip(space.names, learned.tolist(), strict=True))
    gain, viscosity = space.motor_gain(model.values), robot.max_effort / robot.max_velocity
    friction = scene.model.dof_frictionloss[scene.dofs] + changes.dry_friction
    viscous = scene.model.dof_damping[scene.dofs] + changes.viscous_friction
    # The model has one change for all rotors, so a joint's own may as well be the description's.
    rotors = np.asarray(changes.rotor_inertia)
    joints = _servos(robot) | {
        "armature": Fitted(rotors, np.hypot(0.1 * rotors, (rotors - robot.rotor_inertia) / 2)),
        "friction": Fitted(np.maximum(friction, 0.0), spread["dry_friction"] * robot.max_effort),
        "viscous": Fitted(np.maximum(viscous, 0.0), spread["viscous_friction"] * viscosity),
        "motor_gain": Fitted(gain, gain * spread["log_motor_gain"]),
    }
    own, carrier = links.described[robot.payload_link], scene.model.body(robot.payload_link)
    moved = Inertial(own.mass, own.centre + changes.masses[0].shift, own.inertia)
    change = inertias.from_inertial(moved) - inertias.from_inertial(own)
    for load in changes.loads:
        place = own.centre + load.offset - carrier.ipos
        change += inertias.from_inertial(Inertial(load.mass, place, np.zeros((3, 3))))
    bodies = {first: BodyChange(np.zeros(10), np.zeros(10)) for first in links.firsts}
    bodies[robot.payload_link] = BodyChange(change, np.r_[spread["payload_kg"], np.zeros(9)])
    timing, gravity = _timing(model, robot), math.hypot(*changes.gravity)
    return Identified("train", joints, robot.max_effort, bodies, *timing, gravity)


def _servos(robot: Robot) -> dict[str, Fitted]:
    return {"stiffness": Fitted(robot.servo.stiffness), "damping": Fitted(robot.servo.damping)}


def _timing(model: Model, robot: Robot) -> tuple[Fitted, Fitted]:
    """A model knows only the uncertainty of their sum."""
    delay = np.array(model.timing.delay_time(robot.period))
    return Fitted(delay, model.estimate().timing_deviation), Fitted(np.array(model.timing.lag))


def _offsets(offset: Array, robot: Robot) -> list[str]:
    return ["constant torque offsets"] * bool((abs(offset) > _NEGLIGIBLE * robot.max_effort).any())

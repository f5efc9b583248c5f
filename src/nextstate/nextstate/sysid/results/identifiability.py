"""What a log's motion could not reveal."""

import numpy as np

from nextstate.core.arrays import Array, Mask
from nextstate.sysid.offline.identification import Identification
from nextstate.sysid.offline.rigid_body import RigidBody

Z95 = 1.96
_LEARNED = 0.5  # of the deviation before any data; what stays above this is not identified
_BODY_PARTS = {"mass": slice(0, 1), "centre of mass": slice(1, 4), "shape": slice(4, 10)}
_LEAST_MOTION = 0.03  # of the time, in each direction
_LIKE_FRICTION = 0.75  # correlation of the command with the direction of motion
_SWITCHING = 0.15  # of the motion, spent at one level of torque that follows its direction
_VAGUE = 0.5  # of a joint's inertia, the widest interval that passes
_VAGUE_FRICTION = 0.4  # likewise, of the motor's usual torque


def joint_inertias(result: Identification, to_servo: bool = False) -> tuple[Array, Array]:
    """Each joint's inertia in the mean pose, rotor and outer links included, and its deviation.

    ``to_servo`` leaves out of the deviation the scale that it shares with a servo's gain.
    """
    fit, count = result.full, len(result.robot.joints)
    pose = np.tile(result.windows.position.mean(axis=(0, 1)), (count, 1))
    rigid, rest = RigidBody(result.robot), np.zeros((count, count))
    regressor = rigid.regressor(pose, rest, np.eye(count)) - rigid.regressor(pose, rest, rest)
    rows = np.zeros((count, len(fit.free)))
    rows[:, fit.space.places["bodies"]] = np.einsum("jjp->jp", regressor)
    rows[:, fit.space.places["rotor_inertia"]] = fit.parameters.axes.T**2
    inertia = rows @ fit.values
    if to_servo and fit.parameters.drive != "effort":
        gain = fit.space.places[fit.space.motor_terms[0]]
        rows[:, gain] = -np.diag(inertia / fit.values[gain])
    return inertia, np.sqrt(np.abs(np.einsum("jp,pq,jq->j", rows, fit.covariance(), rows)))


def unidentified(result: Identification) -> list[str]:
    """Sentences on the values that come more from the description than from the logs."""
    fit, names = result.full, np.array(result.robot.joints)
    if fit.space.is_legged:
        return _unidentified_of_legs(result)
    left = np.ones(len(fit.free))
    left[fit.free] = np.linalg.norm(fit.spread(), axis=1)
    vague = fit.free & (left * fit.space.narrowing > _LEARNED)
    bodies = vague[fit.space.places["bodies"]].reshape(-1, 10)
    found = {
        f"{'The' if part == 'mass' else 'Some or all of the'} {part} of the links on": (
            bodies[:, cells].any(axis=1)
        )
        for part, cells in _BODY_PARTS.items()
    }
    for term in ("rotor_inertia", "coulomb", "viscous", "stiffness", "damping"):
        label = {"coulomb": "Coulomb friction", "viscous": "viscous friction"}.get(term, term)
        found[f"The {label.replace('_', ' ')} of"] = vague[fit.space.places[term]][: len(names)]
    lines = [f"{what} {', '.join(names[which])}." for what, which in found.items() if which.any()]
    if fit.parameters.drive != "effort":
        lines.append(
            "The scale of all torques. Without a torque signal, a robot twice as heavy with twice "
            "the gains moves alike, so the description's masses set it."
        )
    return lines


def _unidentified_of_legs(result: Identification) -> list[str]:
    found, names = result.full.parameters, np.array(result.robot.joints)
    vague = (result.deviations.rotor_inertia > _LEARNED * found.rotor_inertia)[: len(names)]
    lines = {
        "The legs' masses, which are taken to be within a few per cent of the description's. They "
        "set the scale of the motors' gain and of all torques.": True,
        "The trunk's mass and centre, which show only on the floor.": (
            not result.robot.has_free_base
        ),
        f"The rotor inertia of {', '.join(names[vague])}.": vague.any(),
    }
    return [line for line, applies in lines.items() if applies]


def excitation_warnings(result: Identification) -> list[str]:
    """One sentence for each way in which the motion was too poor, with what to do about it."""
    windows, names = result.windows, np.array(result.robot.joints)
    direction = np.sign(windows.velocity) * (np.abs(windows.velocity) > windows.rest_speed[:, None])
    shares = np.array([np.mean(direction == sign, axis=(0, 1)) for sign in (1, -1)])
    still = shares.max(axis=0) < _LEAST_MOTION
    inertia, deviation = joint_inertias(result, to_servo=True)
    faults: dict[str, Mask] = {
        "{} hardly moved, so its friction is unknown. Move every joint.": still,
        "{} moved one way only, so its friction looks like a steady load. Move it both ways.": (
            ~still & (shares.min(axis=0) < _LEAST_MOTION)
        ),
        "the command of {} mostly follows its direction of motion, as dry friction does, so the "
        "two cannot be told apart. Add commands that do not depend on the motion.": (
            ~still & _looks_like_friction(result)
        ),
        "the inertia of {} is uncertain by more than half. Accelerate it harder.": (
            ~still & (Z95 * deviation > _VAGUE * inertia)
        ),
        "the friction of {} is uncertain by much of the motor's torque. Drive it at more "
        "speeds and amplitudes.": ~still & _has_vague_friction(result),
    }
    return [
        "Poor excitation: " + text.format(", ".join(names[which]))
        for text, which in faults.items()
        if which.any()
    ]


def _looks_like_friction(result: Identification) -> Mask:
    """Whether the motor's torque follows the direction of motion, though the links take much."""
    fit, parts = result.full, result.torque.parts
    given = np.concatenate([part.asked(fit.parameters.batch())[..., 0] for part in parts])
    load = np.concatenate([part.load(fit.space.start.batch())[..., 0] for part in parts])
    sliding = np.concatenate([part.sliding(fit.parameters.axes) for part in parts])
    velocity = np.concatenate([part.velocity[..., 0] for part in parts])
    along, count = given * np.sign(velocity) * sliding, sliding.sum(axis=0) + 1
    follows = along.sum(axis=0) > _LIKE_FRICTION * np.sqrt(count * np.sum(along**2, axis=0))
    level = np.quantile(along, 0.9, axis=0)
    switches = np.sum(np.abs(along - level) < 0.005 * level, axis=0) > _SWITCHING * count
    return np.asarray((follows | switches) & (load.std(axis=0) > given.std(axis=0)))


def _has_vague_friction(result: Identification) -> Mask:
    fit, parts = result.full, result.torque.parts
    given = np.concatenate([part.given(fit.parameters.batch())[..., 0] for part in parts])
    deviation = np.sqrt(np.diag(fit.covariance())[fit.space.places["coulomb"]])
    usual = np.sqrt(np.mean(given**2, axis=0))
    return np.asarray((Z95 * deviation[: len(usual)] > _VAGUE_FRICTION * usual) & (usual > 0))

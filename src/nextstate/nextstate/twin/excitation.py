"""What a log's motion could not reveal."""

import numpy as np

from nextstate.arrays import Array, Mask
from nextstate.twin.identification import Identification
from nextstate.twin.rigid_body import RigidBody

Z95 = 1.96
_LEARNED = 0.5  # of the deviation before any data; what stays above this is not identified
_BODY_PARTS = {"mass": slice(0, 1), "centre of mass": slice(1, 4), "shape": slice(4, 10)}
_LEAST_MOTION = 0.03  # of the time, in each direction
_LIKE_FRICTION = 0.75  # correlation of the command with the direction of motion
_VAGUE_INERTIA = 0.5  # of a joint's inertia, the widest interval that passes


def joint_inertias(result: Identification) -> tuple[Array, Array]:
    """Each joint's inertia in the mean pose, rotor and outer links included, and its deviation."""
    fit, count = result.full, len(result.robot.joints)
    pose = np.tile(result.windows.position.mean(axis=(0, 1)), (count, 1))
    rigid, rest = RigidBody(result.robot), np.zeros((count, count))
    regressor = rigid.regressor(pose, rest, np.eye(count)) - rigid.regressor(pose, rest, rest)
    rows = np.zeros((count, len(fit.free)))
    rows[:, fit.space.places["bodies"]] = np.einsum("jjp->jp", regressor)
    rows[:, fit.space.places["rotor_inertia"]] = fit.parameters.axes.T**2
    return rows @ fit.values, np.sqrt(np.einsum("jp,pq,jq->j", rows, fit.covariance(), rows))


def unidentified(result: Identification) -> list[str]:
    """Sentences on the values that come more from the description than from the logs."""
    fit, names = result.full, np.array(result.robot.joints)
    left = np.ones(len(fit.free))
    left[fit.free] = np.linalg.norm(fit.spread(), axis=1)
    vague = fit.free & (left > _LEARNED)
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


def excitation_warnings(result: Identification) -> list[str]:
    """One sentence for each way in which the motion was too poor, with what to do about it."""
    windows, names = result.windows, np.array(result.robot.joints)
    direction = np.sign(windows.velocity) * (np.abs(windows.velocity) > windows.rest_speed[:, None])
    shares = np.array([np.mean(direction == sign, axis=(0, 1)) for sign in (1, -1)])
    still = shares.max(axis=0) < _LEAST_MOTION
    inertia, deviation = joint_inertias(result)
    faults: dict[str, Mask] = {
        "{} hardly moved, so its friction is unknown. Move every joint.": still,
        "{} moved one way only, so friction cannot be told from a steady load. Move it both ways.": (
            ~still & (shares.min(axis=0) < _LEAST_MOTION)
        ),
        "the command of {} mostly follows its direction of motion, as dry friction does, so the "
        "two cannot be told apart. Add commands that do not depend on the motion.": (
            ~still & _looks_like_friction(result)
        ),
        "the inertia of {} is uncertain by more than half. Accelerate it harder.": (
            ~still & (Z95 * deviation > _VAGUE_INERTIA * inertia)
        ),
    }
    return [
        "Poor excitation: " + text.format(", ".join(names[which]))
        for text, which in faults.items()
        if which.any()
    ]


def _looks_like_friction(result: Identification) -> Mask:
    """Whether little is left of the motors' torque once the direction of motion is taken out."""
    torque, batch = result.evidence.torque, result.full.parameters.batch()
    given = torque.averaged(lambda part: part.given(batch))[..., 0]
    direction = torque.averaged(lambda part: np.sign(part.velocity))[..., 0]
    product = np.sum(given * direction, axis=0)
    norms = np.linalg.norm(given, axis=0) * np.linalg.norm(direction, axis=0)
    return np.asarray(product > _LIKE_FRICTION * norms)

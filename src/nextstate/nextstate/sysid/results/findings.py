"""What an identification found, as plain data for JSON, the terminal and the report."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nextstate.core.arrays import column_rms
from nextstate.sysid.offline import inertias
from nextstate.sysid.offline.floor_errors import FloorErrors
from nextstate.sysid.offline.identification import Identification
from nextstate.sysid.offline.parameters import TERMS, Parameters
from nextstate.sysid.offline.runs import name_input
from nextstate.sysid.offline.selection import possible_terms
from nextstate.sysid.offline.support import is_legged, support_of
from nextstate.sysid.offline.weighing import PayloadEstimate
from nextstate.sysid.results.identifiability import (
    Z95,
    excitation_warnings,
    joint_inertias,
    unidentified,
)

FORMAT_VERSION = 1
_VAGUE_WEIGHT = 0.1  # of a payload, the widest interval that passes without a warning
_LARGE_ERROR = 0.3  # of how far a joint moves within a window


def summarise(
    result: Identification, payload: PayloadEstimate | None = None, notes: Sequence[str] = ()
) -> dict[str, Any]:
    """The content of ``summary.json``. Every interval is at 95 %. ``notes`` are the readers'."""
    robot, fit, held_out = result.robot, result.full, result.held_out
    errors = {
        name: column_rms(position[:, -1] - held_out.position[:, -1]).tolist()
        for name, position in result.predictions.items()
    }
    given = not fit.free[fit.space.mask("stiffness", "damping")].any()
    poor = excitation_warnings(result)
    is_balance = isinstance(result.torque, FloorErrors)
    possible = ["offset", "lag"] if is_balance else possible_terms(fit.space, result.measured)
    summary: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "robot": robot.spec.name,
        "joints": list(robot.joints),
        "logs": [log.source for log in result.logs],
        "seconds": result.seconds,
        "input": name_input(result.logs, robot),
        "support": support_of(robot),
        "held_out": {"horizon_s": held_out.steps * held_out.step, "position_rms": errors},
        "parameters": fitted_terms(result),
        "given_servo": _servo(fit.parameters) if given else None,
        "bodies": _bodies(result),
        "trunk": _trunk(result),
        "urdf_servo": None if robot.spec.floating_base else _servo(result.urdf),
        "left_out": [term for term in possible if not fit.free[fit.space.mask(term)].any()],
        "unidentified": unidentified(result),
        "poorly_excited": bool(poor),
        "notes": list(notes),
        "warnings": poor + _fit_warnings(result, errors),
    }
    if payload is None:
        return summary
    margin = Z95 * payload.deviation
    if margin > _VAGUE_WEIGHT * abs(payload.mass):
        summary["warnings"].append(
            f"The payload is known only to {margin:.2g} kg. Move the joints that carry it through "
            "more poses, in both logs."
        )
    return {
        **summary,
        "payload_kg": payload.mass,
        "payload": {
            "link": payload.link,
            "interval_kg": [payload.mass - margin, payload.mass + margin],
            "centre_m": payload.centre.tolist(),
        },
    }


def _servo(parameters: Parameters) -> dict[str, list[float]] | None:
    """A URDF has no place for the gains."""
    if parameters.drive == "effort":
        return None
    return {"stiffness": parameters.stiffness.tolist(), "damping": parameters.damping.tolist()}


def fitted_terms(result: Identification) -> list[dict[str, Any]]:
    """One entry for each fitted number, but for the bodies' and the trunk's."""
    fit, joints = result.full, np.array(result.robot.joints)
    values, deviations = fit.values, result.deviations.vector()
    owners = {
        "delay": ["all"],
        "imu_delay": ["IMU"],
        "log_stiffness": [f"log {n + 1}" for n in range(len(result.logs))],
    }
    axes = [" + ".join(joints[axis != 0]) for axis in fit.parameters.axes]
    entries = []
    for term in TERMS[2:]:
        place = fit.space.places[term]
        for index, owner in zip(
            range(place.start, place.stop), owners.get(term, axes), strict=False
        ):
            if fit.free[index]:
                interval = fit.space.interval(index, values[index], Z95 * deviations[index])
                entries.append(
                    {"term": term, "of": owner, "value": values[index], "interval": interval}
                )
    return entries


def _trunk(result: Identification) -> dict[str, Any] | None:
    if not result.robot.has_free_base:
        return None
    found = inertias.to_inertial(result.full.parameters.trunk)
    margin = Z95 * result.deviations.trunk[0]
    return {
        "described_mass": result.full.space.start.trunk[0],
        "mass": found.mass,
        "mass_interval": [max(found.mass - margin, 0.0), found.mass + margin],
        "centre": found.centre.tolist(),
    }


def _bodies(result: Identification) -> list[dict[str, Any]]:
    fit, described = result.full, result.robot.dynamics.body_parameters
    margins = Z95 * np.sqrt(np.diag(fit.covariance()))[fit.space.places["bodies"]][::10]
    inertia, deviation = joint_inertias(result)
    entries = []
    for index, body in enumerate(fit.parameters.bodies):
        found, ratio = inertias.to_inertial(body), np.exp(margins[index] / body[0])
        margin = Z95 * deviation[index]
        entries.append(
            {
                "joint": result.robot.joints[index],
                "described_mass": described[index, 0],
                "mass": found.mass,
                "mass_interval": [found.mass / ratio, found.mass * ratio],
                "centre": found.centre.tolist(),
                "principal_moments": np.linalg.eigvalsh(found.inertia).tolist(),
                "joint_inertia": inertia[index],
                "joint_inertia_interval": [
                    max(inertia[index] - margin, 0),
                    inertia[index] + margin,
                ],
            }
        )
    return entries


def _fit_warnings(result: Identification, errors: dict[str, list[float]]) -> list[str]:
    robot = result.robot
    names, warnings = np.array(robot.joints), []
    travel = column_rms(
        result.windows.position[:, result.held_out.steps] - result.windows.position[:, 0]
    )
    moves = travel > 0.02 * travel.max()
    if (missed := moves & (np.array(errors["full"]) > _LARGE_ERROR * travel)).any():
        warnings.append(
            f"Even the full model misses much held-out motion of {', '.join(names[missed])}. "
            "Look for pushes, contacts, a wrong unit or sign, or wrong kinematics."
        )
    if np.linalg.norm(errors.get("urdf", 0.0)) > 1.1 * np.linalg.norm(errors["description"]) + 1e-4:
        warnings.append(
            "On held-out data, the identified URDF alone predicts worse than the robot file that "
            "was given."
        )
    if is_legged(robot) and result.full.space.motor_terms != ("gain",):
        warnings.append(
            "The robot file's stiffness and damping are those that init guessed, so they were "
            "fitted. Write the drives' own settings there, and the rest comes out truer."
        )
    elif is_legged(robot) and result.full.free[result.full.space.mask("damping")].any():
        warnings.append(
            "The joints are clearly less damped than the robot file's damping would make them, so "
            "that was fitted. Check it against the drives' settings."
        )
    position = result.windows.position
    outside = (position.min((0, 1)) < robot.lower - 0.02) | (
        position.max((0, 1)) > robot.upper + 0.02
    )
    if outside.any() and not robot.has_free_base:
        warnings.append(
            f"The log goes past the limits of {', '.join(names[outside])}. The fit ignores limits, "
            "but the files that were written keep them."
        )
    return warnings

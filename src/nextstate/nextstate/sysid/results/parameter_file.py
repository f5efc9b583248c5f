"""``parameters.json``, which holds the full identified model."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np

from nextstate.core import schema
from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.files import write_atomically
from nextstate.robot.robot import Robot
from nextstate.robot.spec.robot import CommandKind
from nextstate.sysid.offline.inertias import is_physical
from nextstate.sysid.offline.parameters import TERMS, Parameters
from nextstate.sysid.offline.rigid_body import RigidBody
from nextstate.sysid.offline.support import freed

FILE_NAME = "parameters.json"
MUJOCO_FILE_NAME = "parameters_mujoco.json"  # with friction fitted without what MuJoCo lacks
FORMAT_VERSION = 2
_SIGNED = ("bodies", "trunk", "offset", "delay")
_SAME_PLACE = 1e-3  # m or rad; descriptions round their numbers


class _File(schema.Schema):
    format_version: Annotated[int, schema.up_to_version(FORMAT_VERSION)] = FORMAT_VERSION
    joints: list[str]
    kinematics: list[list[float]] | None = None  # as ``RigidBody.kinematics`` gives them
    logs: list[str] = []  # the fingerprints of those that were fitted
    drive: CommandKind
    couplings: list[list[float]] = []
    terms: dict[str, list[float]]
    deviations: dict[str, list[float]] = {}  # standard ones; zero for what was not fitted


def save_parameters(
    parameters: Parameters,
    robot: Robot,
    path: Path,
    logs: Sequence[str] = (),
    deviations: Parameters | None = None,
) -> None:
    """Write the file. ``logs`` are fingerprints."""
    content = _File(
        joints=list(robot.joints),
        kinematics=RigidBody(robot).kinematics().tolist(),
        logs=list(logs),
        drive=parameters.drive,
        couplings=parameters.axes[len(robot.joints) :].tolist(),
        terms=_lists(parameters),
        deviations=_lists(deviations) if deviations else {},
    )
    write_atomically(path, json.dumps(content.model_dump(), indent=1) + "\n")


def load_parameters(path: Path, robot: Robot) -> Parameters:
    """Read the file, or the one in a folder that ``identify`` wrote."""
    path, content = _read(path)
    count = len(robot.joints)
    if tuple(content.joints) != robot.joints:
        raise InputError(
            f"{path}: joints: made for {', '.join(content.joints)}, "
            f"but the robot has {', '.join(robot.joints)}"
        )
    if content.kinematics is not None:
        _check_kinematics(content.kinematics, robot, path)
    if any(len(row) != count for row in content.couplings):
        raise InputError(f"{path}: couplings: each row needs {count} numbers")
    if unknown := sorted(set(content.terms) - set(_stored_terms())):
        raise InputError(
            f"{path}: terms: no '{unknown[0]}'. Accepted: {', '.join(_stored_terms())}"
        )
    described = Parameters.described(robot, content.drive)
    if "trunk" in content.terms:  # a walk shows it even if the robot file has no policy
        described = replace(described, trunk=Parameters.described(freed(robot)).trunk)
    template = described.coupled(np.reshape(content.couplings, (-1, count)))
    values, places = template.vector(), template.slices()
    for term, given in content.terms.items():
        if len(given) != len(values[places[term]]):
            raise InputError(f"{path}: terms.{term}: needs {len(values[places[term]])} numbers")
        if term not in _SIGNED and min(given) < 0:
            raise InputError(f"{path}: terms.{term}: got {min(given)}. Accepted: zero or more")
        values[places[term]] = given
    parameters = template.with_vector(values)
    for joint, body in zip(robot.joints, parameters.bodies, strict=True):
        if not is_physical(body):
            raise InputError(f"{path}: terms.bodies: no real body has the inertia of '{joint}'")
    if len(parameters.trunk) and not is_physical(parameters.trunk):
        raise InputError(f"{path}: terms.trunk: no real body has this inertia")
    return parameters


def load_deviations(path: Path, robot: Robot) -> dict[str, Array]:
    """A standard deviation for each number of ``load_parameters``; zero if it was not fitted."""
    parameters, (path, content) = load_parameters(path, robot), _read(path)
    found = {term: 0.0 * getattr(parameters, term) for term in _stored_terms()}
    for term, given in content.deviations.items():
        if term not in found:
            raise InputError(f"{path}: deviations: no '{term}'. Accepted: {', '.join(found)}")
        if len(given) != found[term].size or min(given, default=0.0) < 0:
            raise InputError(f"{path}: deviations.{term}: needs {found[term].size} of zero or more")
        found[term] = np.reshape(given, found[term].shape)
    return found


def fitted_logs(path: Path) -> list[str]:
    """The fingerprints of the logs that the parameters were fitted to."""
    return _read(path)[1].logs


def _read(path: Path) -> tuple[Path, _File]:
    path = path / FILE_NAME if path.is_dir() else path
    return path, schema.validate(_File, schema.read_json(path), path)


def _check_kinematics(stored: list[list[float]], robot: Robot, path: Path) -> None:
    """Inertias and limits may differ, as they do in the robot file that ``identify`` wrote."""
    own = RigidBody(robot).kinematics()
    if [len(row) for row in stored] != [len(row) for row in own]:
        raise InputError(f"{path}: kinematics: needs {len(own)} rows of {own.shape[1]} numbers")
    moved = np.array(robot.joints)[np.abs(own - stored).max(axis=1) > _SAME_PLACE]
    if len(moved):
        raise InputError(
            f"{path}: kinematics: made for a robot with another place or axis of "
            f"{', '.join(moved)} than {robot.path} has. Accepted: the robot file that identify "
            "was given, or the one that it wrote"
        )


def _lists(parameters: Parameters) -> dict[str, list[float]]:
    lists = {term: getattr(parameters, term).ravel().tolist() for term in _stored_terms()}
    return {term: values for term, values in lists.items() if values}


def _stored_terms() -> list[str]:
    """What is said of the fitted logs themselves means nothing for other logs."""
    return [term for term in TERMS if term not in ("log_stiffness", "imu_delay")]

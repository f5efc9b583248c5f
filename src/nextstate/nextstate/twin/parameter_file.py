"""``parameters.json``, which holds the full identified model."""

import json
from pathlib import Path

import numpy as np
from pydantic import field_validator

from nextstate import schema
from nextstate.errors import InputError
from nextstate.files import write_atomically
from nextstate.robot.robot import Robot
from nextstate.robot.spec import CommandKind
from nextstate.twin.inertias import is_physical
from nextstate.twin.parameters import TERMS, Parameters

FILE_NAME = "parameters.json"
FORMAT_VERSION = 1
_SIGNED = ("bodies", "offset", "delay")


class _File(schema.Schema):
    format_version: int = FORMAT_VERSION
    joints: list[str]
    drive: CommandKind
    couplings: list[list[float]] = []
    terms: dict[str, list[float]]

    @field_validator("format_version")
    @classmethod
    def _check_version(cls, found: int) -> int:
        return schema.check_format_version(found, FORMAT_VERSION)


def save_parameters(parameters: Parameters, robot: Robot, path: Path) -> None:
    """Write the file."""
    content = _File(
        joints=list(robot.joints),
        drive=parameters.drive,
        couplings=parameters.axes[len(robot.joints) :].tolist(),
        terms={term: getattr(parameters, term).ravel().tolist() for term in _stored_terms()},
    )
    write_atomically(path, json.dumps(content.model_dump(), indent=1) + "\n")


def load_parameters(path: Path, robot: Robot) -> Parameters:
    """Read the file, or the one in a folder that ``identify`` wrote."""
    path = path / FILE_NAME if path.is_dir() else path
    content = schema.validate(_File, schema.read_json(path), path)
    count = len(robot.joints)
    if tuple(content.joints) != robot.joints:
        raise InputError(
            f"{path}: joints: made for {', '.join(content.joints)}, "
            f"but the robot has {', '.join(robot.joints)}"
        )
    if any(len(row) != count for row in content.couplings):
        raise InputError(f"{path}: couplings: each row needs {count} numbers")
    if unknown := sorted(set(content.terms) - set(_stored_terms())):
        raise InputError(f"{path}: terms: no '{unknown[0]}'. Accepted: {', '.join(TERMS[:-1])}")
    described = Parameters.described(robot, content.drive)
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
    return parameters


def _stored_terms() -> list[str]:
    """The differences between the fitted logs mean nothing for other logs."""
    return [term for term in TERMS if term != "log_stiffness"]

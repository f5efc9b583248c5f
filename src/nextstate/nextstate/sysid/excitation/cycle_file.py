"""The trajectory file that ``excite`` writes and ``collect`` runs."""

from pathlib import Path
from typing import Annotated

import yaml
from pydantic import Field

from nextstate.core import schema
from nextstate.core.errors import InputError
from nextstate.core.files import read_text, write_atomically
from nextstate.core.ticks import Cycle
from nextstate.policy.tracking.workspace import workspace_of
from nextstate.robot.robot import Robot
from nextstate.sysid.excitation.checking import check_cycle

FORMAT_VERSION = 1
_LARGEST = 1 << 20  # bytes
_Value = Annotated[float, Field(ge=-1e3, le=1e3)]  # rad or m


class _Joint(schema.Schema):
    name: str
    center: _Value
    sine: list[_Value] = Field(min_length=1, max_length=30)
    cosine: list[_Value]


class _File(schema.Schema):
    format_version: Annotated[int, schema.up_to_version(FORMAT_VERSION)] = FORMAT_VERSION
    robot: str
    period: float = Field(ge=1.0, le=60.0)
    joints: list[_Joint] = Field(min_length=1)


def save_cycle(cycle: Cycle, robot: Robot, path: Path) -> None:
    """Write it as JSON if the name ends so, and otherwise as YAML."""
    joints = [
        _Joint(
            name=name,
            center=cycle.center[j],
            sine=[row[j] for row in cycle.sine],
            cosine=[row[j] for row in cycle.cosine],
        )
        for j, name in enumerate(robot.joints)
    ]
    content = _File(robot=robot.spec.name, period=cycle.period, joints=joints)
    text = yaml.safe_dump(content.model_dump(), default_flow_style=None, sort_keys=False)
    write_atomically(path, content.model_dump_json(indent=1) if path.suffix == ".json" else text)


def is_cycle_file(path: Path) -> bool:
    """Whether a trajectory is meant as one of these, and not as a table or a bag."""
    if path.suffix.lower() == ".json" and path.is_file() and path.stat().st_size < _LARGEST:
        return '"cosine"' in read_text(path)
    return path.suffix.lower() in (".yaml", ".yml") and path.name != "metadata.yaml"


def load_cycle(path: Path, robot: Robot) -> Cycle:
    """Read it, and check it anew against this robot file: either may have been edited."""
    content = schema.load(_File, path)
    if content.robot != robot.spec.name:
        raise InputError(
            f"{path}: robot: made for '{content.robot}', not '{robot.spec.name}'. "
            "Run nextstate excite for this robot"
        )
    names = [joint.name for joint in content.joints]
    if sorted(names) != sorted(robot.joints):
        raise InputError(
            f"{path}: joints: got {', '.join(names)}. Accepted: {', '.join(robot.joints)}"
        )
    count = len(content.joints[0].sine)
    for index, joint in enumerate(content.joints):
        if not len(joint.sine) == len(joint.cosine) == count:
            raise InputError(f"{path}: joints[{index}]: sine and cosine need {count} numbers each")
    joints = [content.joints[names.index(name)] for name in robot.joints]
    cycle = Cycle(
        content.period,
        tuple(joint.center for joint in joints),
        tuple(zip(*(joint.sine for joint in joints), strict=True)),
        tuple(zip(*(joint.cosine for joint in joints), strict=True)),
    )
    if problem := check_cycle(robot, cycle, workspace_of(robot).checker).problem:
        raise InputError(f"{path}: {problem}. Run nextstate excite for this robot file")
    return cycle

"""The simulator that a policy was trained in, as its ONNX file names it."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from nextstate.core import schema
from nextstate.core.errors import InputError
from nextstate.policy.learned.onnx_policy import OnnxPolicy
from nextstate.robot.description.description import Description
from nextstate.robot.robot import Robot
from nextstate.sim.engine import BodyChanges, Load, MassChange

KEY = "nextstate_source"  # in the file's metadata
FORMAT_VERSION = 1
JOINT_FIELDS = {"rotor_inertia", "stiffness", "damping"}  # of the robot file, which a fit changes
_BY_JOINT = ("dry_friction", "viscous_friction", "rotor_inertia")


class StoredBody(schema.Schema):
    """``BodyChanges``, without the ground's shape and the scene."""

    loads: tuple[Load, ...] = ()
    masses: tuple[MassChange, ...] = ()
    gravity: tuple[float, float, float] = BodyChanges.gravity
    dry_friction: list[float] | None = None
    viscous_friction: list[float] | None = None
    rotor_inertia: list[NonNegativeFloat] | None = None
    ground_friction: PositiveFloat = 1.0
    ground_softness: PositiveFloat = 1.0
    ground_hardness: PositiveFloat = 1.0
    stop_hardness: PositiveFloat = 1.0

    @classmethod
    def of(cls, changes: BodyChanges) -> "StoredBody":
        """For writing."""
        fields = {name: getattr(changes, name) for name in cls.model_fields}
        for name in _BY_JOINT:
            fields[name] = fields[name].tolist() if np.any(fields[name]) else None
        return cls(**fields)


class StoredDescription(schema.Schema):
    """A fixed base's own bodies and joints, in a form that needs no other file."""

    urdf: str
    joints: list[dict[str, NonNegativeFloat | None]]

    @classmethod
    def of(cls, robot: Robot) -> "StoredDescription":
        """With its tool, and level however it is mounted."""
        joints = [joint.model_dump(include=JOINT_FIELDS) for joint in robot.spec.joints]
        return cls(urdf=robot.description.simulation_urdf(robot.joints), joints=joints)


class SourceSpec(schema.Schema):
    """How that simulator differs from the robot file. Lists are in the order of ``joints``."""

    format_version: Annotated[int, schema.up_to_version(FORMAT_VERSION)] = FORMAT_VERSION
    joints: list[str]
    # ``fitted`` to the robot's logs, or as a ``recipe`` chose it. With ``robot`` the policy has
    # learned on the robot itself, or in networks that stand for it, and no engine steps those.
    origin: Literal["recipe", "fitted", "robot"] = "recipe"
    description: StoredDescription | None = None
    body: StoredBody = StoredBody()
    gain: list[PositiveFloat] | None = None  # of the motors
    offset: list[float] | None = None  # N m
    delay: NonNegativeFloat = 0.0  # s, with the lag

    def changes(self, robot: Robot) -> BodyChanges:
        """For an engine of the robot."""
        fields: dict[str, Any] = dict(self.body)
        return BodyChanges(
            **fields | {name: self.ordered(fields[name], robot) for name in _BY_JOINT}
        )

    def ordered(self, values: list[Any] | None, robot: Robot) -> Any:
        """One of its lists as an array in the robot file's order."""
        return None if values is None else np.array(values)[[*map(self.joints.index, robot.joints)]]

    def robot(self, given: Robot) -> Robot:
        """What its engine simulates: the given robot, unless it has another description."""
        stored = self.description
        if stored is None or stored == StoredDescription.of(given):
            return given.without_objects()
        pairs = zip(given.spec.joints, self.ordered(stored.joints, given), strict=True)
        changes = {
            "joints": [joint.model_copy(update=fitted) for joint, fitted in pairs],
            "mounting": type(given.spec.mounting)(),
            "scene": None,
        }
        description = Description(given.description.path, stored.urdf, tuple(self.joints))
        return Robot(given.spec.model_copy(update=changes), description, given.path)


def own_source(robot: Robot) -> SourceSpec | None:
    """That of the robot file's policy, for a node that does not run it."""
    policy = robot.spec.policy
    path = robot.path.parent / (policy.file or "")
    if policy.kind != "onnx" or not path.is_file():
        return None
    return read_source(OnnxPolicy(path).metadata, robot, path)


def read_source(metadata: dict[str, str], robot: Robot, path: Path) -> SourceSpec | None:
    """None for a policy that names none. The robot file's simulator is then its source."""
    if KEY not in metadata:
        return None
    where = f"{path}: {KEY}"
    try:
        spec = schema.validate(SourceSpec, json.loads(metadata[KEY]), where)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{where}: not valid JSON: {error}") from error
    if sorted(spec.joints) != sorted(robot.joints):
        raise InputError(
            f"{where}: the policy was trained for the joints {', '.join(spec.joints)}, and "
            f"{robot.path} has {', '.join(robot.joints)}"
        )
    lists = [spec.gain, spec.offset, spec.description.joints if spec.description else None]
    lists += [getattr(spec.body, name) for name in _BY_JOINT]
    if any(each is not None and len(each) != len(spec.joints) for each in lists):
        raise InputError(f"{where}: a list has the wrong length. Accepted: a value for each joint")
    return spec

"""The fields of Unitree's ``deploy.yaml``. Its Python tags are read as plain data, never run."""

import ast
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BeforeValidator, ConfigDict, Field, NonNegativeInt, model_validator

from nextstate.core import schema
from nextstate.core.schema import Schema
from nextstate.robot.spec.policy import Range

Finite = Annotated[float, Field(allow_inf_nan=False)]
Gain = Annotated[Finite, Field(ge=0.0)]
Ends = tuple[float, float]  # may be infinite


class _TagLoader(schema.UniqueKeyLoader):
    """An object becomes its arguments or its attributes."""

    def construct_tagged(self, tag: str, node: yaml.Node) -> Any:
        if isinstance(node, yaml.MappingNode):
            return self.construct_mapping(node, deep=True)
        if not isinstance(node, yaml.SequenceNode):
            return node.value or None
        items = self.construct_sequence(node, deep=True)
        if tag.endswith(".slice"):
            return slice(*items) if 0 < len(items) <= 3 else None
        if tag.endswith(".OrderedDict") and items:
            return dict(items[0])
        return items


_TagLoader.add_multi_constructor(None, _TagLoader.construct_tagged)


def plain_indices(value: Any) -> Any:
    """Joint indices as a list or a slice. Isaac Lab may also write a slice as text."""
    if isinstance(value, str) and value.startswith("slice("):
        try:
            return slice(*ast.literal_eval(f"[{value[6:-1]}]"))
        except (SyntaxError, TypeError, ValueError):
            return value
    return value


class _Foreign(Schema):
    """Exporters add fields as they like, and write null for a default."""

    model_config = ConfigDict(extra="ignore", allow_inf_nan=True)

    @model_validator(mode="before")
    @classmethod
    def _check_fields(cls, data: Any) -> Any:
        if isinstance(data, dict):
            return {key: value for key, value in data.items() if value is not None}
        return {} if data is None else data


class Selection(_Foreign):
    """Some of the policy's joints, by index or else by regular expressions."""

    joint_ids: Annotated[Any, BeforeValidator(plain_indices)] = None
    joint_names: str | list[str] = ".*"
    preserve_order: bool = False


class Action(Selection):
    """A dict gives values by regular expression."""

    scale: Finite | list[Finite] | dict[str, Finite] = 1.0
    offset: Finite | list[Finite] | dict[str, Finite] | None = None
    clip: Ends | list[Ends] | dict[str, Ends] | None = None


class Observation(_Foreign):
    """One term."""

    params: dict[str, Any] = {}
    scale: Finite | list[Finite] = 1.0
    clip: Ends | None = None
    history_length: NonNegativeInt = 1


class CommandRanges(_Foreign):
    """Of a velocity command."""

    lin_vel_x: Range | None = None
    lin_vel_y: Range | None = None
    ang_vel_z: Range | None = None


class DeployCommand(_Foreign):
    """One command."""

    ranges: CommandRanges = CommandRanges()


class Deploy(_Foreign):
    """``stiffness`` and ``damping`` are in the robot's order, and the rest in the policy's."""

    joint_ids_map: list[NonNegativeInt] | None = None  # the robot's index of each policy joint
    step_dt: Finite = Field(ge=2e-4)  # s
    stiffness: list[Gain]
    damping: list[Gain]
    default_joint_pos: list[Finite] = Field(min_length=1)
    commands: dict[str, DeployCommand] = {}
    actions: dict[str, Action] = Field(min_length=1)
    observations: dict[str, Any] = Field(min_length=1)  # terms and switches, or groups of them


def load_deploy(path: Path) -> Deploy:
    """Read and check the file."""
    return schema.validate(Deploy, schema.read_yaml(path, _TagLoader), path)


def deploy_beside(onnx: Path) -> Path | None:
    """The exporters write ``params/deploy.yaml`` beside ``exported/policy.onnx``."""
    folder = onnx.absolute().parent
    places = [folder / "deploy.yaml", folder / "params/deploy.yaml"]
    places += [folder.parent / "params/deploy.yaml"] if folder.name == "exported" else []
    return next((place for place in places if place.is_file()), None)

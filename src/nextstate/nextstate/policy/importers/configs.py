"""Finding the files that describe an export. Their Python tags are read as data, and never run."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import ConfigDict, Field, model_validator

from nextstate.core import schema
from nextstate.core.errors import InputError
from nextstate.core.schema import Schema
from nextstate.policy.importers.facts import Facts
from nextstate.policy.importers.reading import TermNames
from nextstate.policy.learned.onnx_policy import OnnxPolicy
from nextstate.robot.description.description import Description

Finite = Annotated[float, Field(allow_inf_nan=False)]
Gain = Annotated[Finite, Field(ge=0.0)]
Period = Annotated[Finite, Field(ge=2e-4)]  # s

LEAPP, DEPLOY, DESCRIPTORS, ENV = "LEAPP", "deploy.yaml", "IO descriptors", "env.yaml"
RL_SAR, LIMX, UNITREE_GYM = "rl_sar", "LimX", "unitree_rl_gym"
# Those that say the most come first.
_SIGNS: dict[str, Callable[[dict[Any, Any]], object]] = {
    LEAPP: lambda data: {"models", "pipeline"} <= set(data),
    DEPLOY: lambda data: {"joint_ids_map", "step_dt"} & set(data),
    DESCRIPTORS: lambda data: isinstance(data.get("actions"), list),
    RL_SAR: lambda data: any(isinstance(part, dict) and "rl_kp" in part for part in data.values()),
    LIMX: lambda data: "PointfootCfg" in data,
    UNITREE_GYM: lambda data: {"kps", "default_angles"} <= set(data),
    ENV: lambda data: {"decimation", "sim"} <= set(data),
}


class Foreign(Schema):
    """Exporters add fields as they like, and write null for a default."""

    model_config = ConfigDict(extra="ignore", allow_inf_nan=True)

    @model_validator(mode="before")
    @classmethod
    def _check_fields(cls, data: Any) -> Any:
        if isinstance(data, dict):
            return {key: value for key, value in data.items() if value is not None}
        return {} if data is None else data


@dataclass(frozen=True)
class Config:
    """A file of a known format."""

    path: Path
    format: str
    data: dict[Any, Any]


@dataclass(frozen=True)
class Context:
    """What a reader knows besides its file."""

    policy: Path  # as the user named it
    description: Description
    facts: Facts
    names: TermNames
    network: OnnxPolicy  # the copy
    encoder_size: int = 0  # how many of its inputs are an encoder's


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


def read_foreign(path: Path) -> dict[Any, Any]:
    """A YAML file's fields, of which it may have none."""
    data = schema.read_yaml(path, _TagLoader)
    return data if isinstance(data, dict) else {}


def find_configs(policy: Path, given: Sequence[Path]) -> tuple[list[Config], list[str]]:
    """Those given, or else those beside the policy; and a warning for each that is unreadable.

    An ``env.yaml`` beside it is always taken, as it may have what the others lack.
    """
    configs, warnings = [_required(path) for path in given], []
    for path in _places(policy.absolute()):
        is_wanted = not given or path.name.endswith(ENV)
        if not is_wanted or not path.is_file():
            continue
        try:
            config = _required(path) if path.name == DEPLOY else _recognised(path)
        except InputError as error:
            if path.name == DEPLOY:
                raise
            warnings.append(f"A file beside the policy was left out. {error}")
            continue
        if config and (not given or config.format == ENV):
            configs.append(config)
    return sorted(configs, key=lambda config: list(_SIGNS).index(config.format)), warnings


def _recognised(path: Path) -> Config | None:
    data = read_foreign(path)
    return next((Config(path, name, data) for name, sign in _SIGNS.items() if sign(data)), None)


def _required(path: Path) -> Config:
    if not path.is_file():
        raise InputError(f"{path}: is not a file")
    if config := _recognised(path):
        return config
    raise InputError(
        f"{path}: describes no policy. Accepted: Unitree's deploy.yaml, an env.yaml, Isaac Lab's "
        "IO descriptors, a LEAPP bundle's YAML, rl_sar's config.yaml, LimX's params.yaml, or a "
        "deployment config of unitree_rl_gym"
    )


def _places(policy: Path) -> Iterator[Path]:
    """Where each exporter leaves its files."""
    folder = policy.parent
    run = folder.parent if folder.name == "exported" else folder
    places = [policy.with_suffix(".yaml"), folder / "config.yaml"]
    for name in (DEPLOY, ENV, "IO_descriptors.yaml"):
        places += [folder / name, folder / "params" / name, run / "params" / name]
    places += [run / "io_descriptors/IO_descriptors.yaml"]
    places += [folder / f"{policy.stem.removesuffix('policy')}{ENV}"]  # Isaac Sim's examples
    places += [folder / "params.yaml"]
    places += [up.parent / "params.yaml" for up in (folder, folder.parent) if up.name == "policy"]
    if folder.parent.name == "pre_train":
        places += [folder.parent.parent / f"deploy_real/configs/{folder.name}.yaml"]
    yield from dict.fromkeys(places)

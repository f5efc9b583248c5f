"""A hybrid twin on disk: ``hybrid.json``, and an ONNX file for each network."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from nextstate.control.stored import (
    MadeFor,
    StoredCoverage,
    check_robot,
    made_for,
    read_network,
)
from nextstate.core import schema
from nextstate.core.errors import InputError
from nextstate.logs.log import Log
from nextstate.robot.robot import Robot
from nextstate.sim.engine import Engine, make_engine
from nextstate.sysid.gap.hybrid.engines import wrap
from nextstate.sysid.gap.hybrid.networks import Correction, Kind
from nextstate.sysid.offline.holdout import fingerprint

FILE_NAME = "hybrid.json"
FORMAT_VERSION = 1


class _Network(schema.Schema):
    kind: Kind
    sha256: str
    coverage: StoredCoverage


class _File(schema.Schema):
    format_version: Annotated[int, schema.up_to_version(FORMAT_VERSION)]
    robot: MadeFor
    engine: str
    logs: dict[str, str]  # each log's name by its fingerprint
    networks: list[_Network]


@dataclass(frozen=True)
class Hybrid:
    """The networks that were kept for a robot, with the engine and the logs that they learned."""

    robot: Robot
    corrections: Sequence[Correction]
    engine_name: str
    logs: dict[str, str]

    @classmethod
    def of(
        cls, robot: Robot, corrections: Sequence[Correction], engine: str, logs: Sequence[Log]
    ) -> "Hybrid":
        """From a fit."""
        names = {fingerprint(log): Path(log.source).name for log in logs}
        return cls(robot, corrections, engine, names)

    def make_engine(self, name: str | None = None) -> Engine:
        """Start an engine inside the networks, by default the one that they were trained on."""
        return wrap(
            make_engine(name or self.engine_name, self.robot.without_objects()), self.corrections
        )


def save_hybrid(hybrid: Hybrid, folder: Path) -> None:
    """Write it into an existing folder."""
    networks = []
    for each in hybrid.corrections:
        (folder / f"{each.kind}.onnx").write_bytes(each.network.onnx)
        digest = hashlib.sha256(each.network.onnx).hexdigest()
        coverage = StoredCoverage.of(each.coverage)
        networks.append(_Network(kind=each.kind, sha256=digest, coverage=coverage))
    content = _File(
        format_version=FORMAT_VERSION,
        robot=made_for(hybrid.robot),
        engine=hybrid.engine_name,
        logs=hybrid.logs,
        networks=networks,
    )
    (folder / FILE_NAME).write_text(content.model_dump_json(indent=1), encoding="utf-8")


def load_hybrid(folder: Path, robot: Robot) -> Hybrid:
    """Read it, and refuse it if it is damaged or was made for another robot."""
    path = folder / FILE_NAME
    if not path.is_file():
        raise InputError(
            f"{folder} holds no {FILE_NAME}. Accepted: a folder that `nextstate hybrid` wrote"
        )
    content = schema.validate(_File, schema.read_json(path), path)
    check_robot(content.robot, robot, path)
    corrections = [_read(each, len(robot.joints), path) for each in content.networks]
    return Hybrid(robot, corrections, content.engine, content.logs)


def _read(stored: _Network, joints: int, path: Path) -> Correction:
    network = read_network(path.with_name(f"{stored.kind}.onnx"), stored.sha256)
    size = joints * (2 if stored.kind == "actuator" else 3)
    return Correction(stored.kind, network, stored.coverage.restore(size, path))

"""A model on disk: a folder with ``model.json`` and, if it has a network, ``network.onnx``."""

import base64
import hashlib
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat

from nextstate.control.calibration import Calibration
from nextstate.control.model import LAYERS, Model, parameter_names
from nextstate.control.network import HISTORY_LAGS, Network, state_row
from nextstate.control.stored import (
    MadeFor,
    StoredCoverage,
    check_robot,
    made_for,
    read_network,
    shaped,
)
from nextstate.core import schema
from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.files import new_folder
from nextstate.core.ticks import Base, State, Timing
from nextstate.robot.robot import Robot
from nextstate.sim.motor import history_length

FORMAT_VERSION = 2


class _LogUsed(schema.Schema):
    name: str
    seconds: float


class _ModelFile(schema.Schema):
    format_version: int
    id: str = Field(min_length=1)
    robot: MadeFor
    data: list[_LogUsed]
    delay_ticks: NonNegativeInt
    delay_fraction: float = Field(default=0.0, ge=0.0, lt=1.0)
    lag: float = Field(ge=0.0, le=0.1)
    noise: list[PositiveFloat]
    layers: list[Literal["estimator", "physics", "network", "observer"]] | None = None  # all
    restless: bool = Field(False, exclude=True)  # of version 1, whose digest covers it
    network_sha256: str | None
    numbers_sha256: str | None = None
    calibration: Calibration | None
    parameters: dict[str, float]
    coverage: StoredCoverage | None
    # Base64 of little-endian doubles. Parsing it as numbers would stall a node for a whole tick.
    covariance: str


def save_model(model: Model, robot: Robot, folder: Path) -> None:
    """Write a new model folder, whole or not at all."""
    stored = _ModelFile(
        format_version=FORMAT_VERSION,
        id=model.id,
        robot=made_for(robot),
        data=[_LogUsed(name=name, seconds=seconds) for name, seconds in model.data],
        delay_ticks=model.timing.delay,
        delay_fraction=model.timing.fraction,
        lag=model.timing.lag,
        noise=model.noise.tolist(),
        layers=sorted(model.layers),
        network_sha256=hashlib.sha256(model.network.onnx).hexdigest() if model.network else None,
        numbers_sha256=_digest_of_numbers(model),
        calibration=model.calibration,
        parameters=dict(zip(parameter_names(robot), model.values.tolist(), strict=True)),
        coverage=StoredCoverage.of(model.coverage) if model.coverage else None,
        covariance=base64.b64encode(model.covariance.astype("<f8").tobytes()).decode(),
    )
    with new_folder(folder) as scratch:
        (scratch / "model.json").write_text(stored.model_dump_json(indent=1), encoding="utf-8")
        if model.network:
            (scratch / "network.onnx").write_bytes(model.network.onnx)


def load_model(folder: Path, robot: Robot) -> Model:
    """Read a model, and refuse it if it is damaged or was made for another robot."""
    path = folder / "model.json"
    stored = _read(path)
    check_robot(stored.robot, robot, path)
    names, joints = parameter_names(robot), len(robot.joints)
    row = len(state_row(_any_state(robot)))
    if missing := [name for name in names if name not in stored.parameters]:
        raise InputError(f"{path}: parameters: '{missing[0]}' is missing. Train the model again")
    if stored.delay_ticks > (longest := history_length(robot.period) // 2):
        raise InputError(f"{path}: delay_ticks: got {stored.delay_ticks}. Accepted: 0 to {longest}")
    model = Model(
        id=stored.id,
        values=np.array([stored.parameters[name] for name in names]),
        covariance=_read_covariance(stored.covariance, len(names), f"{path}: covariance"),
        noise=shaped(stored.noise, (joints,), f"{path}: noise"),
        timing=Timing(stored.delay_ticks, stored.lag, stored.delay_fraction),
        coverage=stored.coverage.restore(row, path) if stored.coverage else None,
        network=_warm_network(folder / "network.onnx", stored.network_sha256, row),
        calibration=stored.calibration,
        layers=LAYERS if stored.layers is None else frozenset(stored.layers),
        data=tuple((log.name, log.seconds) for log in stored.data),
    )
    if stored.numbers_sha256 not in (None, _digest_of_numbers(model, stored.restless)):
        raise InputError(
            f"{path}: numbers_sha256: the numbers are not those that were written. "
            "Copy the model again, or remove this field if you have edited them"
        )
    return model


def _digest_of_numbers(model: Model, restless: bool = False) -> str:
    """One wrong digit leaves a valid file, and a model that may throw the robot about."""
    parts: list[Any] = [model.values, model.covariance, model.noise, restless]
    parts += [model.timing.delay, model.timing.lag]
    if model.timing.fraction:
        parts.append(model.timing.fraction)
    if model.coverage:
        parts += [model.coverage.center, model.coverage.whitening]
    if model.calibration:
        parts += model.calibration.model_dump(exclude_none=True).values()
    # Adding zero drops the sign of a zero, which not every JSON tool keeps.
    numbers = np.concatenate([np.ravel(part) for part in parts]) + 0.0
    return hashlib.sha256(numbers.astype("<f8").tobytes()).hexdigest()


def _any_state(robot: Robot) -> State:
    return State(robot.home, robot.home, Base.upright(1.0) if robot.has_free_base else None)


def _read(path: Path) -> _ModelFile:
    if not path.is_file():
        raise InputError(
            f"model: {path.parent} holds no model.json. Accepted: a folder that `nextstate train`, "
            "`collect` or `demo` wrote"
        )
    data = schema.read_json(path)
    version = data.get("format_version") if isinstance(data, dict) else None
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path}: format_version: got {version!r}. Accepted: 1 to {FORMAT_VERSION}"
        )
    return schema.validate(_ModelFile, data, path)


def _warm_network(path: Path, digest: str | None, row: int) -> Network | None:
    if digest is None:
        return None
    network = read_network(path, digest)
    network(np.zeros((1, len(HISTORY_LAGS) + 1, row)))  # the first call is the slow one
    return network


def _read_covariance(text: str, size: int, field: str) -> Array:
    try:
        values = np.frombuffer(base64.b64decode(text, validate=True), "<f8")
    except ValueError as error:
        raise InputError(
            f"{field}: damaged. Accepted: base64 of {size} x {size} doubles"
        ) from error
    covariance = shaped(values, (size, size), field)
    if not np.isfinite(covariance).all() or np.diag(covariance).min() < 0:
        raise InputError(f"{field}: damaged. Accepted: finite values, and no negative variance")
    return covariance

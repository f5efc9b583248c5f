"""A model on disk: a folder with ``model.json`` and, if it has a network, ``network.onnx``."""

import base64
import hashlib
from pathlib import Path

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat

from nextstate import schema
from nextstate.arrays import Array
from nextstate.errors import InputError
from nextstate.files import new_folder
from nextstate.inverse.calibration import Calibration
from nextstate.inverse.model import Model
from nextstate.inverse.motor import history_length
from nextstate.inverse.network import HISTORY_LAGS, Coverage, Network
from nextstate.inverse.physics import PhysicsLayer
from nextstate.robot.robot import Robot
from nextstate.ticks import State, Timing

FORMAT_VERSION = 1


class _MadeFor(schema.Schema):
    name: str
    joints: list[str]
    rate: float
    command_kind: str
    payload_joint: str
    probe: list[float]  # the source's commands for fixed motions, which identify its dynamics


class _LogUsed(schema.Schema):
    name: str
    seconds: float


class _Coverage(schema.Schema):
    center: list[float]
    whitening: list[list[float]]


class _ModelFile(schema.Schema):
    format_version: int
    id: str = Field(min_length=1)
    robot: _MadeFor
    data: list[_LogUsed]
    delay_ticks: NonNegativeInt
    lag: float = Field(ge=0.0, le=0.1)
    noise: list[PositiveFloat]
    network_sha256: str | None
    calibration: Calibration | None
    parameters: dict[str, float]
    coverage: _Coverage | None
    # Base64 of little-endian doubles. Parsing it as numbers would stall a node for a whole tick.
    covariance: str


def save_model(model: Model, robot: Robot, folder: Path) -> None:
    """Write a new model folder, whole or not at all."""
    coverage = model.coverage and _Coverage(
        center=model.coverage.center.tolist(), whitening=model.coverage.whitening.tolist()
    )
    stored = _ModelFile(
        format_version=FORMAT_VERSION,
        id=model.id,
        robot=_made_for(robot),
        data=[_LogUsed(name=name, seconds=seconds) for name, seconds in model.data],
        delay_ticks=model.timing.delay,
        lag=model.timing.lag,
        noise=model.noise.tolist(),
        network_sha256=hashlib.sha256(model.network.onnx).hexdigest() if model.network else None,
        calibration=model.calibration,
        parameters=dict(zip(PhysicsLayer(robot).names, model.values.tolist(), strict=True)),
        coverage=coverage,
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
    _check_robot(stored.robot, robot, path)
    names, joints = PhysicsLayer(robot).names, len(robot.joints)
    if missing := [name for name in names if name not in stored.parameters]:
        raise InputError(f"{path}: parameters: '{missing[0]}' is missing. Train the model again")
    if stored.delay_ticks > (longest := history_length(robot.period) // 2):
        raise InputError(f"{path}: delay_ticks: got {stored.delay_ticks}. Accepted: 0 to {longest}")
    coverage = None
    if stored.coverage is not None:
        coverage = Coverage(
            _array(stored.coverage.center, (2 * joints,), f"{path}: coverage.center"),
            _array(stored.coverage.whitening, (2 * joints,) * 2, f"{path}: coverage.whitening"),
        )
    return Model(
        id=stored.id,
        values=np.array([stored.parameters[name] for name in names]),
        covariance=_read_covariance(stored.covariance, len(names), f"{path}: covariance"),
        noise=_array(stored.noise, (joints,), f"{path}: noise"),
        timing=Timing(stored.delay_ticks, stored.lag),
        coverage=coverage,
        network=_read_network(folder / "network.onnx", stored.network_sha256, joints),
        calibration=stored.calibration,
        data=tuple((log.name, log.seconds) for log in stored.data),
    )


def _read(path: Path) -> _ModelFile:
    if not path.is_file():
        raise InputError(
            f"model: {path.parent} holds no model.json. Accepted: a folder that `nextstate train`, "
            "`collect` or `demo` wrote"
        )
    data = schema.read_json(path)
    version = data.get("format_version") if isinstance(data, dict) else None
    if version != FORMAT_VERSION:
        raise InputError(f"{path}: format_version: got {version!r}. Accepted: {FORMAT_VERSION}")
    return schema.validate(_ModelFile, data, path)


def _read_network(path: Path, digest: str | None, joints: int) -> Network | None:
    if digest is None:
        return None
    onnx = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(onnx).hexdigest() != digest:
        raise InputError(f"{path}: missing, or not the file that model.json names. Copy it again")
    network = Network(onnx)
    network(np.zeros((1, len(HISTORY_LAGS) + 1, 2 * joints)))  # the first call is the slow one
    return network


def _read_covariance(text: str, size: int, field: str) -> Array:
    try:
        values = np.frombuffer(base64.b64decode(text, validate=True), "<f8")
    except ValueError as error:
        raise InputError(
            f"{field}: damaged. Accepted: base64 of {size} x {size} doubles"
        ) from error
    covariance = _array(values, (size, size), field)
    if not np.isfinite(covariance).all() or np.diag(covariance).min() < 0:
        raise InputError(f"{field}: damaged. Accepted: finite values, and no negative variance")
    return covariance


def _array(values: object, shape: tuple[int, ...], field: str) -> Array:
    try:
        return np.array(values, dtype=float).reshape(shape)
    except ValueError as error:
        raise InputError(f"{field}: wrong size. Accepted: shape {shape}") from error


def _made_for(robot: Robot) -> _MadeFor:
    # Its own Dynamics, since a node loads models on another thread than it controls on.
    dynamics = Robot(robot.spec, robot.description, robot.path).dynamics
    probes = np.sin(np.arange(6.0 * len(robot.joints)) ** 2).reshape(2, 3, -1)
    commands = [robot.servo.command(dynamics.inverse(*p), State(p[0], p[1])) for p in probes]
    return _MadeFor(
        name=robot.spec.name,
        joints=list(robot.joints),
        rate=robot.spec.rate,
        command_kind=robot.spec.command.kind,
        payload_joint=robot.joints[robot.payload_body],
        probe=np.concatenate(commands).tolist(),
    )


def _check_robot(stored: _MadeFor, robot: Robot, path: Path) -> None:
    ours = _made_for(robot)
    for field in ("joints", "rate", "command_kind", "payload_joint"):
        if getattr(stored, field) != getattr(ours, field):
            raise InputError(
                f"{path}: robot.{field}: the model was made for {getattr(stored, field)}, but "
                f"{robot.path} has {getattr(ours, field)}. Train a model for this robot"
            )
    if len(stored.probe) != len(ours.probe) or not np.allclose(stored.probe, ours.probe, 1e-5):
        raise InputError(
            f"{path}: robot.probe: the model corrects the description of '{stored.name}', and "
            f"{robot.path} has other masses, geometry, rotor inertias or servo gains. Train again"
        )

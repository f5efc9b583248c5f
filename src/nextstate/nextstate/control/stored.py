"""What every stored model has: the robot that it is for, its networks, and their coverage."""

import hashlib
from functools import lru_cache
from pathlib import Path

import numpy as np

from nextstate.control.network import Coverage, Network
from nextstate.core import schema
from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.ticks import State
from nextstate.robot.robot import Robot


class MadeFor(schema.Schema):
    """The robot that something was learned for."""

    name: str
    joints: list[str]
    rate: float
    command_kind: str
    payload_joint: str
    probe: list[float]  # the source's commands for fixed motions, which identify its dynamics


class StoredCoverage(schema.Schema):
    """A Coverage as JSON."""

    center: list[float]
    whitening: list[list[float]]

    @classmethod
    def of(cls, coverage: Coverage) -> "StoredCoverage":
        """For writing."""
        return cls(center=coverage.center.tolist(), whitening=coverage.whitening.tolist())

    def restore(self, size: int, path: Path) -> Coverage:
        """Checked against the number of values in a state."""
        return Coverage(
            shaped(self.center, (size,), f"{path}: coverage.center"),
            shaped(self.whitening, (size, size), f"{path}: coverage.whitening"),
        )


def read_network(path: Path, sha256: str) -> Network:
    """Load an ONNX file, if it is the one that was stored."""
    onnx = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(onnx).hexdigest() != sha256:
        raise InputError(f"{path}: missing, or not the file that was written. Copy it again")
    return Network(onnx)


def shaped(values: object, shape: tuple[int, ...], field: str) -> Array:
    """An array of the given shape. ``field`` is for the error."""
    try:
        return np.array(values, dtype=float).reshape(shape)
    except ValueError as error:
        raise InputError(f"{field}: wrong size. Accepted: shape {shape}") from error


@lru_cache(maxsize=4)  # it takes longer than the rest of loading a model
def made_for(robot: Robot) -> MadeFor:
    """A robot's identity."""
    return MadeFor(
        name=robot.spec.name,
        joints=list(robot.joints),
        rate=robot.spec.rate,
        command_kind=robot.spec.command.kind,
        payload_joint=robot.payload_link
        if robot.inverts_simulator
        else robot.joints[robot.payload_body],
        probe=_probe(robot, with_tool=_tool_weighs(robot)),
    )


def check_robot(stored: MadeFor, robot: Robot, path: Path) -> None:
    """Raise, naming the difference, unless it is the same robot."""
    ours = made_for(robot)
    for field in ("joints", "rate", "command_kind", "payload_joint"):
        if getattr(stored, field) != getattr(ours, field):
            raise InputError(
                f"{path}: robot.{field}: the model was made for {getattr(stored, field)}, but "
                f"{robot.path} has {getattr(ours, field)}. Train a model for this robot"
            )
    if _are_alike(stored.probe, ours.probe):
        return
    if _tool_weighs(robot) and _are_alike(stored.probe, _probe(robot, with_tool=False)):
        raise InputError(
            f"{path}: robot.probe: the model was made without the tool of {robot.scene_file}, and "
            "may have learned its mass as a load. Train again with `scene:` in the robot file, or "
            "leave the tool's mass out if the arm carried it in the logs"
        )
    raise InputError(
        f"{path}: robot.probe: the model corrects the description of '{stored.name}', and "
        f"{robot.path} has other masses, geometry, rotor inertias or servo gains, or its scene "
        "another tool. Train again"
    )


def _tool_weighs(robot: Robot) -> bool:
    tool = robot.surroundings.tool
    return tool is not None and tool.mass is not None


def _probe(robot: Robot, with_tool: bool) -> list[float]:
    # Its own Dynamics, since a node loads models on another thread than it controls on.
    spec = robot.spec if with_tool else robot.spec.model_copy(update={"scene": None})
    robot = Robot(spec, robot.description, robot.path)
    probes = np.sin(np.arange(6.0 * len(robot.joints)) ** 2).reshape(2, 3, -1)
    commands = [robot.servo.command(robot.dynamics.inverse(*p), State(p[0], p[1])) for p in probes]
    return list(np.concatenate(commands).tolist())


def _are_alike(one: list[float], other: list[float]) -> bool:
    return len(one) == len(other) and np.allclose(one, other, 1e-5)

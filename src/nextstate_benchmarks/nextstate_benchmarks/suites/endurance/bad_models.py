"""Copies of a good model, each spoiled in its own way."""

import json
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from nextstate.control.model import Model
from nextstate.control.model_files import save_model
from nextstate.robot.robot import Robot

GOOD, WILD = "good", "wild"
_WILDNESS = 30.0  # standard deviations of the prior


def _cut(folder: Path) -> None:
    text = (folder / "model.json").read_bytes()
    (folder / "model.json").write_bytes(text[: len(text) // 2])


def _zeroed(folder: Path) -> None:
    (folder / "model.json").write_bytes(bytes((folder / "model.json").stat().st_size))


def _flipped_network(folder: Path) -> None:
    network = bytearray((folder / "network.onnx").read_bytes())
    network[len(network) // 2] ^= 0x40
    (folder / "network.onnx").write_bytes(network)


def _with_parameter(value: float) -> Callable[[Path], None]:
    def change(folder: Path) -> None:
        stored = json.loads((folder / "model.json").read_bytes())
        stored["parameters"][next(iter(stored["parameters"]))] = value
        (folder / "model.json").write_text(json.dumps(stored), encoding="utf-8")

    return change


DAMAGE: dict[str, Callable[[Path], None]] = {
    "cut": _cut,
    "zeroed": _zeroed,
    "flipped_network": _flipped_network,
    "no_network": lambda folder: (folder / "network.onnx").unlink(),
    "not_a_number": _with_parameter(float("nan")),
    "wrong_digit": _with_parameter(0.9),
}


def write_models(model: Model, robot: Robot, folder: Path) -> None:
    """The model, its damaged copies, and one that is intact but far from any real robot."""
    save_model(model, robot, folder / GOOD)
    for name, damage in DAMAGE.items():
        if model.network or not name.endswith("network"):
            damage(Path(shutil.copytree(folder / GOOD, folder / "damaged" / name)))
    deviations = np.sqrt(np.diag(Model.untrained(robot).covariance))
    values = _WILDNESS * deviations * np.random.default_rng(0).standard_normal(len(deviations))
    save_model(replace(model, id=WILD, values=values), robot, folder / WILD)

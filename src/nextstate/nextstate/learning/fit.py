"""From logs to a model: physics and timing, then a network if it helps on held-out data."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from nextstate.control.model import Model
from nextstate.control.network import Coverage, Network
from nextstate.control.regressor.physics import PhysicsLayer
from nextstate.extras import why_no_network
from nextstate.learning.dataset import Dataset
from nextstate.learning.fit_physics import fit_physics
from nextstate.learning.restless import guard_against_random_torque
from nextstate.logs.log import Segment
from nextstate.robot.robot import Robot

_WORTHWHILE = 0.97  # of the held-out error without the network


def fit_model(
    robot: Robot, segments: list[Segment], held_out: list[Segment] | None = None, seed: int = 0
) -> Model:
    """Fit a model. Without held-out segments nothing could vouch for a network, so it has none."""
    data = Dataset.of(robot, segments)
    states = np.concatenate([part.windows[:, -2] for part in data.parts])
    model = replace(Model.untrained(robot), coverage=Coverage.of(states))
    model = fit_physics(robot, data, model)
    if held_out and not why_no_network():
        model = _with_network(robot, data, Dataset.of(robot, held_out), model, seed)
    model = guard_against_random_torque(robot, data, model)
    used = tuple((Path(s.source).name, (len(s.time) - 1) * robot.period) for s in segments)
    content = (
        model.values.tobytes()
        + model.noise.tobytes()
        + (model.network.onnx if model.network else b"")
    )
    return replace(model, id=hashlib.sha256(content).hexdigest()[:12], data=used)


def _with_network(robot: Robot, data: Dataset, held_out: Dataset, plain: Model, seed: int) -> Model:
    from nextstate.learning.fit_network import export_onnx, train_network

    network = Network(export_onnx(train_network(robot, data, plain, seed)))
    full = fit_physics(robot, data, replace(plain, network=network))
    physics = PhysicsLayer(robot)
    before, after = ((held_out.error(physics, m) ** 2).mean(0) + 1e-12 for m in (plain, full))
    return full if np.exp(np.log(after / before).mean() / 2) < _WORTHWHILE else plain

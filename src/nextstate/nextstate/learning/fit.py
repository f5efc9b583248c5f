"""From logs to a model: physics and timing, then a network if it helps on held-out data."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from nextstate.control.model import Model
from nextstate.control.network import Coverage, Network
from nextstate.control.physics import PhysicsLayer
from nextstate.control.prior import effort_scale
from nextstate.core.extras import why_no_network
from nextstate.estimation.noise import Noise, measure_noise
from nextstate.learning.dataset import Dataset
from nextstate.learning.excerpts import excerpts
from nextstate.logs.log import Segment
from nextstate.robot.robot import Robot
from nextstate.sysid.offline.model_fit import fit_parameters

_WORTHWHILE = 0.97  # of the held-out error without the network
_LEAST_NOISE = 1e-3  # of a typical effort; a noiseless simulation must not give infinite weights
_MOST_TICKS, _MOST_FILTERED = 30_000, 12_000  # more add little to the network; to the parameters


def fit_model(
    robot: Robot, segments: list[Segment], held_out: list[Segment] | None = None, seed: int = 0
) -> Model:
    """Fit a model. Without held-out segments nothing could vouch for a network, so it has none."""
    chosen = excerpts(segments, _MOST_TICKS)
    data, noise = Dataset.of(robot, chosen), sensor_noise(robot, chosen)
    chosen = excerpts(chosen, _MOST_FILTERED)
    states = np.concatenate([part.windows[:, -2] for part in data.parts])
    model = replace(Model.untrained(robot), coverage=Coverage.of(states))
    model = _completed(robot, data, fit_parameters(robot, chosen, noise, model))
    if held_out and not why_no_network():
        unseen = Dataset.of(robot, excerpts(held_out, _MOST_TICKS))
        full = _with_network(robot, data, model, seed)
        if _is_better(robot, unseen, full, model):
            # The network's own regression would be biased by feedback, so refit the rest.
            full = fit_parameters(robot, chosen, noise, full)
            model = (
                _completed(robot, data, full) if _is_better(robot, unseen, full, model) else model
            )
    used = tuple((Path(s.source).name, (len(s.time) - 1) * robot.period) for s in segments)
    return replace(model, data=used)


def sensor_noise(robot: Robot, segments: list[Segment]) -> Noise:
    """Of the sensors that made some logs."""
    return measure_noise([(each.position, each.velocity) for each in segments], robot.period)


def _completed(robot: Robot, data: Dataset, model: Model) -> Model:
    """With the error that it leaves, and an id."""
    left = np.sqrt((data.error(PhysicsLayer(robot), model) ** 2).mean(0))
    noise = np.hypot(left, _LEAST_NOISE * effort_scale(robot))
    content = model.values.tobytes() + (model.network.onnx if model.network else b"")
    return replace(model, noise=noise, id=hashlib.sha256(content).hexdigest()[:12])


def _with_network(robot: Robot, data: Dataset, model: Model, seed: int) -> Model:
    from nextstate.learning.fit_network import export_onnx, train_network  # they need torch

    network, values = train_network(robot, data, model, seed)
    values = PhysicsLayer(robot).plausible(values)
    return replace(model, values=values, network=Network(export_onnx(network)))


def _is_better(robot: Robot, unseen: Dataset, model: Model, other: Model) -> bool:
    physics = PhysicsLayer(robot)
    ours, theirs = ((unseen.error(physics, each) ** 2).mean(0) + 1e-12 for each in (model, other))
    return bool(np.exp(np.log(ours / theirs).mean() / 2) < _WORTHWHILE)

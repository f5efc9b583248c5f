"""Trying a model in closed loop before it is written, and dropping the layers that do not help."""

import math
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from nextstate.control.model import LAYERS, Model
from nextstate.control.physics import PhysicsLayer
from nextstate.core.arrays import Array
from nextstate.core.ticks import DIRECT, EpisodePlan, Layers, Outcome
from nextstate.estimation.noise import Noise
from nextstate.learning.dataset import Dataset
from nextstate.learning.fit import sensor_noise
from nextstate.learning.plant import IdentifiedPlant
from nextstate.learning.scoring import rms, tracking_errors
from nextstate.logs.log import Segment
from nextstate.robot.robot import Robot
from nextstate.runtime.lockstep import LockstepLoop

_SECONDS, _SETTLE = 4.0, 2.0
# Shares of the error without a layer, below which it stays. Physics and the observer also answer
# changes that no log shows, so they only have to do no harm.
_NEEDED = {"network": 0.97, "observer": 1.1, "physics": 1.1}
_LIKE_DIRECT, _NEGLIGIBLE = 1.05, 1e-4  # of direct's error; rad


@dataclass(frozen=True)
class Trial:
    """The layers to keep, and the expected tracking error (rad) by method; None if it stopped."""

    layers: frozenset[str]
    errors: dict[str, float | None]


def try_model(robot: Robot, model: Model, held_out: list[Segment], seed: int) -> Trial:
    """On the identified robot, with the logs' noise and what the model leaves unexplained."""
    leftovers = Dataset.of(robot, held_out).leftovers(PhysicsLayer(robot), model)
    plant = IdentifiedPlant(robot, model, sensor_noise(robot, held_out), leftovers)
    ideal = None if robot.spec.policy.has_reference else _ideal_path(robot, seed)
    with closing(LockstepLoop(robot.without_collisions(), plant)) as loop:

        def error(tried: Model | None, layers: Layers) -> float:
            loop.use_model(tried and replace(tried, calibration=None))
            episode = loop.run_episode(EpisodePlan(seed, _SECONDS, layers=layers))
            log = episode.log
            if episode.outcome is not Outcome.COMPLETED:
                return math.inf
            if ideal is not None and len(ideal) == len(log.time):
                log = replace(log, reference=ideal)
            return rms(tracking_errors(log, _SETTLE))

        direct, no_model = error(None, DIRECT), error(None, Layers())
        kept = LAYERS if model.network else LAYERS - {"network"}
        best = error(replace(model, layers=kept), Layers())
        for layer in (each for each in _NEEDED if each in kept):
            without = error(replace(model, layers=kept - {layer}), Layers())
            if best > _NEEDED[layer] * without + _NEGLIGIBLE * (layer != "network"):
                kept, best = kept - {layer}, without
    if best > _LIKE_DIRECT * direct + _NEGLIGIBLE:
        kept, best = frozenset(), direct
    errors = {"direct": direct, "no_model": no_model, "model": best}
    return Trial(kept, {name: each if np.isfinite(each) else None for name, each in errors.items()})


def _ideal_path(robot: Robot, seed: int) -> Array:
    """A learned policy has no reference. What it wants is what it does on the description."""
    blank, zero = Model.untrained(robot), np.zeros(len(robot.joints))
    plant = IdentifiedPlant(robot, blank, Noise(zero, zero, zero, zero), zero[None])
    with closing(LockstepLoop(robot, plant)) as loop:
        return loop.run_episode(EpisodePlan(seed, _SECONDS, layers=DIRECT)).log.position

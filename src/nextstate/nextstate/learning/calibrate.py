"""Where the change detector's ranges start: the size of its signals on held-out data."""

from dataclasses import replace
from itertools import chain

import numpy as np

from nextstate.control.calibration import Calibration
from nextstate.control.model import Model
from nextstate.control.physics import PhysicsLayer
from nextstate.logs.log import Segment
from nextstate.robot.robot import Robot
from nextstate.safety.detection.signals import ErrorSignals, Transition, TransitionStream
from nextstate.safety.detection.thresholds import least_peaks

_LEAST_SECONDS = 0.5
_QUANTILE = 0.995  # real logs have glitches


def calibrate(robot: Robot, model: Model, held_out: list[Segment]) -> Calibration | None:
    """Calibrate on nominal data that the model was not fitted on; None if there is next to none."""
    physics = PhysicsLayer(robot)
    runs = [list(TransitionStream(robot, physics).replay(segment, model)) for segment in held_out]
    if (seconds := sum(map(len, runs)) * robot.period) < _LEAST_SECONDS:
        return None
    least = least_peaks(robot)
    draft = Calibration(
        scales=least.tolist(),
        episodes=len(runs),
        episode_seconds=seconds / len(runs),
        covariance=_covariance(ErrorSignals(robot, physics, model), runs),
    )
    sizes = []
    for run in runs:
        filters = ErrorSignals(robot, physics, replace(model, calibration=draft))
        sizes += [each.sizes - each.stiction for each in map(filters.update, run)]
    scales = np.maximum(np.quantile(sizes, _QUANTILE, axis=0), least)
    return draft.model_copy(update={"scales": scales.tolist()})


def _covariance(filters: ErrorSignals, runs: list[list[Transition]]) -> list[list[float]] | None:
    if filters.delay is None:
        return None
    for transition in chain(*runs):
        filters.update(transition)
    rows: list[list[float]] = filters.delay.covariance.tolist()
    return rows

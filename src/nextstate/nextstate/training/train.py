"""Fitting and calibrating a model, and judging it on data that it has not seen."""

from dataclasses import replace

import numpy as np

from nextstate.arrays import Array
from nextstate.errors import InputError
from nextstate.inverse.model import Model
from nextstate.inverse.physics import PhysicsLayer
from nextstate.logs.log import Segment
from nextstate.robot.robot import Robot
from nextstate.ticks import State
from nextstate.training.calibrate import calibrate
from nextstate.training.dataset import Dataset
from nextstate.training.fit import fit_model

_HELD_OUT_SHARE = 0.2
_LEAST_SECONDS = 2.0
_SATURATED = 0.98  # of the effort limit


def train_model(robot: Robot, segments: list[Segment], held_out: list[Segment], seed: int) -> Model:
    """Fit on ``segments``; ``held_out`` judges the network and calibrates the detector."""
    model = fit_model(robot, segments, held_out, seed)
    return replace(model, calibration=calibrate(robot, model, held_out))


def hold_out(segments: list[Segment]) -> tuple[list[Segment], list[Segment]]:
    """Split off a fifth: whole episodes if there are enough alike, else the end of each."""
    seconds = np.array([segment.time[-1] - segment.time[0] for segment in segments])
    if seconds.sum() < _LEAST_SECONDS:
        raise InputError(
            f"{segments[0].source}: the logs hold {seconds.sum():.2f} s of usable data. "
            f"Training needs at least {_LEAST_SECONDS:g} s"
        )
    if 0.5 * _HELD_OUT_SHARE < seconds[4::5].sum() / seconds.sum() < 1.5 * _HELD_OUT_SHARE:
        return [s for i, s in enumerate(segments) if i % 5 != 4], segments[4::5]
    cuts = [round(len(segment.time) * (1 - _HELD_OUT_SHARE)) for segment in segments]
    pairs = list(zip(segments, cuts, strict=True))
    return [_cut(s, slice(cut)) for s, cut in pairs], [
        _cut(s, slice(cut, None)) for s, cut in pairs
    ]


def effort_error(robot: Robot, model: Model, segments: list[Segment]) -> Array:
    """RMS of the smoothed effort that a model leaves unexplained while joints move, shape (J,)."""
    error = Dataset.of(robot, segments).error(PhysicsLayer(robot), model)
    return np.asarray(np.sqrt((error**2).mean(0)) + 1e-12)


def saturated_share(robot: Robot, segments: list[Segment]) -> Array:
    """How often each joint was commanded to its effort limit, shape (J,)."""
    efforts = [robot.servo.effort(s.command, State(s.position, s.velocity)) for s in segments]
    return np.asarray((np.abs(np.concatenate(efforts)) >= _SATURATED * robot.max_effort).mean(0))


def _cut(segment: Segment, part: slice) -> Segment:
    reference = None if segment.reference is None else segment.reference[part]
    signals = (segment.time, segment.position, segment.velocity, segment.command)
    time, position, velocity, command = (signal[part] for signal in signals)
    return Segment(segment.source, time, position, velocity, command, reference)

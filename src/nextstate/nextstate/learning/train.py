"""Fitting and calibrating a model, and judging it on data that it has not seen."""

from dataclasses import replace

import numpy as np

from nextstate.control.model import Model
from nextstate.control.physics import PhysicsLayer
from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.learning.calibrate import calibrate
from nextstate.learning.dataset import Dataset
from nextstate.learning.fit import fit_model
from nextstate.logs.log import Segment
from nextstate.robot.robot import Robot
from nextstate.sysid.offline.identification import Identification

_HELD_OUT_SHARE = 0.2
_LEAST_SECONDS = 2.0
_LEAST_HELD_OUT = 0.2  # s
_SAME_TASK = 0.03  # rad


def train_model(
    robot: Robot,
    segments: list[Segment],
    held_out: list[Segment],
    seed: int,
    found: Identification | None = None,
) -> Model:
    """Fit on ``segments``; ``held_out`` judges the network and calibrates the detector.

    A walker's parameters are those ``found``, if given. Legs on a test stand then get no network.
    """
    if robot.inverts_simulator:
        from nextstate.learning.fit_floating import fit_floating  # fixed bases need no MuJoCo

        return fit_floating(robot, segments, held_out, seed, found)
    model = fit_model(robot, segments, None if found else held_out, seed)
    return replace(model, calibration=calibrate(robot, model, held_out))


def hold_out(segments: list[Segment]) -> tuple[list[Segment], list[Segment]]:
    """Split off a fifth: whole episodes if there are enough alike, else the end of each."""
    seconds = np.array([segment.time[-1] - segment.time[0] for segment in segments])
    if seconds.sum() < _LEAST_SECONDS:
        raise InputError(
            f"{segments[0].source}: the logs hold {seconds.sum():.2f} s of usable data. "
            f"Training needs at least {_LEAST_SECONDS:g} s"
        )
    chosen = np.array([any(_same_task(s, fifth) for fifth in segments[4::5]) for s in segments])
    if 0.5 * _HELD_OUT_SHARE < seconds[chosen].sum() / seconds.sum() < 1.75 * _HELD_OUT_SHARE:
        pairs = list(zip(segments, chosen, strict=True))
        return [s for s, held in pairs if not held], [s for s, held in pairs if held]
    fitted, held_out = [], []
    for segment, length in zip(segments, seconds, strict=True):
        if length * _HELD_OUT_SHARE < _LEAST_HELD_OUT:
            fitted.append(segment)
            continue
        cut = round(len(segment.time) * (1 - _HELD_OUT_SHARE))
        fitted.append(segment[:cut])
        held_out.append(segment[cut:])
    return (fitted, held_out) if held_out else (fitted[1:], fitted[:1])


def effort_error(robot: Robot, model: Model, segments: list[Segment]) -> Array:
    """RMS of the smoothed effort that a model leaves unexplained while joints move, shape (J,)."""
    if robot.inverts_simulator:
        from nextstate.learning.fit_floating import floating_effort_error

        return floating_effort_error(robot, model, segments)
    error = Dataset.of(robot, segments).error(PhysicsLayer(robot), model)
    return np.asarray(np.sqrt((error**2).mean(0)) + 1e-12)


def _same_task(one: Segment, other: Segment) -> bool:
    """Whether two episodes followed one trajectory, as a check and its trial do."""
    if one.reference is None or other.reference is None:
        return one is other
    count = min(len(one.time), len(other.time))
    apart = np.abs(one.reference[count // 2 : count] - other.reference[count // 2 : count])
    return one is other or bool(apart.max() < _SAME_TASK)

"""From logs to a model folder, with the figures that say how good the model is."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from nextstate.control.model import Model, parameter_names
from nextstate.control.model_files import save_model
from nextstate.core.extras import why_no_network
from nextstate.core.files import refuse_existing
from nextstate.learning.excerpts import excerpts
from nextstate.learning.logged_base import with_estimated_base
from nextstate.learning.train import effort_error, hold_out, train_model
from nextstate.learning.trial import try_model
from nextstate.learning.vetting import UNEXPLAINED, is_unexplained, vet_logs, vet_model
from nextstate.logs.log import Log, Segment
from nextstate.logs.segments import to_segments
from nextstate.robot.robot import Robot

_JUDGED_TICKS = 12_000


def train_from_logs(
    robot: Robot, logs: Iterable[Log], out: Path, seed: int, progress: Callable[[str], None]
) -> dict[str, Any]:
    """Write a new model folder, and return the summary. ``logs`` yields at least one."""
    refuse_existing(out)
    model, summary = model_from_logs(robot, logs, seed, progress)
    save_model(model, robot, out)
    return {"model": str(out), **summary}


def train_and_try(
    robot: Robot,
    fitted: list[Segment],
    held_out: list[Segment],
    seed: int,
    progress: Callable[[str], None],
) -> tuple[Model, dict[str, Any]]:
    """A model with only the layers that help, and what its trial expects, for a summary."""
    model = train_model(robot, fitted, held_out, seed)
    unseen = excerpts(held_out, _JUDGED_TICKS)
    progress("trying the model in closed loop, against direct and against no model")
    if not robot.inverts_simulator and is_unexplained(
        robot, model, unseen
    ):  # a trial on it would be void
        return replace(model, layers=frozenset()), {"expected_tracking_rms": {}}
    if not robot.inverts_simulator:
        trial = try_model(robot, model, unseen, seed)
        return replace(model, layers=trial.layers), {"expected_tracking_rms": trial.errors}
    from nextstate.learning.floating_trial import try_floating_model  # it needs MuJoCo

    layers, walking = try_floating_model(robot, model, unseen, seed)
    walks = {name: asdict(each) for name, each in walking.items()}
    return replace(model, layers=layers), {"expected_tracking_rms": {}, "expected_walking": walks}


def model_from_logs(
    robot: Robot, logs: Iterable[Log], seed: int, progress: Callable[[str], None]
) -> tuple[Model, dict[str, Any]]:
    """A model and its summary."""
    segments = []
    for given in logs:
        log = with_estimated_base(given, robot)
        for note in log.notes:
            progress(f"{log.source}: {note}")
        segments += to_segments(log, robot)
    fitted, held_out = hold_out(segments)
    warnings = vet_logs(robot, segments)
    seconds = sum(float(segment.time[-1] - segment.time[0]) for segment in segments)
    progress(f"training on {seconds:.1f} s of logs, with a fifth held out")
    model, expected = train_and_try(robot, fitted, held_out, seed, progress)
    unseen = excerpts(held_out, _JUDGED_TICKS)
    if not (robot.inverts_simulator or expected["expected_tracking_rms"]):
        warnings.append(UNEXPLAINED)
    described = replace(Model.untrained(robot), values=0 * model.values)
    errors = {
        name: effort_error(robot, each, unseen).tolist()
        for name, each in (("description", described), ("model", model))
    }
    summary = {
        "joints": list(robot.joints),
        "robot_seconds": seconds,
        "held_out_effort_rms": errors,
        "delay_s": model.timing.delay_time(robot.period),
        "lag_s": model.timing.lag,
        "network": model.network is not None and "network" in model.layers,
        "layers": sorted(model.layers),
        **expected,
        "calibration": model.calibration and model.calibration.describe(),
        "warnings": [*warnings, *vet_model(robot, model), *filter(None, [why_no_network()])],
    }
    if robot.inverts_simulator:
        found = zip(parameter_names(robot), model.values.tolist(), strict=True)
        summary["parameters"] = {name: value for name, value in found if value}
    return model, summary

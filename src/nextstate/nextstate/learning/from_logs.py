"""From logs to a model folder, with the figures that say how good the model is."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from nextstate.control.model import Model, parameter_names
from nextstate.control.model_files import save_model
from nextstate.core.errors import InputError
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
from nextstate.sysid.offline.floor_fit import NoBaseError, as_supported
from nextstate.sysid.offline.identification import Identification, identify
from nextstate.sysid.offline.support import held
from nextstate.sysid.results.findings import fitted_terms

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
    found: Identification | None = None,
) -> tuple[Model, dict[str, Any]]:
    """A model with only the layers that help, and what its trial expects, for a summary."""
    model = train_model(robot, fitted, held_out, seed, found)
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
    robot: Robot,
    logs: Iterable[Log],
    seed: int,
    progress: Callable[[str], None],
    found: Identification | None = None,
) -> tuple[Model, dict[str, Any]]:
    """A model and its summary. ``found`` is a legged robot's fit to the same, audited logs."""
    logs = (_with_base(log, robot, progress) for log in logs)
    supported, is_audited = found.robot if found else robot, found is not None
    if robot.has_free_base and not found:
        logs = list(logs)
        supported = _supported(robot, logs)
    walks = supported.has_free_base
    shown = robot if walks or not robot.has_free_base else held(robot)
    # A walker's network and trial need the floor, which logs without a base were not on.
    segments = [
        s for log in logs if log.base is not None or not walks for s in to_segments(log, shown)
    ]
    fitted, held_out = hold_out(segments)
    warnings = vet_logs(shown, segments, is_audited=is_audited)
    seconds = sum(float(segment.time[-1] - segment.time[0]) for segment in segments)
    progress(f"training on {seconds:.1f} s of logs, with a fifth held out")
    if robot.has_free_base:
        found = found or identify_legged(supported, list(logs))
        fitted, held_out = (fitted, held_out) if walks else (segments, [])
    model, expected = train_and_try(robot, fitted, held_out, seed, progress, found)
    unseen = excerpts(held_out, _JUDGED_TICKS)
    if not (robot.inverts_simulator or expected["expected_tracking_rms"]):
        warnings.append(UNEXPLAINED)
    described = replace(Model.untrained(robot), values=0 * model.values)
    errors = {
        name: effort_error(robot, each, unseen).tolist()
        for name, each in (("description", described), ("model", model))
        if unseen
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
        named = zip(parameter_names(robot), model.values.tolist(), strict=True)
        summary["parameters"] = {name: value for name, value in named if value}
    if found and robot.inverts_simulator:
        summary["identified"] = fitted_terms(found)
    return model, summary


def _with_base(given: Log, robot: Robot, progress: Callable[[str], None]) -> Log:
    log = with_estimated_base(given, robot)
    for note in log.notes:
        progress(f"{log.source}: {note}")
    return log


def _supported(robot: Robot, logs: list[Log]) -> Robot:
    """Logs that are too short or too still to tell are taken to be on the floor, and vetted so."""
    try:
        return as_supported(robot, logs)
    except NoBaseError:
        raise
    except InputError:
        return robot


def identify_legged(supported: Robot, logs: list[Log]) -> Identification | None:
    """None leaves it to the rougher online regression, which needs little, and finds gravity."""
    if not supported.has_free_base:
        return identify(supported, logs)
    if supported.spec.adaptation.unknown_gravity:
        return None
    try:
        return identify(supported, logs)
    except InputError:
        return None

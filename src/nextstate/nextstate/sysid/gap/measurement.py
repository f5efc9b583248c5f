"""Replays a log in each simulator there is, and scores them on what no fit has seen."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nextstate.core.arrays import Array, rms
from nextstate.core.errors import InputError
from nextstate.logs.log import Log
from nextstate.robot.robot import Robot
from nextstate.sim.engine import make_engine
from nextstate.sysid.gap.causes import find_causes
from nextstate.sysid.gap.distances import METRICS, distances
from nextstate.sysid.gap.engine_replay import (
    affordable,
    check_has_commands,
    replay_in,
    split_for_replay,
)
from nextstate.sysid.gap.fitted_causes import rank_causes
from nextstate.sysid.gap.hybrid.hybrid_files import Hybrid
from nextstate.sysid.gap.returns import return_gap
from nextstate.sysid.offline.floor_replay import predict
from nextstate.sysid.offline.holdout import excerpt_notes, fingerprint
from nextstate.sysid.offline.identification import identify, starting_point
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.replay import Prediction
from nextstate.sysid.offline.support import driven_by, is_legged, support_of
from nextstate.sysid.offline.windows import Windows

FORMAT_VERSION = 1
_MOST_BINS, _LEAST_IN_BIN = 24, 4


@dataclass(frozen=True)
class GapRequest:
    """What to compare the robot file's simulator with. Without ``identified``, it is fitted."""

    engine: str | None = None  # by default the robot's source simulator
    identified: Parameters | None = None
    hybrid: Hybrid | None = None
    policy: bool = False
    gears: Array | None = None  # as for ``identify``
    identified_logs: Sequence[str] = ()  # fingerprints of the logs behind ``identified``


@dataclass(frozen=True)
class GapResult:
    """``summary`` is plain data. The rest is for plots: the held-out windows and their replays."""

    summary: dict[str, Any]
    held_out: Windows
    predictions: dict[str, Prediction]


def measure_gap(
    robot: Robot, log: Log, request: GapRequest, progress: Callable[[str], None] = lambda text: None
) -> GapResult:
    """Models are named ``before`` (the robot file), ``after`` (identification) and ``hybrid``.

    A floating ``robot`` is from ``as_supported``.
    """
    described = starting_point(robot, [log], None)
    _check(robot, log, request, described)
    split, name = (
        split_for_replay([log], robot, described.drive),
        request.engine or robot.source_engine,
    )
    with closing(make_engine(name, driven_by(robot, described.drive).without_objects())) as engine:
        progress("replaying the log")
        count = affordable(engine, split.held_out) // 2
        parts = split.held_out.at_most(count), split.fitted.at_most(count)
        replays = {"before": [replay_in(engine, part) for part in parts]}
    identified, warnings = request.identified, []
    if identified is None:
        progress("identifying, without the held-out stretches")
        try:
            identified = identify(robot, split.fitted_logs([log]), request.gears).full.parameters
        except InputError as error:
            warnings.append(f"Nothing was identified, since without the held-out part: {error}")
    if identified is not None:
        if len(identified.trunk) != len(described.trunk):
            identified = replace(identified, trunk=described.trunk)
        replays["after"] = [predict(robot, identified, part) for part in parts]
    if request.hybrid is not None:
        with closing(replace(request.hybrid, robot=robot).make_engine(name)) as engine:
            replays["hybrid"] = [replay_in(engine, part) for part in parts]
    held_out, predictions = parts[0], {name: each[0] for name, each in replays.items()}
    scores = {name: distances(held_out, each) for name, each in predictions.items()}

    progress("looking for the cause")
    if is_legged(robot):
        cause, causes = rank_causes(robot, described, identified or described, held_out)
    else:
        cause, causes = find_causes(robot, described, split.fitted, held_out)
    summary = {
        "format_version": FORMAT_VERSION,
        "robot": robot.spec.name,
        "log": log.source,
        "engine": name,
        "support": support_of(robot),
        "joints": list(robot.joints),
        "step_s": held_out.step,
        "horizon_s": held_out.steps * held_out.step,
        "held_out_s": split.spans[:, 1:].tolist(),
        "travel": float(rms((held_out.position[:, -1] - held_out.position[:, 0]).ravel())),
        "overall": {name: _overall(each) for name, each in scores.items()},
        "by_joint": {name: {k: v.tolist() for k, v in s.items()} for name, s in scores.items()},
        "over_time": _over_time(parts, replays),
        "likeliest_cause": cause,
        "causes": causes,
        "notes": [*log.notes, *excerpt_notes([log])],
    }
    summary["warnings"] = warnings + _warnings(robot, log, request, summary, held_out)
    if request.policy and identified is not None:
        progress("running the policy")
        noise = scores["after"]["one_step_velocity"]
        summary["return"] = return_gap(robot, described, identified, noise)
    return GapResult(summary, held_out, predictions)


def _check(robot: Robot, log: Log, request: GapRequest, described: Parameters) -> None:
    if request.hybrid is not None:
        check_has_commands(robot, [log])
    if request.identified is not None and request.identified.drive != described.drive:
        raise InputError(
            f"--identified: it was fitted to {request.identified.drive} inputs, but {log.source} "
            f"has {described.drive} inputs. Leave it out, and gap identifies by itself"
        )
    if request.policy and robot.has_free_base:
        raise InputError(
            f"--policy: the tracker cannot walk, and in {log.source} the robot is on the floor. "
            "Leave it out"
        )
    if request.policy and described.drive != robot.spec.command.kind:
        raise InputError(
            f"--policy: it gives {robot.spec.command.kind} commands, and {log.source} has none to "
            "identify the servos from. Accepted: a log with <joint>.command"
        )


def _overall(scores: dict[str, Array]) -> dict[str, float]:
    return {metric: rms(values) for metric, values in scores.items()}


def _over_time(
    parts: tuple[Windows, Windows], replays: dict[str, list[Prediction]]
) -> dict[str, Any]:
    """Every distance in bins of the whole log, fitted stretches included."""
    logged = _joined([Prediction(p.position, p.velocity) for p in parts])
    time = np.concatenate([part.time for part in parts])
    bins = np.array_split(np.argsort(time), min(len(time) // _LEAST_IN_BIN, _MOST_BINS))
    half = parts[0].steps * parts[0].step / 2
    result: dict[str, Any] = {"time_s": [float(time[rows].mean() + half) for rows in bins]}
    for name, each in replays.items():
        predicted = _joined(each)
        found = [_overall(distances(_some(logged, r), _some(predicted, r))) for r in bins]
        result[name] = {metric: [scores[metric] for scores in found] for metric in METRICS}
    return result


def _joined(parts: list[Prediction]) -> Prediction:
    return Prediction(
        *map(np.concatenate, zip(*((p.position, p.velocity) for p in parts), strict=True))
    )


def _some(states: Prediction, rows: Any) -> Prediction:
    return Prediction(states.position[rows], states.velocity[rows])


def _warnings(
    robot: Robot, log: Log, request: GapRequest, summary: dict[str, Any], held_out: Windows
) -> list[str]:
    beyond = np.maximum(robot.lower - held_out.position, held_out.position - robot.upper)
    outside = ", ".join(np.array(robot.joints)[beyond.max(axis=(0, 1)) > 0.02])
    trained = request.hybrid is not None and fingerprint(log) in request.hybrid.logs
    errors = {name: each["multi_step"] for name, each in summary["overall"].items()}
    missed = errors.get("after", 0.0) > max(0.8 * errors["before"], 0.05 * summary["travel"])
    found = {
        "The identification was fitted to this log, so its figures are too good. Leave out "
        "--identified, or give another log.": fingerprint(log) in request.identified_logs,
        "The hybrid twin was chosen on these very stretches, so its figures are too good. Give "
        "another log.": trained,
        f"The log goes past the limits of {outside}. The engine stops a joint there and the "
        "identified model does not, so correct the limits first.": bool(outside)
        and not robot.has_free_base,
        "Identification removes little of the error, or none. Look for pushes, contacts, or a "
        "wrong unit or sign, or record richer motion.": missed,
    }
    return [text for text, applies in found.items() if applies]

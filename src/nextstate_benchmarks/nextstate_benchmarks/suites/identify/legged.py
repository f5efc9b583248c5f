"""Legged robots: a real Go2 in the air, and simulated Go1s whose true values are drawn."""

import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from nextstate.core.arrays import Array, column_rms
from nextstate.logs.log import Log
from nextstate.logs.reading import read_log
from nextstate.robot.description.description import load_description
from nextstate.robot.drafting.robot_file import draft_robot_file
from nextstate.robot.robot import Robot
from nextstate.sysid.offline.floor_fit import as_supported
from nextstate.sysid.offline.identification import Identification, identify
from nextstate.sysid.results.findings import summarise
from nextstate_benchmarks.playground_go1 import import_go1
from nextstate_benchmarks.suites import Request, Row, row
from nextstate_benchmarks.suites.identify import common
from nextstate_benchmarks.suites.identify.drawn_walkers import draw, hanging_log, walking_logs

_GO2_GAINS = {"stiffness": 20.0, "damping": 1.5}  # as its authors set them
_ROBOTS, _QUICK_ROBOTS, _SECONDS = 50, 2, 60.0
_FIRST_SEED = 1000  # those below were in view while the method was made
_DELAY_TARGET, _GAIN_TARGET = 0.002, 0.05  # s; of the true gain


def go2(folder: Path, request: Request) -> list[Row]:
    """On the robot file that ``init`` writes, with the gains that the log was made with."""
    path = folder.parents[1] / "robots/unitree_go2/go2.urdf"
    spec = draft_robot_file(str(path), path.with_suffix(".yaml"), kind="position").spec
    joints = [joint.model_copy(update=_GO2_GAINS) for joint in spec.joints]
    robot = Robot(spec.model_copy(update={"joints": joints}), load_description(path), path)
    result, seconds = common.timed(
        partial(_fit, robot, [read_log(folder / "go2_in_air.npz", robot)])
    )
    found, logged = result.full.parameters, result.held_out.position
    rotors = found.rotor_inertia.reshape(4, 3)  # by leg
    figures = {
        "stiffness_change": np.abs(found.stiffness - robot.servo.stiffness).max(),
        "least_gain": found.gain.min(),
        "greatest_gain": found.gain.max(),
        "rotor_ratio": np.max(rotors.max(axis=0) / rotors.min(axis=0)),
        "cpu_seconds": seconds,
    }
    errors = {name: column_rms((each - logged)[:, -1]) for name, each in result.predictions.items()}
    return [
        row("go2", "real", "description", "median_position_rms", np.median(errors["description"])),
        row("go2", "real", "nextstate", "median_position_rms", np.median(errors["full"])),
        row("go2", "real", "nextstate", "worst_position_rms", errors["full"].max()),
        *(row("go2", "real", "nextstate", *figure) for figure in figures.items()),
    ]


def drawn(support: str, folder: Path, request: Request) -> list[Row]:
    """``support`` is "hanging" or "walking", which the fit is not told."""
    with tempfile.TemporaryDirectory() as scratch:
        robot = import_go1(folder.parents[1], Path(scratch) / "go1")
        scores = []
        for index in range(_QUICK_ROBOTS if request.quick else _ROBOTS):
            request.progress(f"{support} robot {index + 1}")
            scores.append(score_drawn(robot, support, _FIRST_SEED + index))
    return [row(support, "drawn", "nextstate", *figure) for figure in pooled(scores).items()]


def score_drawn(robot: Robot, support: str, seed: int) -> dict[str, Array]:
    """One robot's errors, and for each of its numbers whether the interval covers the truth."""
    truth = draw(robot, seed)
    if support == "hanging":
        logs = [hanging_log(robot, truth, seed, _SECONDS)]
    else:
        logs = walking_logs(robot, truth, seed, _SECONDS)
    result, seconds = common.timed(partial(_fit, robot, logs))
    summary, values = summarise(result), truth.values(support == "walking")
    found = result.full.parameters
    scores = {
        "delay_error": np.abs(found.delay - values["delay"]),
        "gain_error": np.abs(found.gain / values["gain"] - 1),
        "support_found": np.array([summary["support"] == support]),
        "cpu_seconds": np.array([seconds]),
    }
    intervals = defaultdict(list, trunk=[(summary["trunk"] or {}).get("mass_interval", (0, 0))])
    for entry in summary["parameters"]:
        intervals[entry["term"]].append(entry["interval"])
    for term, true in values.items():
        low, high = np.transpose(intervals[term])
        scores[f"{term}_covered"] = (low <= true) & (true <= high)
    return scores


def pooled(scores: list[dict[str, Array]]) -> dict[str, float]:
    """Means over the robots and their joints, and the shares that meet the targets."""
    every = {name: np.array([each[name] for each in scores]) for name in scores[0]}
    delay, gain = every["delay_error"], every["gain_error"]
    figures = {
        "robots": len(scores),
        **{name: values.mean() for name, values in every.items()},
        "worst_delay_error": delay.max(),
        "worst_gain_error": gain.max(),
        "delays_within_2_ms": np.mean(delay < _DELAY_TARGET),
        "gains_within_5_percent": np.mean(gain < _GAIN_TARGET),
    }
    return {name: float(value) for name, value in figures.items()}


def _fit(robot: Robot, logs: list[Log]) -> Identification:
    return identify(as_supported(robot, logs), logs)

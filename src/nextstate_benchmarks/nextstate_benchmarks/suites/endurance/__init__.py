"""``bench endurance``: an hour of the graph under faults, and training on ten times the data."""

import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from nextstate.core import extras
from nextstate.core.errors import InputError
from nextstate.runtime import ros_support
from nextstate_benchmarks.suites import Request, Row, row
from nextstate_benchmarks.suites.endurance.fault_run import FaultRun, schedule
from nextstate_benchmarks.suites.endurance.workshop import EPISODE_SECONDS, Workshop

GRAPH, TRAINING = TASKS = ("iiwa", "training")
_SHIPPED_RATE = 100.0  # Hz
_GRAPH_EPISODES = 10  # behind the model that the graph runs


@dataclass(frozen=True)
class _Size:
    seconds: float  # of robot time, at least
    rounds: int  # of every fault
    rate: float  # Hz of the graph; half the shipped rate halves what an hour costs
    episodes: int  # of the smaller training; twelve are the demo's 59 s


_FULL, _QUICK = _Size(3600.0, 8, 50.0, 12), _Size(0.0, 1, _SHIPPED_RATE, 1)


def run(request: Request) -> dict[str, Any]:
    """Without ROS only training is measured, unless the graph was asked for by name."""
    size = _QUICK if request.quick else _FULL
    no_ros = request.wants(GRAPH) and ros_support.ros_unavailable_reason()
    if no_ros and request.task == GRAPH:
        raise InputError(no_ros)
    result: dict[str, Any] = {"notes": []}
    rows: list[Row] = []
    with tempfile.TemporaryDirectory(prefix="nextstate-endurance-") as name:
        workshop_at = cache(lambda rate: Workshop(Path(name, f"{rate:g}hz"), rate))
        if request.wants(TRAINING):
            request.progress(f"training on {10 * size.episodes} episodes, and on {size.episodes}")
            rows += _rows(TRAINING, _scaling(workshop_at(_SHIPPED_RATE), size.episodes))
        if no_ros:
            result["notes"].append(f"{GRAPH} was not run: {no_ros}")
        elif request.wants(GRAPH):
            request.progress("training the graph's model")
            shop = workshop_at(size.rate)
            fault_run = FaultRun(shop.robot, shop.gap, shop.model(_GRAPH_EPISODES), Path(name))
            result = fault_run.run(schedule(size.rounds), size.seconds, request.progress)
            rows += _rows(GRAPH, result.pop("metrics"))
    result["notes"] += filter(None, [extras.why_no_network()])
    return {"rows": rows, **result}


def _scaling(workshop: Workshop, episodes: int) -> dict[str, float]:
    """The larger training goes first, so that loading the libraries cannot flatter the ratio."""
    workshop.model(10 * episodes)
    workshop.model(episodes)
    larger, smaller = (workshop.training_seconds[count] for count in (10 * episodes, episodes))
    return {
        "data_seconds": episodes * EPISODE_SECONDS,
        "cpu_seconds": smaller,
        "cpu_seconds_tenfold_data": larger,
        "time_ratio_tenfold_data": larger / smaller,
    }


def _rows(task: str, metrics: dict[str, float]) -> list[Row]:
    return [row(task, "demo", "nextstate", name, value) for name, value in metrics.items()]

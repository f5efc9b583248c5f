"""Whether the base estimator and the inverse model do harm on ground that is not flat.

A walker's own task runs every method, with the robot as described and with one that is off. The
tasks ``gazebo`` and ``odometry`` run every walker that is off, without a model. In all of those, a
walker meets the first step at much the same point of its stride, so ``first_step`` moves that step.
"""

import importlib.util
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

from nextstate.core.errors import InputError
from nextstate.robot.robot import Robot
from nextstate_benchmarks.intervals import interval
from nextstate_benchmarks.suites import Request, Row, row
from nextstate_benchmarks.suites.terrain.cases import GROUNDS, TERRAIN_WALKERS, Walker
from nextstate_benchmarks.suites.terrain.runs import METHODS, Walk, train, walks

TASKS = (*(walker.name for walker in TERRAIN_WALKERS), "gazebo", "odometry", "first_step")
_FIRST_SEED = 1000  # those below served in development
_SEEDS, _QUICK_SEEDS = 4, 1  # on each ground
_STRIDE = 0.5  # m, over which the first step is moved
_TRIPS = "g1"  # the one walker that sometimes, and not always, trips on it

Case = tuple[str, str, dict[str, list[Walk]]]  # a task, a gap, and each method's walks


def run(request: Request) -> dict[str, Any]:
    """Every method meets the same ground, commands and noise."""
    rows: list[Row] = []
    notes: list[str] = []
    cases = []
    for task, gap, by_method in _cases(request, notes):
        request.progress(f"{task}, {gap}: done")
        rows += _rows(task, gap, by_method)
        runs = {method: [asdict(walk) for walk in each] for method, each in by_method.items()}
        cases.append({"task": task, "gap": gap, "walks": runs})
    return {"rows": rows, "cases": cases, "notes": notes}


def _cases(request: Request, notes: list[str]) -> Iterator[Case]:
    seeds = _QUICK_SEEDS if request.quick else _SEEDS
    has_gazebo = importlib.util.find_spec("sdformat14") is not None
    if request.wants("gazebo") and not has_gazebo:
        notes.append("Left out: gazebo, which is not installed.")
    for walker in TERRAIN_WALKERS:
        moves_step = walker.name == _TRIPS and request.wants("first_step")
        if not (moves_step or any(map(request.wants, (walker.name, "gazebo", "odometry")))):
            continue
        robot, with_odometry = walker.robot(request.data), walker.robot(request.data, "odom")
        if robot is None or with_odometry is None:
            notes.append(f"Left out, since --data (or NEXTSTATE_DATA) lacks it: {walker.name}.")
            continue
        if request.wants(walker.name):
            for gap, is_off in (("as described", False), ("off", True)):
                yield walker.name, gap, _with_a_model(walker, robot, is_off, seeds, notes)
        plain = ("direct", "no_model")
        if moves_step:
            yield "first_step", walker.name, _at_every_distance(walker, robot, plain, 5 * seeds)
        if request.wants("gazebo") and has_gazebo:
            yield "gazebo", walker.name, _on_every_ground(walker, robot, True, plain, 1, "gazebo")
        if request.wants("odometry"):
            yield "odometry", walker.name, _on_every_ground(walker, with_odometry, True, plain, 1)


def _with_a_model(
    walker: Walker, robot: Robot, is_off: bool, seeds: int, notes: list[str]
) -> dict[str, list[Walk]]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, methods = Path(scratch, "model"), list(METHODS)
        try:
            train(robot, [walker.gap(robot, ground, is_off) for ground in GROUNDS], folder)
        except InputError as error:
            notes.append(f"{walker.name} has no model: {error}")
            methods.remove("model")
        return _on_every_ground(walker, robot, is_off, methods, seeds, model=folder)


def _on_every_ground(
    walker: Walker,
    robot: Robot,
    is_off: bool,
    methods: Sequence[str],
    count: int,
    engine: str = "mujoco",
    model: Path | None = None,
) -> dict[str, list[Walk]]:
    by_method: dict[str, list[Walk]] = {method: [] for method in methods}
    for index, ground in enumerate(GROUNDS):
        gap = walker.gap(robot, ground, is_off)
        seeds = [_FIRST_SEED + index + number * len(GROUNDS) for number in range(count)]
        for method, done in by_method.items():
            done += walks(robot, gap, method, seeds, engine, model)
    return by_method


def _at_every_distance(
    walker: Walker, robot: Robot, methods: Sequence[str], count: int
) -> dict[str, list[Walk]]:
    gaps = [walker.gap(robot, "steps", True, _STRIDE * (n + 0.5) / count) for n in range(count)]
    return {
        method: [walks(robot, gap, method, [2 * _FIRST_SEED + n])[0] for n, gap in enumerate(gaps)]
        for method in methods
    }


def _rows(task: str, gap: str, by_method: dict[str, list[Walk]]) -> Iterator[Row]:
    direct = [walk.reward for walk in by_method["direct"]]
    for method, runs in by_method.items():
        figures = {
            "reward": fmean(walk.reward for walk in runs),
            "falls": sum(walk.fell for walk in runs),
            "velocity_error": fmean(walk.velocity_error for walk in runs),
        }
        if method != "direct":  # run by run, as a share of direct's mean
            gains = [(w.reward - d) / fmean(direct) for w, d in zip(runs, direct, strict=True)]
            figures["over_direct"] = fmean(gains)
            figures |= {f"over_direct_{end}": value for end, value in interval(gains).items()}
        yield from (row(task, gap, method, name, value) for name, value in figures.items())

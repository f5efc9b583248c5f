"""``bench export``: does a policy that is trained on the exported Hopper transfer better?

Each seed draws a target, records the shipped policy on it, and goes through ``train`` and
``export``. That policy then trains on, for the same steps, on the description and on the export.
The description gets ranges as wide as the export's, so that only the identified values differ.
"""

import json
import statistics
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from nextstate.control.model_files import save_model
from nextstate.core import schema
from nextstate.core.ticks import EpisodePlan
from nextstate.learning.fit_floating import fit_floating
from nextstate.logs.segments import to_segments
from nextstate.rl.job import Job
from nextstate.rl.recipe import Recipe
from nextstate.rl.trainer import train
from nextstate.robot.description.description import load_description
from nextstate.robot.robot import Robot, load_robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate.sysid.export.folder import VALUES, export
from nextstate_benchmarks.intervals import interval
from nextstate_benchmarks.suites import Request, Row, row
from nextstate_benchmarks.suites.training.scoring import mean_return
from nextstate_benchmarks.suites.training.tasks import Task, hopper

TASKS = ("hopper",)
DESCRIPTION, EXPORTED = "description", "exported"
_SEEDS, _QUICK_SEEDS = 10, 5
_SCORED = (4, 8.0)  # episodes, and s of each

Ranges = dict[str, tuple[float, float]]
Returns = dict[str, dict[str, float]]  # by method, then "own" simulator and "target"


def run(request: Request) -> dict[str, Any]:
    """The gap is a policy's return in the simulator that it trained in, less that on the target."""
    results = []
    seeds = range(_QUICK_SEEDS if request.quick else _SEEDS)
    for seed, result in zip(seeds, run_seeds(hopper(request.quick), seeds), strict=True):
        request.progress(f"seed {seed}: {result}")
        results.append(result)
    return {"rows": summarise(results), "seeds": results}


def summarise(results: list[Returns]) -> list[Row]:
    """Means with 95 % intervals. The difference is paired by target."""
    columns = {}
    for method in (DESCRIPTION, EXPORTED):
        columns[method, "target_return"] = [each[method]["target"] for each in results]
        columns[method, "gap"] = [each[method]["own"] - each[method]["target"] for each in results]
    for metric in ("target_return", "gap"):
        pairs = zip(columns[EXPORTED, metric], columns[DESCRIPTION, metric], strict=True)
        columns["difference", metric] = [ours - theirs for ours, theirs in pairs]
    return [
        row(TASKS[0], "random", method, metric, statistics.fmean(values)) | interval(values)
        for (method, metric), values in columns.items()
    ]


def run_seeds(task: Task, seeds: Iterable[int]) -> Iterator[Returns]:
    """One target for each."""
    for seed in seeds:
        with tempfile.TemporaryDirectory() as scratch:
            yield _run_seed(task, seed, Path(scratch).resolve())


def _draw_target(seed: int) -> Gap:
    rng = np.random.default_rng([seed, 0xE4907])
    return Gap(
        effects=[
            fx.Payload(mass=rng.uniform(1.0, 4.0), offset=(0.0, 0.0, 0.0)),
            fx.MotorGain(gain=rng.uniform(0.7, 0.9)),
            fx.Friction(dry=rng.uniform(0.0, 4.0)),
            fx.Delay(seconds=0.002 * int(rng.integers(4, 11))),
            fx.SensorNoise(position=5e-4, velocity=0.02),
        ]
    )


def _run_seed(task: Task, seed: int, folder: Path) -> Returns:
    robot, gap, (episodes, seconds) = task.robot(), _draw_target(seed), task.logged
    with closing(InProcessRig(robot, gap)) as rig:
        plans = (EpisodePlan(2 * index + 1, seconds, exploration=1) for index in range(episodes))
        logs = [rig.run_episode(plan).log for plan in plans]
    segments = [segment for log in logs for segment in to_segments(log, robot)]
    save_model(fit_floating(robot, segments), robot, folder / "model")
    export(folder / "model", robot, "mjlab", folder / "export")
    exported, ranges, motors = _read_export(robot, folder / "export")
    arms = {DESCRIPTION: (robot, _centred(ranges), Gap()), EXPORTED: (exported, ranges, motors)}
    returns = {}
    for method, (simulated, spans, own) in arms.items():
        data = task.recipe | {"seed": seed, "methods": ["fine_tune"], "ranges": spans}
        recipe = schema.validate(Recipe, data, method)
        summary = train(Job(simulated, recipe, folder / "recipe.yaml", folder / method, cores=1))
        trained = load_robot(summary["robot"])
        returns[method] = {
            "own": mean_return(trained, simulated, own, _SCORED),
            "target": mean_return(trained, robot, gap, _SCORED),
        }
    return returns


def _read_export(robot: Robot, folder: Path) -> tuple[Robot, Ranges, Gap]:
    """From its files alone: the robot, the ranges, and what our simulator takes from no MJCF."""
    values = json.loads((folder / VALUES).read_text("utf-8"))
    joints = [
        joint.model_copy(
            update={"rotor_inertia": values["joints"][joint.name]["armature"]["value"]}
        )
        for joint in robot.spec.joints
    ]
    path = folder / values["mjcf"]
    spec = robot.spec.model_copy(update={"description": str(path), "joints": joints})
    gains = [joint["motor_gain"] for joint in values["joints"].values()]
    masses = [body["mass"] for body in values["bodies"].values()]
    gravity, lag = values["gravity"] / 9.81, values["lag"]
    ranges = {
        "motor_gain": np.mean([each["range"] for each in gains], axis=0),
        "mass": np.sum([each["range"] for each in masses], 0) / sum(m["value"] for m in masses),
        "delay": values["delay"]["range"],
        "lag": (lag, lag),
        "gravity": (gravity, gravity),
    }
    motors = Gap(
        effects=[
            fx.MotorGain(gain=[each["value"] for each in gains]),
            fx.Delay(seconds=values["delay"]["value"]),
            fx.Lag(time_constant=lag),
            fx.Gravity(scale=gravity),
        ]
    )
    exported = Robot(spec, load_description(path), robot.path)
    return (
        exported,
        {name: (float(low), float(high)) for name, (low, high) in ranges.items()},
        motors,
    )


def _centred(ranges: Ranges) -> Ranges:
    """As wide, around the description. A delay can only be added."""
    (weakest, strongest), (least, most) = ranges["motor_gain"], ranges["delay"]
    half = (strongest - weakest) / (strongest + weakest)
    return {
        "motor_gain": (1 - half, 1 + half),
        "mass": ranges["mass"],
        "delay": (0.0, most - least),
    }

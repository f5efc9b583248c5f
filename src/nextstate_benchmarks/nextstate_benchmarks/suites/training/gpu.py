"""How much of MuJoCo Warp's own speed is left in the trainer's rollouts, on the Go1."""

import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import torch
from stable_baselines3.common.logger import Logger

from nextstate.core import schema
from nextstate.learning.descent import training_device
from nextstate.rl.job import Job
from nextstate.rl.learner import Learner, training_world
from nextstate.rl.recipe import SHIPPED, Recipe
from nextstate_benchmarks.playground_go1 import import_go1
from nextstate_benchmarks.suites import row

TASK = "gpu"


def run(data: Path, quick: bool, progress: Callable[[str], None]) -> dict[str, list[Any]]:
    """With the shipped recipe's ranges, noise and rewards, after it has learned for a while.

    ``engine`` steps the same robots on from where each rollout left them, and does nothing else.
    """
    device = training_device()
    robots, warm_up, timed = (4096, 100, 20) if device.type == "cuda" else (32, 1, 2)
    recipe = schema.read_yaml(SHIPPED / "quadruped.yaml") | {"physics": "warp", "steps": 10**9}
    recipe["ppo"] |= {"robots": robots, "batch": robots * recipe["ppo"]["horizon"] // 4}
    progress(f"{TASK}: {robots} robots on {device}")
    with tempfile.TemporaryDirectory() as name:
        robot, folder = import_go1(data, Path(name) / "go1"), Path(name) / "run"
        job = Job(robot, schema.validate(Recipe, recipe, TASK), folder / "recipe.yaml", folder)
        with closing(training_world(job, 0)) as world:
            world.reset(staggered=True)
            learner = Learner(job, world, Logger(None, []))
            for _ in range(max(warm_up // 4, 1) if quick else warm_up):
                learner.iterate()
            seconds = _timed(learner, timed)
    steps = timed * learner.stride
    rows = [
        row(TASK, "none", key, "steps_per_second", steps / each) for key, each in seconds.items()
    ]
    rows.append(row(TASK, "none", "rollouts", "share", seconds["engine"] / seconds["rollouts"]))
    where = "no GPU, so this says nothing of one"
    if device.type == "cuda":
        where = torch.cuda.get_device_name(device)
    return {"rows": rows, "notes": [f"{TASK}: {robots} robots, with {where}."]}


def _timed(learner: Learner, rollouts: int) -> dict[str, float]:
    seconds = dict.fromkeys(("engine", "rollouts", "training"), 0.0)
    bodies: Any = learner.world.fleet.bodies
    update, ends = learner.ppo.train, []

    def timed_update() -> None:
        ends.append(_now())
        update()

    learner.ppo.train = timed_update
    for _ in range(rollouts):
        started = _now()
        learner.iterate()
        updated = _now()
        for _ in range(learner.job.recipe.ppo.horizon):
            bodies.rollouts.advance()
        seconds["engine"] += _now() - updated
        seconds["rollouts"] += ends[-1] - started
        seconds["training"] += updated - started
    return seconds


def _now() -> float:
    """Once the GPU has done all that it was given."""
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.monotonic()

"""A Go1 learns to walk from scratch, and is then run in the engine that it has never seen."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from nextstate.core import schema
from nextstate.core.arrays import rms
from nextstate.core.ticks import EpisodePlan
from nextstate.policy.learned.goals import Goals
from nextstate.rl.recipe import SHIPPED
from nextstate.robot.robot import Robot
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate_benchmarks.playground_go1 import import_go1
from nextstate_benchmarks.sensors import MEMS_IMU
from nextstate_benchmarks.suites import Row, row
from nextstate_benchmarks.suites.training import weak_leg
from nextstate_benchmarks.suites.training.walks import STACKS, trained, velocities

TASK = "walker"
GAP = Gap(effects=[fx.Delay(seconds=0.02), fx.SensorNoise(position=0.005, velocity=0.3), MEMS_IMU])
_DURATION, _SETTLING = 20.0, 1.0  # s of an episode, and after each new command


def run(data: Path, quick: bool, progress: Callable[[str], None]) -> dict[str, list[Any]]:
    """Of Playground's export, only the robot and the list of observations are used to train."""
    recipe = schema.read_yaml(SHIPPED / "quadruped.yaml") | ({"steps": 700_000} if quick else {})
    with tempfile.TemporaryDirectory() as name:
        playground = import_go1(data, Path(name) / "go1")
        progress(f"{TASK}: training for {recipe['steps']:,} steps")
        ours, costs = trained(playground, recipe, Path(name) / "quadruped")
        rows = [row(TASK, "none", "quadruped", *cost) for cost in costs.items()]
        for method, robot in (("quadruped", ours), ("playground", playground)):
            progress(f"{TASK}: running {method}")
            rows += score(robot, method, 2 if quick else 6)
    return {"rows": rows}


def score(robot: Robot, method: str, episodes: int) -> list[Row]:
    """In PyBullet, with the base estimated from the IMU and the legs."""
    rows = []
    for ending, layers in STACKS.items():
        plans = [EpisodePlan(2 * index + 2, _DURATION, layers=layers) for index in range(episodes)]
        found = np.array([velocities(robot, GAP, plan, "pybullet") for plan in plans])
        times = robot.period * np.arange(found.shape[1])
        goals = [Goals(robot, plan.seed) for plan in plans]
        wanted = np.array([[each.at(time).velocity for time in times] for each in goals])
        is_settled = times % robot.spec.task.hold_time >= _SETTLING
        moved, asked = np.nan_to_num(found[:, is_settled]), wanted[:, is_settled]
        figures = {
            "falls": np.isnan(found[:, -1, 0]).mean(),
            "speed_error": rms(np.linalg.norm((moved - asked)[..., :2], axis=-1)),
            "turning_error": rms((moved - asked)[..., 2]),
            "speed_share": (moved * asked)[..., :2].sum() / (asked[..., :2] ** 2).sum(),
        }
        rows += [row(TASK, "pybullet", method + ending, *each) for each in figures.items()]
    legs = {leg: f"{leg}_*" for leg in ("FR", "FL", "RR", "RL")}
    return rows + weak_leg.score(TASK, robot, method, legs, 1)  # with no noise, all seeds are alike

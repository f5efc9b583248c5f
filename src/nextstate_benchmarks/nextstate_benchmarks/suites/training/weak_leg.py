"""A leg loses half its torque in mid-run. How much of the speed is back two seconds later?"""

import tempfile
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from nextstate.core import schema
from nextstate.core.ticks import EpisodePlan
from nextstate.rl.recipe import SHIPPED
from nextstate.robot.robot import Robot, load_robot
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate_benchmarks.suites import Row, row
from nextstate_benchmarks.suites.training.walks import STACKS, trained, velocities

TASK = "weak_leg"
_LOSS, _END = 6.0, 12.0  # s
_BEFORE, _REGAINED, _HELD = (-2.0, 0.0), (1.0, 2.0), (2.0, 6.0)  # s from the loss
_COMMAND = (0.8, 0.0, 0.0)  # for a robot that takes one
_LEGS = {"back": "b*", "front": "f*"}
_METHODS: dict[str, list[Any]] = {
    "randomised": [],
    "rma_headroom": [{"kind": "rma", "headroom": 2, "share": 0.1}],
}


def run(quick: bool, progress: Callable[[str], None]) -> dict[str, list[Any]]:
    """On Half-Cheetah, which has no servos to make up for it. Methods go on from its policy."""
    robot, episodes = load_robot("half_cheetah"), 2 if quick else 5
    base = robot.spec.base.model_copy(update={"state": "odom"})
    robot = Robot(robot.spec.model_copy(update={"base": base}), robot.description, robot.path)
    recipe = schema.read_yaml(SHIPPED / "half_cheetah.yaml")
    recipe["steps"], recipe["ppo"]["noise"] = 300_000 if quick else 1_500_000, 0.3
    recipe["ranges"] = {"joint_gain": dict.fromkeys(_LEGS.values(), (0.4, 1.1))}
    rows = score(TASK, robot, "nominal", _LEGS, episodes)
    with tempfile.TemporaryDirectory() as name:
        for method, lines in _METHODS.items():
            progress(f"{TASK}: {method}")
            own = recipe | {"methods": ["fine_tune", *lines]}
            rows += score(
                TASK, trained(robot, own, Path(name) / method)[0], method, _LEGS, episodes
            )
    return {"rows": rows}


def score(
    task: str, robot: Robot, method: str, legs: Mapping[str, str], episodes: int
) -> list[Row]:
    """``legs`` are patterns of joints' names. A robot that falls or is stopped has no speed."""
    rows = []
    for leg, pattern in legs.items():
        weak = {joint: 0.5 for joint in robot.joints if fnmatchcase(joint, pattern)}
        gap = Gap(effects=[fx.MotorGain(gain=weak, start=_LOSS)])
        for ending, layers in STACKS.items():
            plans = (
                EpisodePlan(2 * index + 2, _END, layers=layers, velocity=_COMMAND)
                for index in range(episodes)
            )
            speeds = np.array([velocities(robot, gap, plan)[:, 0] for plan in plans])
            since = robot.period * np.arange(speeds.shape[1]) - _LOSS
            before, regained, held = (
                np.nan_to_num(speeds[:, (since >= first) & (since < last)]).mean()
                for first, last in (_BEFORE, _REGAINED, _HELD)
            )
            figures = {"speed": before, "falls": np.isnan(speeds[:, -1]).mean()}
            if before > 0:
                figures |= {"regained": regained / before, "held": held / before}
            rows += [row(task, f"weak_{leg}", method + ending, *each) for each in figures.items()]
    return rows

"""Hopper's adaptive policies, when they may use all the torque that its motors have."""

import tempfile
from collections import defaultdict
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from nextstate.robot.robot import Robot
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate_benchmarks.intervals import interval
from nextstate_benchmarks.suites import row
from nextstate_benchmarks.suites.training import tasks
from nextstate_benchmarks.suites.training.scoring import mean_return
from nextstate_benchmarks.suites.training.walks import trained

TASK = "headroom"
_SEEDS, _SCORED = 5, (6, 8.0)
_HEADROOM = 2.0
_RMA = {"kind": "rma", "history": 0.25, "share": 0.08, "headroom": _HEADROOM}
# The mass and the gain of ``outside``, with a delay that the ranges hold.
_HEAVY = Gap(effects=[fx.Mass(scale=1.4), fx.MotorGain(gain=0.7), fx.Delay(seconds=0.012)])


def run(quick: bool, progress: Callable[[str], None]) -> dict[str, list[Any]]:
    """With the task ``hopper``'s recipe, and its targets as ``mean``. 1 is the shipped policy."""
    task = tasks.hopper(quick)
    robot, scores = task.robot(), defaultdict(list)
    source = mean_return(robot, robot, Gap(), _SCORED)
    methods: dict[str, tuple[Robot, list[Any]]] = {
        "randomised": (robot, []),
        "randomised_wide": (_with_wider_clip(robot), []),
        "rma_headroom": (robot, [_RMA]),
        "foresight": (robot, [tasks.FORESIGHT]),
    }
    for seed, (method, (start, lines)) in product(range(_SEEDS), methods.items()):
        own = {"seed": seed, "ranges": task.ranges, "methods": ["fine_tune", *lines]}
        with tempfile.TemporaryDirectory() as name:
            result = trained(start, task.recipe | own, Path(name) / method)[0]
            found = {
                target: mean_return(result, robot, gap, _SCORED) / source
                for target, gap in (task.targets | {"heavy": _HEAVY}).items()
            }
        found["mean"] = float(np.mean([found[target] for target in task.targets]))
        for target, score in found.items():
            scores[target, method].append(score)
        figures = ", ".join(f"{target} {score:.2f}" for target, score in found.items())
        progress(f"{TASK}: {method}, seed {seed}: {figures}")
    for target, baseline in product((*task.targets, "mean"), ("randomised", "randomised_wide")):
        lead = np.subtract(scores[target, "foresight"], scores[target, baseline])
        scores[target, f"foresight-{baseline}"] = lead.tolist()  # seed by seed
    return {
        "rows": [row(TASK, *key, "score", float(np.mean(each))) for key, each in scores.items()],
        "intervals": [
            {"task": TASK, "gap": gap, "method": method, "seeds": each} | interval(each)
            for (gap, method), each in scores.items()
        ],
    }


def _with_wider_clip(robot: Robot) -> Robot:
    policy = robot.spec.policy
    action = policy.action.model_copy(update={"clip": (-_HEADROOM, _HEADROOM)})
    spec = robot.spec.model_copy(update={"policy": policy.model_copy(update={"action": action})})
    return Robot(spec, robot.description, robot.path)

"""Finds the noise, lag and payload at which a legged task's policy keeps half its return.

    ./run exec python benchmarks/size_gaps.py hopper [--data DIR]

It starts from the sizes in nextstate_benchmarks/transfer/tasks.py, where its results go. Only
direct transfer is run.
"""

import argparse
import math
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

from nextstate.core.ticks import DIRECT, EpisodePlan
from nextstate.demo.baseline import Direct
from nextstate_benchmarks.suites.transfer.episodes import run_episode
from nextstate_benchmarks.suites.transfer.rigs import Setting, rig_for
from nextstate_benchmarks.suites.transfer.tasks import (
    SIZES,
    Sizes,
    load_task,
    source_setting,
    target_setting,
)

_STEP = 2.0  # in the size's logarithm, for each unit of score, at first


def direct_return(setting: Setting, episode: int) -> float:
    """On seeds that the benchmark neither tunes nor scores on."""
    plan = EpisodePlan(9000 + episode, setting.robot.spec.task.duration, layers=DIRECT)
    with rig_for(setting, Direct()) as rig:
        return run_episode(rig, setting.robot, plan).gain


def main() -> None:
    """Robbins-Monro: an episode either falls or not, so bisection would follow chance."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--episodes", type=int, default=20)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        robot = load_task(arguments.task, arguments.data, Path(scratch))
        source = direct_return(source_setting(robot), 0)
        for gap, size in asdict(SIZES[arguments.task]).items():
            scores = []
            for episode in range(arguments.episodes):
                setting = target_setting(robot, gap, replace(Sizes(1, 1, 1), **{gap: size}))
                scores.append(direct_return(setting, episode) / source)
                size *= math.exp(_STEP / (episode + 4) * (scores[-1] - 0.5))
            late = scores[len(scores) // 2 :]
            print(f"{gap}: {size:.3g}; the later episodes scored {sum(late) / len(late):.2f}")


if __name__ == "__main__":
    main()

"""One walk under each method, scored on the target's true state."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import DIRECT, Base, EpisodePlan, Layers, State
from nextstate.learning.from_logs import train_from_logs
from nextstate.policy.learned.goals import Goal, task_reward
from nextstate.policy.learned.policy import LearnedPolicy
from nextstate.robot.robot import Robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.target import Target
from nextstate_benchmarks.suites.terrain.cases import velocity_command

METHODS = ("true_base", "direct", "no_model", "model")
DURATION = 6.0  # s
_LOGS, _MOST_LOGS, _FIRST_LOG = 24.0, 15, 500_000  # s, runs, and a seed that is never scored


@dataclass(frozen=True)
class Walk:
    """``reward`` is the task's, per tick of a whole run, and without the cost of actions."""

    reward: float
    fell: bool  # or was stopped
    velocity_error: float  # m/s, RMS, of the base that the policy was given


def walks(
    robot: Robot,
    gap: Gap,
    method: str,
    seeds: Sequence[int],
    engine: str = "mujoco",
    model: Path | None = None,
) -> list[Walk]:
    """``true_base`` is the policy alone, told its velocity and its height above the ground."""
    if method == "true_base":
        with closing(Target(make_engine(engine, robot), gap)) as target:
            return [_score(robot, target, seed, _alone(robot, target, seed)) for seed in seeds]
    layers = DIRECT if method == "direct" else Layers()
    with closing(InProcessRig(robot, gap, engine)) as rig:
        rig.load_model(model if method == "model" else None)
        return [_score(robot, rig.target, seed, _stacked(rig, seed, layers)) for seed in seeds]


def train(robot: Robot, gaps: Sequence[Gap], folder: Path) -> None:
    """Make a model from runs with none, on each ground in turn."""
    logs, left = [], _LOGS
    for seed, gap in zip(range(_FIRST_LOG, _FIRST_LOG + _MOST_LOGS), cycle(gaps)):
        with closing(InProcessRig(robot, gap)) as rig:
            logs.append(log := rig.run_episode(_plan(seed, Layers())).log)
        if (left := left - float(log.time[-1] - log.time[0])) < 0.5:
            break
    train_from_logs(robot, logs, folder, 0, lambda message: None)


def _plan(seed: int, layers: Layers) -> EpisodePlan:
    return EpisodePlan(seed, DURATION, layers=layers, velocity=velocity_command(seed))


def _alone(robot: Robot, target: Target, seed: int) -> Iterator[Base]:
    policy, command = LearnedPolicy(robot), np.array(velocity_command(seed))
    target.reset(seed)
    for tick in range(round(DURATION / robot.period)):
        state = target.measure()
        base = _above_ground(state, target)
        goal = Goal(tick * robot.period, command, np.zeros(3))
        target.step(policy.act(replace(state, base=base), goal))
        yield base


def _stacked(rig: InProcessRig, seed: int, layers: Layers) -> Iterator[Base]:
    for step in rig.steps(_plan(seed, layers)):
        if not step.mode.in_control:
            return
        yield step.measurement.state.floating_base


def _score(robot: Robot, target: Target, seed: int, given: Iterator[Base]) -> Walk:
    goal = Goal(0.0, np.array(velocity_command(seed)), np.zeros(3))
    before, ticks = robot.at_rest(robot.start_pose(seed)), round(DURATION / robot.period)
    rewards: list[Array] = []
    misses = [0.0]
    for base in given:
        after = target.true_state()
        if len(rewards) == ticks or robot.scene.has_fallen(_above_ground(after, target)):
            break
        rewards.append(task_reward(robot, before, np.zeros(1), after, goal))
        misses.append(math.dist(base.velocity, before.floating_base.velocity))
        before = after
    error = math.sqrt(np.mean(np.square(misses)))
    return Walk(float(np.sum(rewards)) / ticks, len(rewards) < ticks, error)


def _above_ground(state: State, target: Target) -> Base:
    base = state.floating_base
    return replace(base, position=base.position - np.array([0.0, 0.0, target.ground_level()]))

"""A policy's return on a simulated target, alone or with the inverse model on top."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import EpisodePlan, State
from nextstate.policy.learned.goals import Goal, Goals, task_reward
from nextstate.policy.learned.interface import Actions
from nextstate.policy.learned.policy import LearnedPolicy
from nextstate.robot.robot import Robot
from nextstate.runtime.lockstep import LockstepLoop
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.target import Target

_Tick = tuple[State, Array, State]  # the true state, the command that was sent, and the next


def mean_return(
    robot: Robot, described: Robot, gap: Gap, scored: tuple[int, float], model: Path | None = None
) -> float:
    """The target is the described robot plus the gap, whatever ``robot`` has been fitted to."""
    plans, target = _plans(scored), Target(make_engine(described.source_engine, described), gap)
    if model is None:
        policy = LearnedPolicy(robot)
        with closing(target):
            earned = [_earned(robot, plan, _alone(target, policy, robot, plan)) for plan in plans]
        return float(np.mean(earned))
    with closing(LockstepLoop(robot, target)) as rig:
        rig.load_model(model)
        return float(
            np.mean([_earned(robot, plan, _corrected(rig, target, plan)) for plan in plans])
        )


def idle_return(robot: Robot, scored: tuple[int, float]) -> float:
    """What a score of zero stands for: holding still where the task is a cost, else nothing."""
    return float(np.mean([_earned(robot, plan, iter(())) for plan in _plans(scored)]))


def _plans(scored: tuple[int, float]) -> list[EpisodePlan]:
    """With even seeds, on which nothing has learned."""
    return [EpisodePlan(2 * index + 2, scored[1]) for index in range(scored[0])]


def _alone(
    target: Target, policy: LearnedPolicy, robot: Robot, plan: EpisodePlan
) -> Iterator[_Tick]:
    target.reset(plan.seed)
    policy.reset()
    if not robot.has_free_base:  # as under the monitor; a first command would skip the delay
        still = target.measure().stilled()
        target.step(robot.servo.command(robot.dynamics.gravity(still.position), still))
    goals, tick = Goals(robot, plan.seed), 0
    while True:
        before = target.true_state()
        command = policy.act(target.measure(), goals.at(tick * robot.period))
        target.step(command)
        tick += 1
        yield before, command, target.true_state()


def _corrected(rig: LockstepLoop, target: Target, plan: EpisodePlan) -> Iterator[_Tick]:
    before = None
    for step in rig.steps(plan):
        if rig.planner.has_started and before is not None:
            if step.command is None or not step.mode.in_control:
                return
            yield before, step.command, target.true_state()
        before = target.true_state()


def _earned(robot: Robot, plan: EpisodePlan, ticks: Iterator[_Tick]) -> float:
    """Effort is charged for what the motors were sent, so the inverse model's is not free."""
    goals, actions, total = Goals(robot, plan.seed), Actions(robot), 0.0
    idle = actions.command(np.zeros(actions.size))
    scale = actions.command(np.ones(actions.size)) - idle
    still = robot.at_rest()
    for tick in range(round(plan.duration / robot.period)):
        goal: Goal = goals.at(tick * robot.period)
        before, command, after = next(ticks, (still, idle, still))
        if after.base is not None and (after is still or robot.scene.has_fallen(after.base)):
            break
        total += float(task_reward(robot, before, (command - idle) / scale, after, goal))
    return total

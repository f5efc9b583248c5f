"""Trying a floating robot's model in closed loop, and dropping the layers that do harm."""

import math
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from nextstate.control.model import LAYERS, Model
from nextstate.core.arrays import Array
from nextstate.core.ticks import DIRECT, Base, EpisodePlan, Layers, Outcome, State
from nextstate.learning.fit_floating import LoggedTick, hindsight, logged_transitions
from nextstate.logs.log import Segment
from nextstate.policy.learned.goals import Goals, task_reward
from nextstate.robot.robot import Robot
from nextstate.runtime.lockstep import LockstepLoop
from nextstate.sim.floating.identified import IdentifiedSimulator

_RUNS, _SECONDS, _SETTLE = 2, 3.5, 1.0
_MOST_JITTER = 1.5  # times direct's, unless the robot clearly does better for it
_CLEAR = 0.05  # of direct's reward; two short runs differ by less for no reason
_LOGGED_TICKS = 600
_QUIET_TICKS = 20  # the length of the stretch from which the sensors' noise is taken
_TORQUE_TIME = 0.2  # s over which the unexplained torque changes
_MEDIAN_SIZE = 0.6745  # of a normal variable, in standard deviations
_ORIENTATION = slice(3, 7)


@dataclass(frozen=True)
class Walking:
    """How one method did."""

    runs: int
    falls: int
    jitter: float | None  # RMS of the command's second difference; None if no run settled
    reward: float  # the task's, per tick; a fallen robot earns nothing


def try_floating_model(
    robot: Robot, model: Model, held_out: list[Segment], seed: int
) -> tuple[frozenset[str], dict[str, Walking]]:
    """The layers to keep, and what to expect of "direct", "no_model" and "model".

    A layer that has nothing to correct stays: it changes no command until something changes.
    """
    base = robot.spec.base.model_copy(update={"state": "odom"})  # the logs' base is the estimate
    robot = Robot(robot.spec.model_copy(update={"base": base}), robot.description, robot.path)
    logged = logged_transitions(robot, held_out, _LOGGED_TICKS) if held_out else []
    plant = _IdentifiedPlant(robot, model, logged)
    with closing(LockstepLoop(robot, plant)) as loop:

        def walk(tried: Model | None, layers: Layers) -> Walking:
            loop.use_model(tried)
            return _walk(loop, robot, layers, seed)

        direct, no_model = walk(None, DIRECT), walk(None, Layers())
        kept = LAYERS if model.network else LAYERS - {"network"}
        result = walk(replace(model, layers=kept), Layers())
        if "network" in kept:
            without = walk(replace(model, layers=kept - {"network"}), Layers())
            if result.falls > without.falls or result.reward <= without.reward:
                kept, result = kept - {"network"}, without
        for layer in ("network", "observer", "physics", "estimator"):  # the noisiest first
            if layer in kept and _does_harm(result, direct):
                kept -= {layer}
                result = walk(replace(model, layers=kept), Layers()) if kept else direct
    return kept, {"direct": direct, "no_model": no_model, "model": result}


def _does_harm(ours: Walking, direct: Walking) -> bool:
    if ours.falls != direct.falls:
        return ours.falls > direct.falls
    if abs(ours.reward - direct.reward) > _CLEAR * abs(direct.reward):
        return ours.reward < direct.reward
    return (ours.jitter or 0.0) > _MOST_JITTER * (direct.jitter or math.inf)


def _walk(loop: LockstepLoop, robot: Robot, layers: Layers, seed: int) -> Walking:
    falls, reward = 0, 0.0
    bends: list[Array] = []
    for run in range(_RUNS):
        plan = EpisodePlan(_RUNS * seed + run, _SECONDS, layers=layers)
        steps = [step for step in loop.steps(plan) if step.mode.in_control]
        falls += loop.planner.outcome is not Outcome.COMPLETED
        commands = np.array([step.command for step in steps])
        bends += list(np.diff(commands[round(_SETTLE / robot.period) :], 2, axis=0))
        goals, idle = Goals(robot, plan.seed), np.zeros(1)
        for before, after in pairwise(step.measurement for step in steps):
            goal = goals.at(before.stamp)
            reward += float(task_reward(robot, before.state, idle, after.state, goal))
    jitter = math.sqrt(np.mean(np.square(bends))) if bends else None
    return Walking(_RUNS, falls, jitter, reward * robot.period / (_RUNS * _SECONDS))


class _IdentifiedPlant:
    """The identified simulator, with the logs' sensor noise and their slow unexplained torque."""

    def __init__(self, robot: Robot, model: Model, logged: list[LoggedTick]) -> None:
        self._robot, self._simulator = robot, IdentifiedSimulator(robot)
        self._simulator.use(model.values, model.timing)
        self._noise, self._torque_size = 0 * _row(robot.at_rest()), 0 * robot.home
        if logged:  # a log of the robot hanging shows neither as it is on the floor
            self._noise = _sensor_noise(np.array([_row(each.state) for each in logged]))
            self._torque_size = _slow_size(hindsight(robot, model, logged)[1])
        self.reset(0)

    def reset(self, seed: int) -> None:
        self._rng = np.random.default_rng([seed, 0xF10])
        self._state = self._robot.at_rest(self._robot.start_pose(seed))
        self._sent = self._simulator.new_history()
        self._torque = np.zeros_like(self._torque_size)

    def measure(self) -> State:
        row = _row(self._state) + self._noise * self._rng.standard_normal(len(self._noise))
        row[_ORIENTATION] /= np.linalg.norm(row[_ORIENTATION])
        position, velocity = row[Base.SIZE :].reshape(2, -1)
        return State(position, velocity, Base.of(row[: Base.SIZE]))

    def imu(self) -> None:
        return None

    def step(self, command: Array | None) -> None:
        if command is not None:
            self._sent.push(command)
        if self._sent.commands is not None:
            kept = math.exp(-self._robot.period / _TORQUE_TIME)
            fresh = self._torque_size * self._rng.standard_normal(len(self._torque))
            self._torque = kept * self._torque + math.sqrt(1 - kept**2) * fresh
            self._state = self._simulator.step(self._state, self._sent.commands, self._torque)

    def close(self) -> None:
        self._simulator.close()


def _row(state: State) -> Array:
    return np.concatenate([state.floating_base.row(), state.position, state.velocity])


def _sensor_noise(rows: Array) -> Array:
    """Each column's, from fourth differences in quiet stretches, where footfalls add least."""
    sizes = np.abs(np.diff(rows, 4, axis=0)) / (math.sqrt(70) * _MEDIAN_SIZE)
    if not len(sizes):
        return np.zeros(rows.shape[1])
    stretches = np.array_split(sizes, max(len(sizes) // _QUIET_TICKS, 1))
    return np.asarray(np.quantile([np.median(each, axis=0) for each in stretches], 0.25, axis=0))


def _slow_size(efforts: Array) -> Array:
    """The deviation of the part that lasts two ticks, which the sensors' noise does not."""
    if len(efforts) < _QUIET_TICKS:
        return np.zeros(efforts.shape[1])
    bound = 3 * np.median(np.abs(efforts), axis=0) / _MEDIAN_SIZE
    tamed = efforts.clip(-bound, bound)
    return np.asarray(np.sqrt(np.maximum((tamed[2:] * tamed[:-2]).mean(0), 0.0)))

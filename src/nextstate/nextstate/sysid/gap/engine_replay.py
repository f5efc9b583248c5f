"""Simulates windows of a log in a real engine. ``replay`` does so for identified parameters."""

from collections.abc import Sequence
from functools import partial
from typing import Protocol, runtime_checkable

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.ticks import State
from nextstate.logs.log import Log
from nextstate.robot.robot import Robot
from nextstate.sim.engine import Engine
from nextstate.sysid.offline.identification import starting_point
from nextstate.sysid.offline.replay import Prediction
from nextstate.sysid.offline.trials import Trials

_PHYSICS_STEPS, _LEAST_TRIALS = 30_000, 16  # for one replay, which bounds its time


@runtime_checkable
class HasMemory(Protocol):
    """An engine whose steps depend on the ticks before."""

    def recall(self, past: Array) -> None:
        """After ``set_state``: those ticks' position, velocity and torque, shape (M, 3, J)."""


def affordable(engine: Engine, trials: Trials) -> int:
    """How many of the windows are worth the time."""
    return max(_PHYSICS_STEPS // (engine.substeps * trials.windows.steps), _LEAST_TRIALS)


def asked_of(robot: Robot, trials: Trials) -> Array:
    """Position, velocity and the torque asked for on each tick, shape (W, M + H, 3, J)."""
    position, velocity, command, powered = trials.signals()
    torque = _torque(robot, command, powered, State(position, velocity))
    return np.stack([position, velocity, torque], axis=2)


def replay_in(engine: Engine, trials: Trials, one_step: bool = False) -> Prediction:
    """From each window's first state, or with ``one_step`` from the logged one on every tick."""
    windows, robot, memory = trials.windows, engine.robot, trials.past_position.shape[1]
    position, velocity = windows.position.copy(), windows.velocity.copy()
    (*_, command, powered), asked = trials.signals(), asked_of(robot, trials)
    for w, k in np.ndindex(len(windows), windows.steps):
        if one_step or k == 0:
            engine.set_state(State(windows.position[w, k], windows.velocity[w, k]))
            if isinstance(engine, HasMemory):
                engine.recall(asked[w, k : memory + k])
        if robot.spec.command.kind == "effort":
            engine.step(asked[w, memory + k, 2])
        else:
            engine.step(partial(_torque, robot, command[w, memory + k], powered[w, memory + k]))
        state = engine.read_state()
        position[w, k + 1], velocity[w, k + 1] = state.position, state.velocity
    # A hopeless model must give a large error, not one that is no number.
    return Prediction(
        *(np.clip(np.nan_to_num(x, nan=1e6), -1e6, 1e6) for x in (position, velocity))
    )


def _torque(robot: Robot, command: Array, powered: Array, state: State) -> Array:
    """A logged effort was applied, whatever the limits say. A servo's has yet to be limited."""
    if robot.spec.command.kind == "effort":
        return command * powered
    effort = robot.servo.effort(command, state)
    return np.asarray(np.minimum(np.maximum(effort, -robot.max_effort), robot.max_effort) * powered)


def check_has_commands(robot: Robot, logs: Sequence[Log]) -> None:
    """Measured effort can stand in for effort commands, but not for a servo's."""
    if starting_point(robot, logs, None).drive != robot.spec.command.kind:
        raise InputError(
            f"{', '.join(log.source for log in logs)}: a hybrid twin of this robot needs its "
            f"{robot.spec.command.kind} commands. Accepted: logs that all have <joint>.command"
        )

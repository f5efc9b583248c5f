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
from nextstate.robot.spec.robot import CommandKind
from nextstate.sim.engine import Drive, Engine
from nextstate.sysid.offline.floor_fit import is_on_feet
from nextstate.sysid.offline.floor_replay import step_through
from nextstate.sysid.offline.holdout import Split, split_logs
from nextstate.sysid.offline.identification import starting_point
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.replay import Prediction
from nextstate.sysid.offline.windows import Windows

_PHYSICS_STEPS, _LEAST_TRIALS = 30_000, 16  # for one replay, which bounds its time


@runtime_checkable
class HasMemory(Protocol):
    """An engine whose steps depend on the ticks before."""

    def recall(self, past: Array) -> None:
        """After ``set_state``: those ticks' position, velocity and torque, shape (M, 3, J)."""


def split_for_replay(logs: Sequence[Log], robot: Robot, drive: CommandKind) -> Split:
    """Of a walker, only where it is on its feet."""
    split = split_logs(logs, robot, drive)
    if not robot.has_free_base:
        return split
    start = Parameters.described(robot, drive)
    fitted, held = (is_on_feet(robot, part, start) for part in (split.fitted, split.held_out))
    if min(fitted.sum(), held.sum()) < 4:
        raise InputError(
            f"{logs[0].source}: the robot is on its feet for too short a time to hold some of it "
            "out. Accepted: a few seconds of walking or more"
        )
    return Split(split.fitted[fitted], split.held_out[held], split.stretch[held], split.spans)


def affordable(engine: Engine, windows: Windows) -> int:
    """How many of the windows are worth the time."""
    return max(_PHYSICS_STEPS // (engine.substeps * windows.steps), _LEAST_TRIALS)


def asked_of(robot: Robot, windows: Windows) -> Array:
    """Position, velocity and the torque asked for on each tick, shape (W, M + H, 3, J)."""
    position, velocity, command, powered = windows.signals()
    torque = _torque(robot, command, powered, State(position, velocity))
    return np.stack([position, velocity, torque], axis=2)


def replay_in(engine: Engine, windows: Windows, one_step: bool = False) -> Prediction:
    """From each window's first state, or with ``one_step`` from the logged one on every tick."""
    robot, memory = engine.robot, windows.past.shape[1]
    (*_, command, powered), asked = windows.signals(), asked_of(robot, windows)

    def advance(w: int, k: int) -> None:
        if robot.has_free_base:  # its physics steps are too long for an explicit servo
            engine.drive(Drive(command[w, memory + k]))
        elif robot.spec.command.kind == "effort":
            engine.step(asked[w, memory + k, 2])
        else:
            engine.step(partial(_torque, robot, command[w, memory + k], powered[w, memory + k]))

    def placed(w: int, k: int) -> None:
        if isinstance(engine, HasMemory):
            engine.recall(asked[w, k : memory + k])

    return step_through(engine, windows, advance, one_step, placed)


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

"""The physics of a batch of robots. It keeps no state: each step starts from the rows given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import State
from nextstate.rl.simulation.memory import Memory
from nextstate.rl.simulation.rows import to_rows, to_state
from nextstate.robot.robot import Robot
from nextstate.sim.engine import BodyChanges, Drive, Engine, Force, make_engine


@dataclass(frozen=True)
class Body:
    """How one robot differs from its description."""

    parameters: BodyChanges
    gain: Array  # of the motors, shape (J,)


class Bodies(Protocol):
    """N robots, which are as described until they are reshaped."""

    substeps: int
    memory: Memory  # where the arrays of a step are

    def reshape(self, changes: Sequence[tuple[int, Body]]) -> None:
        """Give some robots, by index, other bodies."""

    def step(self, rows: Array, commands: Array, efforts: Array, push: Array | None) -> Array:
        """The rows one tick later.

        ``commands`` has shape (N, substeps, J). ``efforts`` (N, J) act on the joints from
        outside, and ``push`` (N, 3) on a floating base.
        """

    def close(self) -> None:
        """Release the simulators."""


class EngineBodies:
    """Steps the robots in turn, on any engine. Those that are as described share one."""

    memory = Memory()

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self._shared = make_engine(robot.source_engine, robot)
        self._described = Body(BodyChanges(), np.ones(len(robot.joints)))
        self._own: dict[int, tuple[Engine, Body]] = {}
        self.substeps = self._shared.substeps

    def reshape(self, changes: Sequence[tuple[int, Body]]) -> None:
        for index, body in changes:
            robot, own = self._robot, self._own.get(index)
            engine = own[0] if own else make_engine(robot.source_engine, robot)
            engine.set_parameters(body.parameters)
            self._own[index] = engine, body

    def step(self, rows: Array, commands: Array, efforts: Array, push: Array | None) -> Array:
        after, joints = np.empty_like(rows), len(self._robot.joints)
        is_held = (commands == commands[:, :1]).all(axis=(1, 2))
        for index, row in enumerate(rows):
            engine, body = self._own.get(index, (self._shared, self._described))
            if push is not None:
                force = Force(self._robot.scene.base_link, tuple(push[index]))
                engine.set_parameters(replace(body.parameters, pushes=(force,)))
            acting = commands[index, 0] if is_held[index] else commands[index]
            engine.set_state(to_state(row, joints))
            engine.drive(self._with_viscosity(Drive(acting, body.gain, efforts[index]), body))
            after[index] = to_rows(engine.read_state())
        return after

    def close(self) -> None:
        for engine in (self._shared, *(engine for engine, _ in self._own.values())):
            engine.close()

    def _with_viscosity(self, drive: Drive, body: Body) -> Drive:
        """Engines take viscous friction as a parameter for floating bases only."""
        viscous = body.parameters.viscous_friction
        if self._robot.has_free_base or viscous is None or not viscous.any():
            return drive

        def drag(state: State, motor: Array) -> Array:
            return np.asarray(-viscous * state.velocity)

        return replace(drive, disturbance=drag)

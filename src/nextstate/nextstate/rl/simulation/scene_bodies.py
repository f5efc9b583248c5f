"""Arms in their scene, on any engine."""

from collections.abc import Sequence

import numpy as np

from nextstate.core.arrays import Array
from nextstate.rl.simulation.bodies import Body, EngineBodies
from nextstate.rl.simulation.rows import to_rows, to_state
from nextstate.robot.robot import Robot
from nextstate.sim.engine import Drive, make_engine


class SceneBodies(EngineBodies):
    """A row goes on with each object's pose, and then the wrench on the tool.

    Objects' velocities and contacts stay in the engines, so each robot has its own. It starts over
    when it is given another row than it ended in.
    """

    def __init__(self, robot: Robot) -> None:
        super().__init__(robot)
        self._ends: dict[int, Array] = {}

    def reshape(self, changes: Sequence[tuple[int, Body]]) -> None:
        super().reshape(changes)
        for index, _ in changes:
            self._ends.pop(index, None)

    def step(self, rows: Array, commands: Array, efforts: Array, push: Array | None) -> Array:
        robot, joints, after = self._robot, len(self._robot.joints), np.empty_like(rows)
        is_held = (commands == commands[:, :1]).all(axis=(1, 2))
        for index, row in enumerate(rows):
            if index not in self._own:
                self._own[index] = make_engine(robot.source_engine, robot), self._described
            engine, body = self._own[index]
            end = self._ends.get(index)
            if end is None or (is_moved := row != end).any():
                engine.set_state(to_state(row[: 2 * joints], joints))
                if end is None or is_moved[2 * joints :].any():
                    engine.place_objects(row[2 * joints : -6].reshape(-1, 7))
            acting = commands[index, 0] if is_held[index] else commands[index]
            engine.drive(self._with_viscosity(Drive(acting, body.gain, efforts[index]), body))
            parts = (
                to_rows(engine.read_state()),
                engine.read_objects().ravel(),
                engine.tool_wrench(),
            )
            after[index] = self._ends[index] = np.concatenate(parts)
        return after


def engine_bodies(robot: Robot) -> EngineBodies:
    """With the scene's objects, if there are any."""
    return (SceneBodies if robot.solid_objects else EngineBodies)(robot)

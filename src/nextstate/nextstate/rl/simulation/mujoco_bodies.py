"""A batch of robots as MuJoCo models, which threads or a GPU then step all at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from nextstate.core.arrays import Array
from nextstate.rl.simulation.bodies import Body
from nextstate.rl.simulation.rollouts import Rollouts
from nextstate.rl.simulation.rows import to_rows, to_state
from nextstate.robot.robot import Robot
from nextstate.robot.scene.blocks import lay
from nextstate.robot.scene.ground import Ground, Paving
from nextstate.robot.scene.scene import Scene
from nextstate.sim.engine import BodyChanges
from nextstate.sim.mujoco.fixed_base import MuJoCoEngine
from nextstate.sim.mujoco.parameters import write_motor_gain, write_parameters


class FloatingBodies:
    """The scene's model, whose actuators are the robot's servos."""

    def __init__(self, robot: Robot, rollouts: Rollouts) -> None:
        self._robot, self._scene, self.rollouts = robot, robot.scene, rollouts
        self.substeps, self.memory = robot.scene.substeps, rollouts.memory
        rollouts.describe(robot.scene.model, self.substeps, robot.scene.base_body)
        described = Body(BodyChanges(), np.ones(len(robot.joints)))
        self._shapes = dict.fromkeys(range(rollouts.size), described)
        self._pavings: dict[int, Paving] = {}

    def reshape(self, changes: Sequence[tuple[int, Body]]) -> None:
        robot = self._robot
        self._shapes.update(changes)
        grounds = [ground for _, body in changes if (ground := body.parameters.ground)]
        blocks = max((ground.block_count(robot.scene.reach) for ground in grounds), default=0)
        if blocks > len(self._scene.blocks):  # a batch's models all have the same geoms
            self._scene, changes = Scene(robot, blocks=blocks), list(self._shapes.items())
            self.rollouts.describe(self._scene.model, self.substeps, self._scene.base_body)
        for index, body in changes:
            model = self.rollouts.edit(index)
            write_parameters(model, robot, body.parameters, self._scene)
            write_motor_gain(model, robot, body.gain)
            if self._scene.blocks:
                ground = body.parameters.ground or Ground(robot.scene.clearing)
                self._pavings[index] = paving = Paving(ground, robot.scene.reach)
                lay(model, self._scene.blocks, paving.blocks)

    def step(self, rows: Array, commands: Array, efforts: Array, push: Array | None) -> Array:
        scene, joints = self._robot.scene, commands.shape[2]
        places = np.asarray(rows[:, 2 * joints :]) if self._pavings else rows
        for index, paving in self._pavings.items():
            if paving.follow(places[index]):
                lay(self.rollouts.edit(index), self._scene.blocks, paving.blocks)
        applied = np.zeros((len(rows), 1, scene.model.nv), like=rows)
        applied[..., scene.dofs] = efforts[:, None]
        qpos, qvel = scene.coordinates(to_state(rows, joints))
        after = self.rollouts.roll(qpos, qvel, commands, applied, push)
        return self.memory.put(to_rows(scene.state(*after)))

    def close(self) -> None:
        self.rollouts.close()


@dataclass
class _Described:
    model: Any
    dofs: Any


class FixedBodies:
    """The fixed-base engine's model, driven by effort commands."""

    def __init__(self, robot: Robot, rollouts: Rollouts) -> None:
        engine = MuJoCoEngine(robot)
        self._robot, self._model, self.rollouts = robot, engine.model, rollouts
        self.substeps, self.memory = engine.substeps, rollouts.memory
        rollouts.describe(engine.model, engine.substeps, 0)
        self._data = mujoco.MjData(engine.model)
        self._gain = self.memory.put(np.ones((rollouts.size, 1, len(robot.joints))))
        self._dofs = np.array([engine.model.joint(name).id for name in robot.joints])
        self._order = np.argsort(self._dofs)

    def reshape(self, changes: Sequence[tuple[int, Body]]) -> None:
        described = _Described(self._model, self._dofs)
        for index, body in changes:
            model, self._gain[index] = self.rollouts.edit(index), body.gain
            write_parameters(model, self._robot, body.parameters, described)
            model.body_simple[:] = model.dof_simplenum[:] = 0  # these assume the old inertias
            mujoco.mj_setConst(model, self._data)  # as the engine's compiling would

    def step(self, rows: Array, commands: Array, efforts: Array, push: Array | None) -> Array:
        limit, order = self._robot.max_effort, self._order
        torque = self._gain * np.minimum(np.maximum(commands, -limit), limit) + efforts[:, None]
        start = rows[:, order], rows[:, len(order) + order]
        qpos, qvel = self.rollouts.roll(*start, None, torque[..., order], None)
        return np.concatenate([qpos[:, self._dofs], qvel[:, self._dofs]], axis=1)

    def close(self) -> None:
        self.rollouts.close()

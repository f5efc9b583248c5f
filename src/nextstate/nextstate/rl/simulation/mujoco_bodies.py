"""A batch of robots in one call to MuJoCo, which spreads them over threads."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np
from mujoco import rollout

from nextstate.core.arrays import Array
from nextstate.rl.simulation.bodies import Body
from nextstate.rl.simulation.rows import to_rows, to_state
from nextstate.robot.robot import Robot
from nextstate.robot.scene.blocks import lay
from nextstate.robot.scene.ground import Ground, Paving
from nextstate.robot.scene.scene import Scene
from nextstate.sim.engine import BodyChanges
from nextstate.sim.mujoco.fixed_base import MuJoCoEngine
from nextstate.sim.mujoco.parameters import write_motor_gain, write_parameters

_CTRL = int(mujoco.mjtState.mjSTATE_CTRL)
_EFFORTS = int(mujoco.mjtState.mjSTATE_QFRC_APPLIED)
_PUSHES = int(mujoco.mjtState.mjSTATE_XFRC_APPLIED)


class _Rollouts:
    """A model for each robot. They are one and the same until a robot is reshaped."""

    def __init__(self, model: Any, substeps: int, size: int, cores: int) -> None:
        self.substeps, self._size, self._cores = substeps, size, cores
        self._describe(model)
        self._pool = rollout.Rollout(nthread=cores if cores > 1 else 0)
        width = mujoco.mj_stateSize(model, mujoco.mjtState.mjSTATE_FULLPHYSICS)
        self._start, self._states = np.zeros((size, width)), np.zeros((size, substeps, width))
        self._sensors = np.zeros((size, substeps, model.nsensordata))
        self._qpos = slice(1, 1 + model.nq)  # the time comes first
        self._qvel = slice(1 + model.nq, 1 + model.nq + model.nv)

    def close(self) -> None:
        self._pool.close()

    def _describe(self, model: Any) -> None:
        self.described, self._models = model, [model] * self._size
        self._data = [mujoco.MjData(model) for _ in range(self._cores)]

    def _own_model(self, index: int) -> Any:
        if self._models[index] is self.described:
            self._models[index] = copy.copy(self.described)
        return self._models[index]

    def _roll(self, qpos: Array, qvel: Array, control: Array, kinds: int) -> tuple[Array, Array]:
        self._start[:, self._qpos], self._start[:, self._qvel] = qpos, qvel
        self._pool.rollout(
            self._models,
            self._data,
            self._start,
            np.ascontiguousarray(control),
            control_spec=kinds,
            skip_checks=True,
            nstep=self.substeps,
            state=self._states,
            sensordata=self._sensors,
        )
        return self._states[:, -1, self._qpos], self._states[:, -1, self._qvel]


class FloatingBodies(_Rollouts):
    """The scene's model, whose actuators are the robot's servos."""

    def __init__(self, robot: Robot, size: int, cores: int) -> None:
        super().__init__(robot.scene.model, robot.scene.substeps, size, cores)
        self._robot, self._scene = robot, robot.scene
        self._shapes = dict.fromkeys(range(size), Body(BodyChanges(), np.ones(len(robot.joints))))
        self._pavings: dict[int, Paving] = {}

    def reshape(self, changes: Sequence[tuple[int, Body]]) -> None:
        robot = self._robot
        self._shapes.update(changes)
        grounds = [ground for _, body in changes if (ground := body.parameters.ground)]
        blocks = max((ground.block_count(robot.scene.reach) for ground in grounds), default=0)
        if blocks > len(self._scene.blocks):  # a batch's models all have the same geoms
            self._scene, changes = Scene(robot, blocks=blocks), list(self._shapes.items())
            self._describe(self._scene.model)
        for index, body in changes:
            model = self._own_model(index)
            write_parameters(model, robot, body.parameters, self._scene)
            write_motor_gain(model, robot, body.gain)
            if self._scene.blocks:
                ground = body.parameters.ground or Ground(robot.scene.clearing)
                self._pavings[index] = paving = Paving(ground, robot.scene.reach)
                lay(model, self._scene.blocks, paving.blocks)

    def step(self, rows: Array, commands: Array, efforts: Array, push: Array | None) -> Array:
        scene, model, (size, _, joints) = self._robot.scene, self.described, commands.shape
        for index, paving in self._pavings.items():
            if paving.follow(rows[index, 2 * joints :]):
                lay(self._models[index], self._scene.blocks, paving.blocks)
        pushed = 0 if push is None else 6 * model.nbody
        control = np.zeros((size, self.substeps, joints + model.nv + pushed))
        control[..., :joints], control[..., joints + scene.dofs] = commands, efforts[:, None]
        if push is not None:
            first = joints + model.nv + 6 * scene.base_body
            control[..., first : first + 3] = push[:, None]
        kinds = _CTRL | _EFFORTS | (0 if push is None else _PUSHES)
        after = self._roll(*scene.coordinates(to_state(rows, joints)), control, kinds)
        return to_rows(scene.state(*after))


@dataclass
class _Described:
    model: Any
    dofs: Any


class FixedBodies(_Rollouts):
    """The fixed-base engine's model, driven by effort commands."""

    def __init__(self, robot: Robot, size: int, cores: int) -> None:
        engine = MuJoCoEngine(robot)
        super().__init__(engine.model, engine.substeps, size, cores)
        self._robot, self._gain = robot, np.ones((size, 1, len(robot.joints)))
        self._dofs = np.array([engine.model.joint(name).id for name in robot.joints])
        self._order = np.argsort(self._dofs)

    def reshape(self, changes: Sequence[tuple[int, Body]]) -> None:
        described = _Described(self.described, self._dofs)
        for index, body in changes:
            model, self._gain[index] = self._own_model(index), body.gain
            write_parameters(model, self._robot, body.parameters, described)
            model.body_simple[:] = model.dof_simplenum[:] = 0  # these assume the old inertias
            mujoco.mj_setConst(model, self._data[0])  # as the engine's compiling would

    def step(self, rows: Array, commands: Array, efforts: Array, push: Array | None) -> Array:
        limit, order = self._robot.max_effort, self._order
        torque = self._gain * np.minimum(np.maximum(commands, -limit), limit) + efforts[:, None]
        start = rows[:, order], rows[:, len(order) + order]
        qpos, qvel = self._roll(*start, torque[..., order], _EFFORTS)
        return np.concatenate([qpos[:, self._dofs], qvel[:, self._dofs]], axis=1)

"""A floating robot with contacts in Gazebo."""

import copy
import importlib
import math
from collections.abc import Iterator
from itertools import pairwise, repeat
from typing import Any

import numpy as np

from nextstate.core.arrays import Array, clip
from nextstate.core.ticks import State
from nextstate.robot.robot import Robot
from nextstate.robot.scene.blocks import lay
from nextstate.robot.scene.ground import Paving
from nextstate.robot.scene.scene import Scene
from nextstate.sim.engine import BodyChanges, Drive, EffortLaw, Engine
from nextstate.sim.gazebo.flywheels import Flywheels
from nextstate.sim.gazebo.scene_sdf import SdfWriter, ground_sdf
from nextstate.sim.gazebo.server import DIVERGED, Hooks, Server, refuse_window, world_sdf
from nextstate.sim.mujoco.parameters import write_parameters
from nextstate.sim.mujoco.window import mujoco
from nextstate.sim.translation import omit, warn_of_omissions

_LONGEST_STEP = 0.001  # s, Gazebo's default; its contacts are rigid


class _WalkerHooks(Hooks):
    """They keep the state as MuJoCo's ``qpos`` and ``qvel``."""

    qpos: Array
    qvel: Array
    flywheels: Flywheels
    tick: Drive
    commands: Iterator[Array]

    def __init__(self, robot: Robot, writer: SdfWriter, paving: Paving | None) -> None:
        super().__init__(writer.joints)
        self._robot, self._scene, self._zero = robot, robot.scene, writer.zero
        sizes = [
            3 if index == 3 and not robot.scene.planar else 1 for index in range(len(writer.joints))
        ]
        self._parts = [slice(*ends) for ends in pairwise(np.cumsum([0, *sizes]).tolist())]
        self.paving = paving
        self.moved: list[int] = []  # the ground's boxes that Gazebo has yet to move

    def drive(self, entities: Any) -> None:
        torque = self._torque(next(self.commands))
        if not np.abs(np.concatenate([self.qpos, self.qvel, torque])).max() < DIVERGED:
            self.qpos, self.qvel = np.nan * self.qpos, np.nan * self.qvel
            self.placed = self.driving = False
            return
        if not self.placed:
            position = np.empty_like(self.qvel)  # a ball joint's is a rotation vector
            mujoco.mj_differentiatePos(self._scene.model, position, 1.0, self._zero, self.qpos)
            for joint, part in zip(self.joints, self._parts, strict=True):
                joint.reset_position(entities, position[part].tolist())
                joint.reset_velocity(entities, self.qvel[part].tolist())
            self.placed = True
        if self.paving and self.moved:
            self._move_ground(entities, self.paving)
        torques = torque.tolist()
        for joint, part in zip(self.joints, self._parts, strict=True):
            joint.set_force(entities, torques[part])

    def read(self, entities: Any) -> None:
        position = np.array([value for joint in self.joints for value in joint.position(entities)])
        self.qvel = np.array([value for joint in self.joints for value in joint.velocity(entities)])
        before, self.qpos = self.qpos, self._zero.copy()
        mujoco.mj_integratePos(self._scene.model, self.qpos, position, 1.0)
        if not self._scene.planar and self.qpos[3:7].dot(before[3:7]) < 0:
            self.qpos[3:7] *= -1  # MuJoCo's quaternion never jumps

    def _torque(self, command: Array) -> Array:
        robot, scene, drive = self._robot, self._scene, self.tick
        servo, (torque, damping) = drive.servo or robot.servo, np.zeros((2, len(self.qvel)))
        asked = servo.effort(command, State(self.qpos[scene.positions], self.qvel[scene.dofs]))
        limited = clip(asked, -robot.max_effort, robot.max_effort)
        effort = (motor := drive.gain * limited) + drive.offset
        if drive.disturbance is not None:
            effort = effort + drive.disturbance(scene.state(self.qpos, self.qvel), motor)
        torque[scene.dofs] = effort
        damping[scene.dofs] = drive.gain * servo.damping * (asked == limited)
        return self.flywheels.passed_on(self.qpos, self.qvel, torque, damping)

    def _move_ground(self, entities: Any, paving: Paving) -> None:
        pose = importlib.import_module("gz.math7").Pose3d
        for index in self.moved:
            place = pose(*paving.blocks.centres[index], *paving.blocks.turns[index])
            self.model(entities, f"ground{index}").set_world_pose_cmd(entities, place)
        self.moved = []


class GazeboFloatingEngine(Engine):
    """The scene's MuJoCo model, translated. Links, contacts, limits and dry friction are DART's.

    Servos, springs, dampers, pushes and ``Flywheels`` reach it as torques. A new mass, friction,
    gravity or ground starts a new server.
    """

    _hooks: _WalkerHooks
    _server: Server

    def __init__(self, robot: Robot, window: bool = False) -> None:
        super().__init__(robot, window)
        refuse_window(window)
        self._scene = self._paved = scene = robot.scene
        self.substeps = max(scene.substeps, math.ceil(robot.period / _LONGEST_STEP - 1e-3))
        self.physics_step = robot.period / self.substeps
        kept = ("fluid forces", "gravity compensation")
        warn_of_omissions("Gazebo", scene, robot.description.path, kept)
        self._writer, self._state = SdfWriter(scene), robot.at_rest()
        self._built: object = None  # what the running server was made from
        self._parameters: BodyChanges | None = None
        self.set_parameters(BodyChanges())

    def set_state(self, state: State) -> None:
        hooks = self._hooks
        hooks.qpos, hooks.qvel = self._scene.coordinates(state)
        hooks.flywheels.start(hooks.qvel)
        hooks.placed, self._state = False, self._scene.state(hooks.qpos, hooks.qvel)

    def read_state(self) -> State:
        return self._state

    def step(self, effort: Array | EffortLaw) -> None:
        self.drive(Drive.of_torque(effort, len(self.robot.joints)))

    def drive(self, drive: Drive) -> None:
        if drive.pace != 1.0:
            raise ValueError("Gazebo cannot change its step, and so is never the source")
        hooks, commands = self._hooks, drive.commands
        hooks.tick, hooks.commands = (
            drive,
            iter(commands) if commands.ndim > 1 else repeat(commands),
        )
        if hooks.paving and (moved := hooks.paving.follow(self._state.floating_base.position)):
            hooks.moved += moved
            lay(hooks.flywheels.model, self._paved.blocks, hooks.paving.blocks)
        self._server.tick(self.substeps)
        self._state = self._scene.state(hooks.qpos, hooks.qvel)

    def set_parameters(self, parameters: BodyChanges) -> None:
        if not parameters.only_pushes_differ(self._parameters):
            self._reshape(parameters)
        self._parameters, pushes = parameters, self._hooks.flywheels.pushes
        pushes[:] = 0.0
        for push in parameters.pushes:
            pushes[self._scene.model.body(push.link).id, :3] += push.force

    def close(self) -> None:
        if self._built:
            self._server.close()
        self._built = None

    def _reshape(self, parameters: BodyChanges) -> None:
        model, ground = copy.copy(self._scene.model), parameters.ground
        write_parameters(model, self.robot, parameters)
        robot = self._writer.robot(model)
        if (wanted := (robot, parameters.gravity, ground)) != self._built:
            self.close()
            paving = Paving(ground, self._scene.reach) if ground else None
            models = robot + ground_sdf(paving.blocks if paving else None)
            world = world_sdf(self.physics_step, parameters.gravity, models)
            self._hooks = _WalkerHooks(self.robot, self._writer, paving)
            source = self.robot.description.path
            self._server = Server(world, self._writer.meshes, self._hooks, source)
            self._built = wanted
        self._hooks.flywheels = self._flywheels(parameters)
        self.set_state(self._state)

    def _flywheels(self, parameters: BodyChanges) -> Flywheels:
        paving = self._hooks.paving
        if (blocks := len(paving.blocks.centres) if paving else 0) != len(self._paved.blocks):
            self._paved = Scene(self.robot, blocks=blocks)
        model = copy.copy(self._paved.model)
        write_parameters(model, self.robot, parameters, self._paved)
        if paving:
            lay(model, self._paved.blocks, paving.blocks)
        omit(model, self._paved)
        return Flywheels(model, self.physics_step)

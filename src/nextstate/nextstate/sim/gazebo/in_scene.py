"""A fixed-base robot among its scene's objects in Gazebo."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nextstate.core.arrays import Array, clip
from nextstate.core.errors import InputError
from nextstate.core.ticks import State
from nextstate.robot.robot import Robot
from nextstate.robot.rotations import into_body, rotation_matrix
from nextstate.sim.engine import BodyChanges, Drive, EffortLaw, Engine, Servos
from nextstate.sim.gazebo.flywheels import Flywheels
from nextstate.sim.gazebo.objects import LINK, model_name, world_files
from nextstate.sim.gazebo.server import DIVERGED, Hooks, Server, refuse_window, world_sdf
from nextstate.sim.loaded_urdf import loaded_urdf
from nextstate.sim.mujoco.arm_model import ArmModel
from nextstate.sim.mujoco.window import mujoco
from nextstate.sim.world import World

_SINGULAR = 1e-3
_Law = Callable[[State], tuple[Array, Array | float]]  # the torque, and the damping that is in it


class _SceneHooks(Hooks):
    """They keep the state in an ``MjData``, from which ``Flywheels`` foresees the contacts."""

    law: _Law

    def __init__(self, robot: Robot, parameters: BodyChanges, step: float) -> None:
        super().__init__(robot.joints)
        self._robot, self._step = robot, step
        self.arm = ArmModel(robot, parameters, step)
        self.data, self.flywheels = mujoco.MjData(self.arm.model), Flywheels(self.arm.model, step)
        self._free = [i for i, each in enumerate(robot.solid_objects) if each.mass]
        self._links: list[Any] = []
        self.wrenches: list[Array] = []

    @property
    def state(self) -> State:
        return State(self.data.qpos[self.arm.dofs], self.data.qvel[self.arm.dofs])

    def drive(self, entities: Any) -> None:
        state, data, dofs = self.state, self.data, self.arm.dofs
        torque, damping = np.zeros((2, len(data.qvel)))
        torque[dofs], damping[dofs] = self.law(state)
        if not np.abs(np.concatenate([data.qpos, data.qvel, torque])).max() < DIVERGED:
            data.qpos[:] = data.qvel[:] = np.nan
            self.placed = self.driving = False
            return
        if not self.placed:
            self._place(entities, state)
        passed = self.flywheels.passed_on(data.qpos, data.qvel, torque, damping)
        for joint, each in zip(self.joints, passed[dofs].tolist(), strict=True):
            joint.set_force(entities, [each])

    def read(self, entities: Any) -> None:
        data, count = self.data, len(self.joints)
        data.qpos[self.arm.dofs] = [joint.position(entities)[0] for joint in self.joints]
        data.qvel[self.arm.dofs] = [joint.velocity(entities)[0] for joint in self.joints]
        places = data.qpos[count:].reshape(-1, 7), data.qvel[count:].reshape(-1, 6)
        for link, pose, twist in zip(self._links, *places, strict=True):
            now = link.world_pose(entities)
            pose[:] = [*_xyz(now.pos()), now.rot().w(), *_xyz(now.rot())]
            spin = np.array(_xyz(link.world_angular_velocity(entities)))
            twist[:3] = _xyz(link.world_linear_velocity(entities))
            twist[3:] = into_body(rotation_matrix(np.roll(pose[3:], -1)), spin)
        self.wrenches.append(self._contact_wrench())

    def _contact_wrench(self) -> Array:
        """Gazebo's Python bindings report no forces. So this is the one that was foreseen, with
        what more it takes to explain how the links have moved."""
        model, foreseen, dofs = self.arm.model, self.flywheels.data, self.arm.dofs
        if not (wrench := self.arm.contact_wrench(foreseen)).any():
            return wrench
        surprise = (self.data.qvel - foreseen.qvel) / self._step - foreseen.qacc
        mujoco.mj_mulM(model, foreseen, torque := np.empty(model.nv), surprise)
        torque -= model.dof_armature * surprise
        pose, jacobian = self._robot.tool_pose(foreseen.qpos[dofs])
        more = np.linalg.lstsq(jacobian.T, torque[dofs], rcond=_SINGULAR)[0]
        more[3:] += np.cross(pose[:3, 3], more[:3])
        return np.asarray(wrench + more)

    def _place(self, entities: Any, state: State) -> None:
        for joint, at, speed in zip(self.joints, state.position, state.velocity, strict=True):
            joint.reset_position(entities, [at])
            joint.reset_velocity(entities, [speed])
        if not self._links:
            models = (self.model(entities, model_name(index)) for index in self._free)
            self._links = [self._sim.Link(each.link_by_name(entities, LINK)) for each in models]
            for link in self._links:
                link.enable_velocity_checks(entities, True)
        self.flywheels.start(self.data.qvel)
        self.placed = True


class GazeboSceneEngine(Engine):
    """Links, objects and contacts are DART's. Rotors and servos reach it as torques.

    New parameters, or objects put elsewhere, start a new server, with the objects at rest.
    """

    def __init__(self, robot: Robot, window: bool = False) -> None:
        super().__init__(robot, window)
        refuse_window(window)
        self._server: Server | None = None
        self._prepare(BodyChanges(), robot.at_rest(), robot.object_poses)

    def set_state(self, state: State) -> None:
        data, dofs = self._hooks.data, self._hooks.arm.dofs
        data.qpos[dofs], data.qvel[dofs] = state.position, state.velocity
        self._hooks.placed = False

    def read_state(self) -> State:
        return self._hooks.state

    def read_objects(self) -> Array:
        return self._hooks.arm.read_objects(self._hooks.data)

    def place_objects(self, poses: Array) -> None:
        self._prepare(self._parameters, self.read_state(), poses)
        self._forget_contacts()

    def step(self, effort: Array | EffortLaw) -> None:
        self._tick(lambda state: (effort(state) if callable(effort) else effort, 0.0))

    def drive(self, drive: Drive) -> None:
        if self.robot.servo.is_identity:
            super().drive(drive)
            return
        servos = Servos(self, drive)

        def law(state: State) -> tuple[Array, Array]:
            stalled, limit, outside = servos.next_step(state)
            asked = stalled - servos.final_damping * state.velocity
            motor = clip(asked, -limit, limit)
            return motor + outside, servos.final_damping * (asked == motor)

        self._tick(law)

    def set_parameters(self, parameters: BodyChanges) -> None:
        if any(change.hardness for change in parameters.objects):
            raise InputError(
                "hardness: Gazebo's contacts are rigid. Accepted with: pybullet, mujoco"
            )
        self._prepare(parameters, self.read_state(), self.read_objects())

    def close(self) -> None:
        if self._server:
            self._server.close()
        self._server = None

    def _prepare(self, parameters: BodyChanges, state: State, poses: Array) -> None:
        """The server starts with the first step, since a reset changes several things in turn."""
        self.close()
        self._parameters = parameters
        self._hooks = hooks = _SceneHooks(self.robot, parameters, self.physics_step)
        for data in (hooks.data, hooks.flywheels.data):
            hooks.arm.place_objects(data, poses)
        self.set_state(state)

    def _tick(self, law: _Law) -> None:
        hooks, parameters = self._hooks, self._parameters
        if self._server is None:
            world, arm = (
                World.of(self.robot, parameters.objects),
                loaded_urdf(self.robot, parameters),
            )
            models, files = world_files(self.robot, world, arm, self.read_objects())
            text = world_sdf(self.physics_step, parameters.gravity, models)
            self._server = Server(text, files, hooks, self.robot.description.path)
        hooks.law, hooks.wrenches = law, []
        self._server.tick(self.substeps)
        self._wrenches.extend(hooks.wrenches)


def _xyz(vector: Any) -> list[float]:
    return [vector.x(), vector.y(), vector.z()]

"""A fixed-base robot among its scene's objects in PyBullet."""

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import State
from nextstate.robot.robot import Robot
from nextstate.sim.engine import BodyChanges, EffortLaw
from nextstate.sim.pybullet.fixed_base import PyBulletEngine
from nextstate.sim.pybullet.objects import ENLARGED, Objects
from nextstate.sim.world import World


class PyBulletSceneEngine(PyBulletEngine):
    """Its world is enlarged, which changes the units of sliding joints alone."""

    def __init__(self, robot: Robot, window: bool = False) -> None:
        self._stretch = np.where(robot.revolute, 1.0, ENLARGED)
        super().__init__(robot, window)
        self.place_objects(robot.object_poses)

    def set_state(self, state: State) -> None:
        super().set_state(State(state.position * self._stretch, state.velocity * self._stretch))

    def read_state(self) -> State:
        state = super().read_state()
        return State(state.position / self._stretch, state.velocity / self._stretch)

    def read_objects(self) -> Array:
        return self._objects.read()

    def place_objects(self, poses: Array) -> None:
        self._objects.place(poses)
        self._forget_contacts()
        self._tell_servos({})

    def step(self, effort: Array | EffortLaw) -> None:
        for _ in range(self.substeps):
            torque = effort(self.read_state()) if callable(effort) else effort
            self._client.step(self._body, self._joints, torque / self._stretch)
            wrenches = self._objects.contact_wrenches()
            self._wrenches.append(wrenches.get(self.robot.tool_frame[0], np.zeros(6)))
            self._tell_servos(wrenches)

    def set_parameters(self, parameters: BodyChanges) -> None:
        poses, velocities = self._objects.read(), self._objects.velocities()
        super().set_parameters(parameters)
        self._objects.place(poses)
        self._objects.set_velocities(velocities)

    def _load(self, urdf: str, parameters: BodyChanges) -> int:
        world = World.of(self.robot, parameters.objects)
        self._objects = Objects(self._client, world, urdf, parameters.gravity)
        return self._objects.arm

    def _tell_servos(self, wrenches: dict[int, Array]) -> None:
        """Of the contacts, without which a stiff servo would expect to move, and push less."""
        if self.robot.servo.is_identity:
            return
        torque, dynamics = np.zeros(len(self._joints)), self.robot.dynamics
        for body, wrench in wrenches.items():
            frame, jacobian = dynamics.frame_pose(self.read_state().position, body, np.eye(4))
            torque += np.r_[wrench[:3], wrench[3:] - np.cross(frame[:3, 3], wrench[:3])] @ jacobian
        self._rotors.expect_contact(torque)

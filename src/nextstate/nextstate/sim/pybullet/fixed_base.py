"""A fixed-base robot in PyBullet."""

from xml.etree import ElementTree

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import State
from nextstate.robot.robot import Robot
from nextstate.sim.engine import BodyChanges, EffortLaw
from nextstate.sim.loaded_urdf import loaded_urdf
from nextstate.sim.loads import add_loads, change_masses
from nextstate.sim.pybullet.client import Client, Rows, pybullet
from nextstate.sim.rotors import RotorlessEngine, Rotors


class PyBulletEngine(RotorlessEngine):
    """PyBullet has no rotor inertia, so each joint is geared 1:1 to an invisible flywheel."""

    _stretch: Array | float = 1.0  # PyBullet's joint positions over the robot's

    def __init__(self, robot: Robot, window: bool = False) -> None:
        super().__init__(robot, window)
        self._client = Client(window)
        self._urdf = robot.description.simulation_urdf(robot.joints, visuals=window)
        self._build(BodyChanges())
        self.set_state(State(robot.home, np.zeros_like(robot.home)))

    def set_state(self, state: State) -> None:
        self._place(state.position[:, None].tolist(), state.velocity[:, None].tolist())

    def read_state(self) -> State:
        joints = pybullet.getJointStates(self._body, self._joints, self._client.id)
        position, velocity, _, _ = zip(*joints, strict=True)
        return State(np.array(position), np.array(velocity))

    def step(self, effort: Array | EffortLaw) -> None:
        if not callable(effort):
            self._client.step(self._body, self._joints, effort, self.substeps)
            return
        for _ in range(self.substeps):
            self._client.step(self._body, self._joints, effort(self.read_state()))

    def set_parameters(self, parameters: BodyChanges) -> None:
        # A link's centre of mass cannot be moved once it is loaded, so start over.
        state = self.read_state()
        self._build(parameters)
        self.set_state(state)

    def close(self) -> None:
        self._client.close()

    def _place(self, position: Rows, velocity: Rows) -> None:
        self._client.place_rows(self._body, self._joints, position, velocity)
        if geared := self._geared:
            if len(geared) < len(position):
                position, velocity = [position[j] for j in geared], [velocity[j] for j in geared]
            self._client.place_rows(self._wheels, list(range(len(geared))), position, velocity)

    def _load(self, urdf: str, parameters: BodyChanges) -> int:
        return self._client.load_text(urdf)

    def _build(self, parameters: BodyChanges) -> None:
        client = self._client
        pybullet.resetSimulation(physicsClientId=client.id)
        pybullet.setGravity(*parameters.gravity, physicsClientId=client.id)
        pybullet.setPhysicsEngineParameter(
            fixedTimeStep=self.physics_step,
            numSolverIterations=200,  # the gears need the solver to converge
            solverResidualThreshold=1e-14,
            physicsClientId=client.id,
        )
        if not self.robot.servo.is_identity:
            loaded = ElementTree.tostring(loaded_urdf(self.robot, parameters), encoding="unicode")
            self._rotors = Rotors(self.robot, loaded, parameters, self.physics_step)
        urdf = change_masses(self._urdf, parameters.masses)
        self._body = self._load(add_loads(urdf, parameters.loads), parameters)
        indices, _ = client.indices(self._body)
        self._joints = [indices[name] for name in self.robot.joints]
        friction = self.robot.dynamics.dry_friction
        if parameters.dry_friction is not None:
            friction = friction + parameters.dry_friction
        client.set_dry_friction(self._body, self._joints, friction / self._stretch)
        rotors = parameters.rotor_inertia
        rotors = (self.robot.rotor_inertia if rotors is None else rotors) / self._stretch**2
        self._geared: list[int] = np.flatnonzero(rotors > 0).tolist()
        if self._geared:
            geared = [self._joints[index] for index in self._geared]
            self._wheels = client.add_flywheels(self._body, geared, rotors[self._geared])

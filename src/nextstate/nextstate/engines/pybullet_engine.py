"""A fixed-base robot in PyBullet."""

import numpy as np

from nextstate.arrays import Array
from nextstate.engines.engine import EffortLaw, Engine, Parameters
from nextstate.engines.loads import add_loads, change_masses
from nextstate.engines.pybullet_client import Client, pybullet
from nextstate.robot.robot import Robot
from nextstate.ticks import State


class PyBulletEngine(Engine):
    """PyBullet has no rotor inertia, so each joint is geared 1:1 to an invisible flywheel."""

    def __init__(self, robot: Robot, window: bool = False) -> None:
        super().__init__(robot, window)
        self._client = Client(window)
        self._urdf = robot.description.simulation_urdf(robot.joints, visuals=window)
        self._build(Parameters())
        self.set_state(State(robot.home, np.zeros_like(robot.home)))

    def set_state(self, state: State) -> None:
        self._client.place(self._body, self._joints, state.position, state.velocity)
        if geared := self._geared:
            wheels = list(range(len(geared)))
            self._client.place(self._wheels, wheels, state.position[geared], state.velocity[geared])

    def read_state(self) -> State:
        joints = pybullet.getJointStates(self._body, self._joints, self._client.id)
        return State(np.array([j[0] for j in joints]), np.array([j[1] for j in joints]))

    def step(self, effort: Array | EffortLaw) -> None:
        for _ in range(self.substeps):
            torque = effort(self.read_state()) if callable(effort) else effort
            self._client.step(self._body, self._joints, torque)

    def set_parameters(self, parameters: Parameters) -> None:
        # A link's centre of mass cannot be moved once it is loaded, so start over.
        state = self.read_state()
        self._build(parameters)
        self.set_state(state)

    def close(self) -> None:
        self._client.close()

    def _build(self, parameters: Parameters) -> None:
        client = self._client
        pybullet.resetSimulation(physicsClientId=client.id)
        pybullet.setGravity(*parameters.gravity, physicsClientId=client.id)
        pybullet.setPhysicsEngineParameter(
            fixedTimeStep=self.physics_step,
            numSolverIterations=200,  # the gears need the solver to converge
            solverResidualThreshold=1e-14,
            physicsClientId=client.id,
        )
        urdf = change_masses(self._urdf, parameters.masses)
        self._body = client.load_text(add_loads(urdf, parameters.loads))
        indices, _ = client.indices(self._body)
        self._joints = [indices[name] for name in self.robot.joints]
        friction = self.robot.dynamics.dry_friction
        if parameters.dry_friction is not None:
            friction = friction + parameters.dry_friction
        client.set_dry_friction(self._body, self._joints, friction)
        rotors = parameters.rotor_inertia
        rotors = self.robot.rotor_inertia if rotors is None else rotors
        self._geared: list[int] = np.flatnonzero(rotors > 0).tolist()
        if self._geared:
            geared = [self._joints[index] for index in self._geared]
            self._wheels = client.add_flywheels(self._body, geared, rotors[self._geared])

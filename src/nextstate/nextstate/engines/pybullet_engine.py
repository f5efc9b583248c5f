"""PyBullet behind the Engine interface."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from nextstate.arrays import Array
from nextstate.engines.engine import EffortLaw, Engine, Parameters
from nextstate.engines.loads import add_loads, change_masses
from nextstate.errors import InputError
from nextstate.robot.robot import Robot
from nextstate.ticks import State


@contextmanager
def silenced() -> Iterator[None]:
    """Drop what PyBullet's C code prints, which would otherwise land in a command's JSON."""
    sys.stdout.flush()
    sys.stderr.flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        with open(os.devnull, "w") as sink:
            for descriptor in saved:
                os.dup2(sink.fileno(), descriptor)
        yield
    finally:
        for descriptor, copy in saved.items():
            os.dup2(copy, descriptor)
            os.close(copy)


with silenced():
    import pybullet

_ROTOR = """<link name="rotor{i}"><inertial><mass value="1"/>
<inertia ixx="{inertia}" iyy="{inertia}" izz="{inertia}" ixy="0" ixz="0" iyz="0"/></inertial></link>
<joint name="rotor{i}" type="continuous"><parent link="base"/><child link="rotor{i}"/>
<axis xyz="0 0 1"/></joint>"""
_ROTOR_BASE = """<link name="base"><inertial><mass value="1"/>
<inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/></inertial></link>"""


class PyBulletEngine(Engine):
    """PyBullet has no rotor inertia, so each joint is geared 1:1 to an invisible flywheel."""

    def __init__(self, robot: Robot, window: bool = False) -> None:
        super().__init__(robot, window)
        if window and sys.platform == "linux" and not os.environ.get("DISPLAY"):
            raise InputError("window: there is no display (DISPLAY is unset). Use window:=false")
        with silenced():
            self._client = pybullet.connect(pybullet.GUI if window else pybullet.DIRECT)
        self._urdf = robot.description.simulation_urdf(robot.joints, visuals=window)
        self._build(Parameters())
        self.set_state(State(robot.home, np.zeros_like(robot.home)))

    def set_state(self, state: State) -> None:
        self._reset(self._body, self._joints, state.position, state.velocity)
        if self._geared:
            geared = self._geared
            rotors = list(range(len(geared)))
            self._reset(self._rotors, rotors, state.position[geared], state.velocity[geared])

    def read_state(self) -> State:
        joints = pybullet.getJointStates(self._body, self._joints, self._client)
        return State(np.array([j[0] for j in joints]), np.array([j[1] for j in joints]))

    def step(self, effort: Array | EffortLaw) -> None:
        for _ in range(self.substeps):
            torque = effort(self.read_state()) if callable(effort) else effort
            pybullet.setJointMotorControlArray(
                self._body,
                self._joints,
                pybullet.TORQUE_CONTROL,
                forces=torque.tolist(),
                physicsClientId=self._client,
            )
            pybullet.stepSimulation(self._client)

    def set_parameters(self, parameters: Parameters) -> None:
        # A link's centre of mass cannot be moved once it is loaded, so start over.
        state = self.read_state()
        self._build(parameters)
        self.set_state(state)

    def close(self) -> None:
        if self._client >= 0:
            with silenced():
                pybullet.disconnect(self._client)
            self._client = -1

    def _build(self, parameters: Parameters) -> None:
        client = self._client
        pybullet.resetSimulation(physicsClientId=client)
        pybullet.setGravity(*parameters.gravity, physicsClientId=client)
        pybullet.setPhysicsEngineParameter(
            fixedTimeStep=self.physics_step,
            numSolverIterations=200,  # the gears need the solver to converge
            solverResidualThreshold=1e-14,
            physicsClientId=client,
        )
        urdf = change_masses(self._urdf, parameters.masses)
        self._body = self._load(add_loads(urdf, parameters.loads))
        count = pybullet.getNumJoints(self._body, client)
        names = [pybullet.getJointInfo(self._body, i, client)[1].decode() for i in range(count)]
        self._joints = [names.index(name) for name in self.robot.joints]
        friction = self.robot.dynamics.dry_friction
        if parameters.dry_friction is not None:
            friction = friction + parameters.dry_friction
        self._set_dry_friction(self._body, self._joints, friction)
        rotors = parameters.rotor_inertia
        self._add_rotors(self.robot.rotor_inertia if rotors is None else rotors)

    def _add_rotors(self, inertia: Array) -> None:
        self._geared = np.flatnonzero(inertia > 0).tolist()
        if not self._geared:
            return
        links = "".join(_ROTOR.format(i=i, inertia=float(inertia[i])) for i in self._geared)
        # Far below the floor, since a window draws a marker for a link that has no shape.
        self._rotors = self._load(f'<robot name="rotors">{_ROTOR_BASE}{links}</robot>', -100.0)
        rotors = list(range(len(self._geared)))
        self._set_dry_friction(self._rotors, rotors, np.zeros(len(rotors)))
        for rotor, index in enumerate(self._geared):
            gear = pybullet.createConstraint(
                *(self._body, self._joints[index], self._rotors, rotor, pybullet.JOINT_GEAR),
                *([0, 0, 1], [0, 0, 0], [0, 0, 0]),
                physicsClientId=self._client,
            )
            pybullet.changeConstraint(
                gear, gearRatio=-1, maxForce=1e9, physicsClientId=self._client
            )

    def _load(self, urdf: str, height: float = 0.0) -> int:
        with tempfile.TemporaryDirectory() as folder, silenced():
            path = Path(folder) / "robot.urdf"
            path.write_text(urdf, encoding="utf-8")
            body: int = pybullet.loadURDF(
                str(path),
                basePosition=[0, 0, height],
                useFixedBase=True,
                flags=pybullet.URDF_USE_INERTIA_FROM_FILE,
                physicsClientId=self._client,
            )
        # PyBullet adds air drag that no description asks for.
        pybullet.changeDynamics(
            body, -1, linearDamping=0, angularDamping=0, physicsClientId=self._client
        )
        return body

    def _set_dry_friction(self, body: int, joints: list[int], friction: Array) -> None:
        """A motor that aims at zero speed with limited force is exactly Coulomb friction."""
        pybullet.setJointMotorControlArray(
            body,
            joints,
            pybullet.VELOCITY_CONTROL,
            forces=friction.tolist(),
            physicsClientId=self._client,
        )

    def _reset(self, body: int, joints: list[int], position: Array, velocity: Array) -> None:
        pybullet.resetJointStatesMultiDof(
            body,
            joints,
            position[:, None].tolist(),
            velocity[:, None].tolist(),
            physicsClientId=self._client,
        )

"""The interface of every physics engine."""

import importlib
import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import repeat

import numpy as np
import pinocchio

from nextstate.core.arrays import Array, clip
from nextstate.core.errors import InputError
from nextstate.core.ticks import State
from nextstate.robot.robot import Robot
from nextstate.robot.scene.ground import Ground
from nextstate.robot.servo import Servo
from nextstate.sim.backlash import GearPlay

EffortLaw = Callable[[State], Array]

_ENGINES = {
    "pybullet": ("nextstate.sim.pybullet.fixed_base", "PyBulletEngine"),
    "mujoco": ("nextstate.sim.mujoco.fixed_base", "MuJoCoEngine"),
    "gazebo": ("nextstate.sim.gazebo.fixed_base", "GazeboEngine"),
}
_FLOATING_ENGINES = {
    "pybullet": ("nextstate.sim.pybullet.floating_base", "PyBulletFloatingEngine"),
    "mujoco": ("nextstate.sim.mujoco.floating_base", "MuJoCoFloatingEngine"),
    "gazebo": ("nextstate.sim.gazebo.floating_base", "GazeboFloatingEngine"),
}
_SCENE_ENGINES = _ENGINES | {
    "pybullet": ("nextstate.sim.pybullet.in_scene", "PyBulletSceneEngine"),
    "gazebo": ("nextstate.sim.gazebo.in_scene", "GazeboSceneEngine"),
}
ENGINE_NAMES = tuple(_ENGINES)


@dataclass(frozen=True)
class Load:
    """A point mass fixed to a link."""

    link: str
    mass: float  # kg
    offset: tuple[float, float, float]  # m, in the link's frame


@dataclass(frozen=True)
class MassChange:
    """A link's mass and inertia times ``scale``, with its centre moved."""

    link: str
    scale: float
    shift: tuple[float, float, float]  # m, in the link's frame


@dataclass(frozen=True)
class Force:
    """A push on a link's centre of mass."""

    link: str
    force: tuple[float, float, float]  # N, in the world's frame


@dataclass(frozen=True)
class ObjectChange:
    """How an object of an arm's scene differs from its file."""

    name: str
    friction: float = 1.0  # times that of each of its contacts
    mass: float = 1.0  # times its mass and inertia
    hardness: float | None = None  # N/m at each point of contact, if it is not rigid


@dataclass(frozen=True)
class BodyChanges:
    """How the simulated body differs from its description. Arrays have shape (J,)."""

    loads: tuple[Load, ...] = ()
    dry_friction: Array | None = None  # N m, added to the description's
    rotor_inertia: Array | None = None  # kg m^2, in place of the robot file's
    gravity: tuple[float, float, float] = (0.0, 0.0, -9.81)  # m/s^2
    masses: tuple[MassChange, ...] = ()  # applied before the loads
    objects: tuple[ObjectChange, ...] = ()
    # The rest is for floating bases only.
    viscous_friction: Array | None = None  # N m s/rad, added to the description's
    hard_friction: bool = False  # whether joints stick, where MuJoCo would let them creep
    ground_friction: float = 1.0  # times the description's
    ground_softness: float = 1.0  # times the time constant of contacts
    ground_hardness: float = 1.0  # times the stiffness of contacts, at the same time constant
    stop_hardness: float = 1.0  # the same for the joints' end stops
    pushes: tuple[Force, ...] = ()
    ground: Ground | None = None  # in place of the flat floor

    def only_pushes_differ(self, other: "BodyChanges | None") -> bool:
        """Those may change on every tick, as a gantry's does, and the rest is costly to change."""
        return other is not None and all(
            name == "pushes" or _same(value, getattr(other, name))
            for name, value in vars(self).items()
        )


@dataclass(frozen=True)
class Drive:
    """What moves the joints over one tick: the robot's servos, and torques from outside."""

    commands: Array  # of the robot's kind: shape (J,), or (substeps, J) for each physics step
    gain: Array | float = 1.0  # the share of the limited torque that the motors deliver
    offset: Array | float = 0.0  # N m
    disturbance: Callable[[State, Array], Array] | None = None  # from the state and motor torque
    adds_gravity: bool = False  # whether efforts get the gravity torque added; fixed bases only
    pace: float = 1.0  # how many periods the tick lasts; floating bases only
    servo: Servo | None = None  # in place of the robot file's
    backlash: tuple[GearPlay, Array] | None = None  # with the play; fixed bases' servos only

    @classmethod
    def of_torque(cls, effort: Array | EffortLaw, joints: int) -> "Drive":
        """Torques alone, with the servos off."""
        idle = np.zeros(joints)
        if callable(effort):
            return cls(idle, gain=0.0, disturbance=lambda state, _: effort(state))
        return cls(idle, gain=0.0, offset=effort)


class Engine(ABC):
    """One robot in one simulator, driven by joint torques."""

    longest_physics_step = 0.0025  # s

    def __init__(self, robot: Robot, window: bool = False) -> None:
        self.robot = robot
        self.window = window
        self._least_effort = -robot.max_effort
        # A position or velocity servo is stiff, and may ring within a tick.
        longest = self.longest_physics_step if robot.spec.command.kind == "effort" else 0.0005
        longest = robot.spec.simulation.physics_step or longest
        self.substeps = math.ceil(robot.period / longest - 1e-9)
        self.physics_step = robot.period / self.substeps
        # In a scene, the contacts' wrench on the tool's body about the origin, on each last step.
        self._wrenches: deque[Array] = deque([np.zeros(6)], maxlen=self.substeps)

    @abstractmethod
    def set_state(self, state: State) -> None:
        """Place the robot. What happened before has no effect on what follows."""

    @abstractmethod
    def read_state(self) -> State:
        """The true state."""

    @abstractmethod
    def step(self, effort: Array | EffortLaw) -> None:
        """Advance one control tick. A law is called once before each of ``substeps`` steps."""

    def drive(self, drive: Drive) -> None:
        """Advance one control tick under commands."""
        if self.robot.servo.is_identity and not drive.adds_gravity:
            self.step(self._efforts(drive))
            return
        servos = Servos(self, drive)

        def law(state: State) -> Array:
            stalled, limit, outside = servos.next_step(state)
            return np.asarray(
                clip(stalled - servos.damping * state.velocity, -limit, limit) + outside
            )

        self.step(law)

    def _efforts(self, drive: Drive) -> Array | EffortLaw:
        """For motors that take no notice of the state."""
        motors = clip(drive.commands, self._least_effort, self.robot.max_effort)
        if not _equals(drive.gain, 1.0):
            motors *= drive.gain
        efforts = motors if _equals(drive.offset, 0.0) else motors + drive.offset
        disturbance, is_constant = drive.disturbance, motors.ndim == 1
        if is_constant and disturbance is None:
            return efforts
        pairs = repeat((motors, efforts)) if is_constant else zip(motors, efforts, strict=True)

        def law(state: State) -> Array:
            motor, effort = next(pairs)
            return effort if disturbance is None else effort + disturbance(state, motor)

        return law

    def motor_effort(self, drive: Drive, command: Array, state: State) -> Array:
        """The torque that the motors deliver in a state."""
        robot = self.robot
        asked = (drive.servo or robot.servo).effort(command, state)
        if drive.adds_gravity:
            asked = asked + robot.dynamics.gravity(state.position)
        return drive.gain * clip(asked, self._least_effort, robot.max_effort)

    def read_objects(self) -> Array:
        """The true positions and quaternions (xyzw) of the scene's objects, shape (N, 7)."""
        return self.robot.object_poses.copy()

    def place_objects(self, poses: Array) -> None:
        """Put the scene's objects somewhere, at rest."""
        if self.robot.solid_objects:
            raise NotImplementedError

    def tool_wrench(self) -> Array:
        """What objects did to the tool's body, as the mean over the last tick, shape (6,).

        It is a force and a torque about the tool point, with the base frame's axes.
        """
        wrench: Array = np.add.reduce(np.array(self._wrenches)) / len(self._wrenches)
        if wrench.any():
            point = self.robot.tool_position(self.read_state().position)
            wrench[3:] -= pinocchio.skew(point) @ wrench[:3]
        return wrench

    def peak_tool_force(self) -> float:
        """The largest force of any physics step in that tick, in N."""
        return max(math.hypot(*wrench[:3]) for wrench in self._wrenches)

    def _forget_contacts(self) -> None:
        self._wrenches.extend([np.zeros(6)] * self.substeps)

    @abstractmethod
    def set_parameters(self, parameters: BodyChanges) -> None:
        """Replace the physical parameters and keep the state."""

    @abstractmethod
    def close(self) -> None:
        """Release the simulator."""


class Servos:
    """A fixed base's motors over one tick, a physics step at a time.

    Each delivers ``clip(stalled - damping * velocity, -limit, limit)``. That is stable at any gain
    if the velocity is the one at the step's end, which an engine has to solve for.
    """

    def __init__(self, engine: "Engine", drive: Drive) -> None:
        robot, servo = engine.robot, drive.servo or engine.robot.servo
        self._engine, self._drive, self._compensation = engine, drive, servo.compensation
        pulls = drive.gain * servo.gain * drive.commands
        self._pulls = repeat(pulls) if pulls.ndim == 1 else iter(pulls)
        self.limit: Array = drive.gain * robot.max_effort
        self.stiffness: Array = drive.gain * servo.stiffness
        self.damping: Array = drive.gain * servo.damping
        # The spring acts on the position halfway through the step.
        self.final_damping: Array = self.damping + engine.physics_step / 2 * self.stiffness

    def next_step(self, state: State) -> tuple[Array, Array, Array | float]:
        """``stalled``, ``limit``, and the torque from outside, each in N m."""
        drive, limit, outside = self._drive, self.limit, self._drive.offset
        stalled = next(self._pulls) - self.stiffness * state.position
        if drive.adds_gravity:
            stalled += drive.gain * self._engine.robot.dynamics.gravity(state.position)
        elif self._compensation is not None:
            stalled += drive.gain * self._compensation(state.position)
        if drive.disturbance is not None:
            motor = clip(stalled - self.damping * state.velocity, -limit, limit)
            outside = outside + drive.disturbance(state, motor)
        if drive.backlash is not None:
            backlash, play = drive.backlash
            stalled = stalled - self.stiffness * backlash.ahead
            impact = backlash.cross(state, stalled, self.final_damping, limit, play)
            limit, outside = limit * ~backlash.loose, outside + impact
        return stalled, limit, outside


def _same(one: object, other: object) -> bool:
    if isinstance(one, np.ndarray) or isinstance(other, np.ndarray):
        return np.array_equal(np.asarray(one), np.asarray(other))
    return one == other


def _equals(values: Array | float, number: float) -> bool:
    return isinstance(values, float) and values == number


def make_engine(name: str, robot: Robot, window: bool = False) -> Engine:
    """Start an engine by name. Each is imported only when asked for."""
    engines = _FLOATING_ENGINES if robot.has_free_base else _ENGINES
    engines = _SCENE_ENGINES if robot.solid_objects else engines
    if name not in engines:
        raise InputError(f"engine: got '{name}'. Accepted: {', '.join(engines)}")
    module, class_name = engines[name]
    engine: Engine = getattr(importlib.import_module(module), class_name)(robot, window)
    return engine

"""The interface of every physics engine."""

import importlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from nextstate.arrays import Array
from nextstate.errors import InputError
from nextstate.robot.robot import Robot
from nextstate.ticks import State

EffortLaw = Callable[[State], Array]

_ENGINES = {
    "pybullet": ("nextstate.engines.pybullet_engine", "PyBulletEngine"),
    "mujoco": ("nextstate.engines.mujoco_engine", "MuJoCoEngine"),
    "gazebo": ("nextstate.engines.gazebo_engine", "GazeboEngine"),
}
ENGINE_NAMES = tuple(_ENGINES)


@dataclass(frozen=True)
class Load:
    """A point mass fixed to a link."""

    link: str
    mass: float  # kg
    offset: tuple[float, float, float]  # m, in the link's frame


@dataclass(frozen=True)
class Parameters:
    """How the simulated body differs from its description. Arrays have shape (J,)."""

    loads: tuple[Load, ...] = ()
    dry_friction: Array | None = None  # N m, added to the description's
    rotor_inertia: Array | None = None  # kg m^2, in place of the robot file's
    gravity: tuple[float, float, float] = (0.0, 0.0, -9.81)  # m/s^2


class Engine(ABC):
    """One robot in one simulator, driven by joint torques."""

    longest_physics_step = 0.0025  # s

    def __init__(self, robot: Robot, window: bool = False) -> None:
        self.robot = robot
        self.window = window
        # A position or velocity servo is stiff, and its torque is applied explicitly.
        longest = self.longest_physics_step if robot.spec.command.kind == "effort" else 0.0005
        self.substeps = math.ceil(robot.period / longest - 1e-9)
        self.physics_step = robot.period / self.substeps

    @abstractmethod
    def set_state(self, state: State) -> None:
        """Place the robot. What happened before has no effect on what follows."""

    @abstractmethod
    def read_state(self) -> State:
        """The true state."""

    @abstractmethod
    def step(self, effort: Array | EffortLaw) -> None:
        """Advance one control tick. A law is called once before each of ``substeps`` steps."""

    @abstractmethod
    def set_parameters(self, parameters: Parameters) -> None:
        """Replace the physical parameters and keep the state."""

    @abstractmethod
    def close(self) -> None:
        """Release the simulator."""


def make_engine(name: str, robot: Robot, window: bool = False) -> Engine:
    """Start an engine by name. Each is imported only when asked for."""
    if name not in _ENGINES:
        raise InputError(f"engine: got '{name}'. Accepted: {', '.join(ENGINE_NAMES)}")
    module, class_name = _ENGINES[name]
    engine: Engine = getattr(importlib.import_module(module), class_name)(robot, window)
    return engine

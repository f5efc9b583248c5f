"""The nodes' parameters. Each node declares the ones that it reads, and none can change later."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.exceptions import InvalidParameterTypeException
from rclpy.node import Node

from nextstate.errors import InputError
from nextstate.ticks import ADAPT
from nextstate_ros.priority import HIGHEST, cpu_numbers

_TASKS = ("hold", "exercise")
_ACCEPTED = {bool: "true or false", int: "a whole number from 0", str: "text, in quotes if need be"}


def _parameter(default: object, description: str) -> Any:
    return field(default=default, metadata={"description": description})


@dataclass(frozen=True)
class Settings:
    """Every parameter of every node, and the layout. The defaults are safe for hardware."""

    robot: str = _parameter("", "A shipped robot's name, or a robot file.")
    simulated: bool = _parameter(False, "The robot is sim_bridge: arm at once, stop nothing real.")
    lockstep: bool = _parameter(False, "Each tick waits for the last, and no timeout runs.")
    model: str = _parameter("", "A model folder. Empty starts from the description alone.")
    adapt: str = _parameter(
        "on", "on applies the corrections, shadow only reports them, and off computes none."
    )
    task: str = _parameter(
        "", "What a tracker does when armed: hold, or exercise. Empty exercises only a simulation."
    )
    seed: int = _parameter(0, "From 0. Draws the task, the sensor noise and the demo gap.")
    engine: str = _parameter("", "The target: pybullet, mujoco or gazebo. Empty takes the source.")
    gap: str = _parameter("none", "How the target differs: none, demo, or a gap file.")
    window: bool = _parameter(False, "Show the simulator's window.")
    paused: bool = _parameter(False, "Stand still until a client asks for an episode.")
    record: str = _parameter("", "A new folder for a bag of the whole run. Empty records none.")
    alarms: str = _parameter("", "The folder that gets a bag for each alarm. Empty saves none.")
    priority: int = _parameter(
        20, "The control loop's real-time priority, 1 to 98. 0 asks for none."
    )
    cpus: str = _parameter(
        "", "The CPUs that the control loop keeps to, such as 2,3. Empty is all."
    )
    layout: str = _parameter("separate", "separate, or single: the control path in one process.")

    @property
    def exercises(self) -> bool:
        """Whether a tracker moves at random when armed. A real robot does so only if asked."""
        return self.task == "exercise" if self.task else self.simulated


DESCRIPTIONS: dict[str, str] = {f.name: f.metadata["description"] for f in fields(Settings)}


def declare(node: Node, names: Iterable[str]) -> Settings:
    """Declare some of the parameters and read them. The others keep their defaults."""
    return Settings(**{name: _declare(node, name) for name in names})


def adapt_mode(value: object, name: str = "adapt") -> str:
    """A key of ``ADAPT``. YAML turns a bare on or off into a boolean on the way here."""
    text = str(value).lower()
    mode = {"true": "on", "false": "off"}.get(text, text)
    if mode not in ADAPT:
        raise InputError(f"{name}: got '{value}'. Accepted: {', '.join(ADAPT)}")
    return mode


def task_name(text: str, name: str = "task") -> str:
    """Empty leaves the choice to ``Settings.exercises``."""
    if text and text not in _TASKS:
        raise InputError(f"{name}: got '{text}'. Accepted: {', '.join(_TASKS)}")
    return text


def _declare(node: Node, name: str) -> Any:
    default = getattr(Settings, name)
    accepted = _ACCEPTED[type(default)]
    descriptor = ParameterDescriptor(description=DESCRIPTIONS[name], read_only=True)
    if name == "adapt":
        descriptor.dynamic_typing = True
        value = node.declare_parameter(name, default, descriptor).value
        return adapt_mode(value, "parameter adapt")
    try:
        value = node.declare_parameter(name, default, descriptor).value
    except InvalidParameterTypeException as error:
        raise InputError(f"parameter {name}: {error}. Accepted: {accepted}") from error
    if isinstance(value, int) and value < 0:
        raise InputError(f"parameter {name}: got {value}. Accepted: {accepted}")
    if name == "priority" and value > HIGHEST:
        raise InputError(f"parameter {name}: got {value}. Accepted: 0 to {HIGHEST}")
    if name == "cpus":
        cpu_numbers(value)
    if name == "task":
        task_name(value, "parameter task")
    return value

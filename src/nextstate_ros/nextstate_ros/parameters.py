"""Reading the settings from a node's ROS parameters, and checking them."""

from collections.abc import Iterable
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.exceptions import InvalidParameterTypeException
from rclpy.node import Node

from nextstate.core.errors import InputError
from nextstate.core.ticks import ADAPT
from nextstate_ros.priority import HIGHEST, cpu_numbers
from nextstate_ros.settings import DESCRIPTIONS, Settings

_TASKS, _STARTS = ("hold", "exercise"), ("active", "passive")
_ACCEPTED = {bool: "true or false", int: "a whole number from 0", str: "text, in quotes if need be"}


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


def start_name(text: str, name: str = "start") -> str:
    """How a simulation starts."""
    if text not in _STARTS:
        raise InputError(f"{name}: got '{text}'. Accepted: {', '.join(_STARTS)}")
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
    if name == "start":
        start_name(value, "parameter start")
    if name == "task":
        task_name(value, "parameter task")
    return value

"""The core's only way to ROS: the entry points that ``nextstate_bringup`` installs."""

from collections.abc import Sequence
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, cast

from nextstate.core import distribution
from nextstate.core.errors import InputError
from nextstate.robot.robot import Robot
from nextstate.runtime.preflight.survey import Survey
from nextstate.runtime.rig import Rig
from nextstate.runtime.snapshot import Snapshot
from nextstate.safety.alarm import Verdict

if TYPE_CHECKING:
    from nextstate.policy.motion.path import Points
    from nextstate.runtime.dashboard import Dashboard

_GROUP = "nextstate.ros"


class SimulatedRig(Rig, Protocol):
    """A rig that has started processes of its own."""

    @property
    def peak_memory_bytes(self) -> int:
        """The sum over the nodes' processes, without the caller's. Still valid after ``close``."""


class Watcher(Protocol):
    """Keeps a dashboard up to date with a running graph."""

    dashboard: "Dashboard"

    def listen(self, seconds: float) -> None:
        """Update the dashboard for a while."""

    def close(self) -> None:
        """Leave the graph."""


class MotionWatcher(Protocol):
    """Follows the robot of a running graph."""

    def listen(self, seconds: float) -> Snapshot | None:
        """The newest moment after a while, or None before any joint states."""

    def close(self) -> None:
        """Leave the graph."""


def ros_unavailable_reason() -> str | None:
    """Why no ROS graph can be started or reached from here, or None if one can."""
    try:
        _load("start_simulated_rig")
    except InputError as error:
        return str(error)
    return None


def up(target: str, arguments: Sequence[str]) -> None:
    """Run the ``sim`` or ``hardware`` graph, with ``name:=value`` arguments, until Ctrl-C."""
    _load("up")(target, arguments)


def start_simulated_rig(robot_file: Path, gap_file: Path, engine: str) -> SimulatedRig:
    """Start a lockstep graph on an unused loopback domain. ``close`` ends it."""
    return cast(SimulatedRig, _load("start_simulated_rig")(robot_file, gap_file, engine))


def attach_rig(robot: Robot, namespace: str, adapting: bool = False) -> Rig:
    """Attach to a running graph of the same robot, which holds still between episodes.

    With ``adapting``, one that applies no corrections is refused.
    """
    return cast(Rig, _load("attach_rig")(robot, namespace, adapting))


def play_trajectory(robot: Robot, points: "Points", namespace: str) -> tuple[float, str]:
    """Have a running graph follow one. Returns the tracking error, and why it ended early."""
    return cast(tuple[float, str], _load("play_trajectory")(robot, points, namespace))


def survey_robot(robot: Robot, namespace: str) -> Survey:
    """Listen to a live robot for a few seconds. Nothing is sent to it."""
    return cast(Survey, _load("survey_robot")(robot, namespace))


def trigger(service: str, namespace: str) -> Verdict:
    """Call a running node's ``std_srvs/Trigger``, such as ``monitor/arm``."""
    return cast(Verdict, _load("trigger")(service, namespace))


def node_command(package: str, executable: str, robot: Robot, namespace: str) -> list[str]:
    """The command line that starts a node for a real robot."""
    return cast(list[str], _load("node_command")(package, executable, robot, namespace))


def select_policy(name: str, namespace: str) -> Verdict:
    """Switch a running graph's legged robot to one of its policies."""
    return cast(Verdict, _load("select_policy")(name, namespace))


def watch_graph(namespace: str) -> Watcher:
    """Start listening to a graph, which need not be running yet."""
    return cast(Watcher, _load("watch_graph")(namespace))


def watch_motion(robot: Robot, namespace: str) -> MotionWatcher:
    """The same for a robot's pose and its reference."""
    return cast(MotionWatcher, _load("watch_motion")(robot, namespace))


def _load(name: str) -> Any:
    distribution.require_supported()
    found = entry_points(group=_GROUP, name=name)
    if not found:
        raise InputError(
            "nextstate's ROS 2 packages are not installed. Use ./run in a checkout, or build the "
            "workspace with colcon and source it"
        )
    try:
        return found[name].load()
    except ImportError as error:
        raise InputError(f"ROS 2 cannot be loaded: {error}") from error

"""The node graph as data. ``nextstate up`` and the launch files both start exactly this.

The launch files import it, so it needs only the standard library.
"""

import os
import re
from dataclasses import dataclass

from nextstate.core.distribution import prefix_of
from nextstate.core.errors import InputError
from nextstate_ros.settings import Settings
from nextstate_ros.supervision import SUPERVISOR_VARIABLE

_EVERY_NODE = ("robot", "simulated", "lockstep")


@dataclass(frozen=True)
class NodeSpec:
    """One executable, and the parameters that it gets."""

    package: str
    executable: str
    parameters: tuple[str, ...] = ()
    sends_commands: bool = False  # such nodes end first, to secure the robot

    def path(self) -> str:
        """Where the executable is installed."""
        prefix = prefix_of(self.package)
        file = prefix and prefix / "lib" / self.package / self.executable
        if not (file and file.is_file()):
            raise InputError(
                f"{self.executable} of the ROS package {self.package} was not found. Use ./run, or "
                "build the workspace with colcon and source it."
            )
        return str(file)

    def ros_arguments(self, settings: Settings, namespace: str) -> list[str]:
        """What follows ``--ros-args``."""
        arguments = ["-r", f"__ns:={namespace or '/'}"]
        for name in (*_EVERY_NODE, *self.parameters):
            arguments += ["-p", f"{name}:={_as_yaml(getattr(settings, name))}"]
        return arguments


_URGENT = ("priority", "cpus")
BRIDGE = NodeSpec(
    "nextstate_sim_bridge",
    "sim_bridge_node",
    ("engine", "gap", "seed", "start", "window", "paused"),
)
CAMERAS = NodeSpec("nextstate_sim_bridge", "sim_camera_node", ("engine", "gap", "seed"))
ENCODER = NodeSpec("nextstate_encoder", "encoder_node")
MONITOR = NodeSpec(
    "nextstate_monitor", "monitor_node", ("model", "start", *_URGENT), sends_commands=True
)
CONTROL_PATH = [  # in the order of a tick
    NodeSpec("nextstate_policy", "policy_node", ("task", "seed", "adapt", *_URGENT)),
    NodeSpec("nextstate_inverse_dynamics", "inverse_dynamics_node", ("model", *_URGENT)),
    MONITOR,
]
_SINGLE = NodeSpec(
    "nextstate_bringup",
    "single_process",
    tuple(dict.fromkeys(name for spec in CONTROL_PATH for name in spec.parameters)),
    sends_commands=True,
)
# These never share the control path's process. The watchdog is there for when that one fails, and
# the others would hold Python's lock while a tick waits.
_BESIDE = [
    NodeSpec("nextstate_monitor", "watchdog_node", ("priority",), sends_commands=True),
    NodeSpec("nextstate_sysid", "sysid_node", ("model",)),
    NodeSpec("nextstate_bringup", "recorder_node", ("record", "alarms")),
]
LAYOUTS = {"separate": [*CONTROL_PATH[::-1], *_BESIDE], "single": [_SINGLE, *_BESIDE]}


def stages(settings: Settings) -> list[list[NodeSpec]]:
    """The processes in starting order. The first makes sure that no robot or graph is disturbed."""
    stack = LAYOUTS[settings.layout] + [ENCODER] * settings.encoder
    if settings.simulated:
        return [[BRIDGE], stack + [CAMERAS] * settings.cameras]
    return [stack[:1], stack[1:]]


def node_variables() -> dict[str, str]:
    """What every node gets on top of the environment."""
    # The matrices are small, and spinning thread pools take cores from the control loop.
    pools = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
    threads = {name: os.environ.get(name, "1") for name in pools}
    return threads | {SUPERVISOR_VARIABLE: str(os.getpid())}


def greeting(settings: Settings, namespace: str) -> str:
    """What a person reads once every node is active."""
    option = f" --namespace {namespace}" if namespace else ""
    if settings.start == "passive":
        return (
            f"The graph is up, and the robot passive. Ctrl-C ends it. Next: nextstate stand{option}"
        )
    if settings.simulated:
        return "The graph is up. Ctrl-C ends it."
    return f"The graph is up, and disarmed. Ctrl-C ends it. To arm: nextstate arm{option}"


def ending(spec: NodeSpec, status: int) -> str:
    """An exit status in words."""
    how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
    return f"{spec.executable} {how}"


def failed_start(spec: NodeSpec, status: int) -> str:
    """Follows the node's own message, if it had time for one."""
    return f"{ending(spec, status)} during start-up, so the graph was not started"


def _as_yaml(value: object) -> str:
    """ROS reads a value as YAML, so text goes in quotes: ``007`` and ``a: b`` are names too."""
    if isinstance(value, str):
        escaped = re.sub(r'[^ -~]|["\\]', lambda found: f"\\U{ord(found[0]):08X}", value)
        return f'"{escaped}"'
    return str(value).lower()

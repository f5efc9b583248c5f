"""What can be seen of a live robot without moving it, and what the preflight makes of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from nextstate.core.arrays import Array

Status = Literal["pass", "warn", "fail"]
# Every controller of ros2_control declares ``is_async``, and its forward ones ``interface_name``.
CONTROLLER_PARAMETERS = ("joints", "interface_name", "is_async", "interpolate_from_desired_state")


@dataclass(frozen=True)
class Endpoint:
    """A publisher or a subscriber."""

    node: str  # its full name
    type: str
    compatible: bool = True  # whether its QoS matches the stack's end of the topic
    reliable: bool = True


@dataclass(frozen=True)
class StateSample:
    """One JointState message."""

    received: float  # s on this machine's wall clock
    stamp: float  # s on the robot's
    names: Sequence[str]
    position: Sequence[float]
    velocity: Sequence[float]
    effort: Sequence[float]


@dataclass(frozen=True)
class Sensor:
    """What came from an IMU or from odometry, without messages that repeat a stamp."""

    topic: str = ""
    received: Sequence[float] = ()  # s on this machine's wall clock
    rows: Sequence[Array] = ()  # of an ``Imu`` or a ``Base``
    unusable: int = 0  # further messages


@dataclass(frozen=True)
class Survey:
    """A few seconds of listening. Names are fully resolved."""

    domain: str
    namespace: str
    state_topic: str
    command_topic: str
    command_type: str
    ended: float = 0.0  # s on this machine's wall clock
    samples: Sequence[StateSample] = ()
    state_publishers: Sequence[Endpoint] = ()
    command_subscribers: Sequence[Endpoint] = ()
    command_publishers: Sequence[Endpoint] = ()
    topics: Mapping[str, Sequence[str]] = field(default_factory=dict)  # types by name
    controller: Mapping[str, Any] = field(default_factory=dict)  # its ``CONTROLLER_PARAMETERS``
    stop_problem: str | None = None  # why the file's stop action could not be called
    imu: Sensor = Sensor()
    odom: Sensor = Sensor()

    def own(self, node: str) -> str:
        """The full name that one of the stack's nodes has here."""
        return f"{self.namespace.rstrip('/')}/{node}"

    def others_of_type(self, kind: str, topic: str) -> str:
        """A hint at where the robot may be instead, or nothing."""
        found = sorted(name for name, types in self.topics.items() if kind in types)
        others = [name for name in found if name != topic][:6]
        return f" Topics of that type: {', '.join(others)}." if others else ""


@dataclass(frozen=True)
class Finding:
    """One check's result. Whatever does not pass has a fix."""

    check: str
    status: Status
    detail: str
    fix: str = ""

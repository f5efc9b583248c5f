"""What the endurance suite and its ROS graph agree on. It needs no ROS."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from nextstate.core.arrays import Array
from nextstate.core.ticks import State

NODES = ("monitor", "watchdog", "policy", "inverse_dynamics", "sysid", "recorder")
MODEL_USERS = ("sysid", "monitor", "inverse_dynamics")
INNER_TOPICS = ("desired", "proposal", "step", "estimate", "heartbeat")
BRAKE_SERVICE = "brake"  # a Trigger, for the robot file's stop action


@dataclass(frozen=True)
class StateMessage:
    """What one joint-state message holds."""

    stamp: float  # s
    state: State


class DrivenPlant(Protocol):
    """A robot with its driver. The testbed calls it from one thread of its own."""

    may_hurry: bool  # whether a tick may end as soon as it has been answered

    def advance(self, in_control: bool) -> Sequence[StateMessage]:
        """Run one tick, and return the messages that are now due."""

    def take(self, command: Array) -> None:
        """A command has arrived, which may have any shape and content."""

    def brake(self) -> None:
        """The stop action has been called."""

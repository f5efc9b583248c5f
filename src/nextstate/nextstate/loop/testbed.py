"""What the endurance benchmark needs from ROS: a hardware graph to mistreat, around its robot."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from nextstate.arrays import Array
from nextstate.safety.alarm import Verdict
from nextstate.ticks import State

NODES = ("monitor", "watchdog", "policy", "inverse_dynamics", "sysid", "recorder")
MODEL_USERS = ("sysid", "monitor", "inverse_dynamics")
INNER_TOPICS = ("desired", "proposal", "step", "estimate", "heartbeat")
BRAKE_SERVICE = "brake"  # a Trigger, for the robot file's stop action


@dataclass(frozen=True)
class Report:
    """What one joint-state message holds."""

    stamp: float  # s
    state: State


class Plant(Protocol):
    """A robot with its driver. The testbed calls it from one thread of its own."""

    may_hurry: bool  # whether a tick may end as soon as it has been answered

    def advance(self, in_control: bool) -> Sequence[Report]:
        """Run one tick, and return the messages that are now due."""

    def take(self, command: Array) -> None:
        """A command has arrived, which may have any shape and content."""

    def brake(self) -> None:
        """The stop action has been called."""


class Testbed(Protocol):
    """The hardware graph, one process for each of ``NODES``, in a loopback domain of its own."""

    logged_errors: list[tuple[str, str]]  # each with its node
    diagnosed_errors: dict[str, str]  # of the nodes whose latest diagnostics are an error

    @property
    def in_control(self) -> bool:
        """Whether a live monitor says so."""

    @property
    def pids(self) -> dict[str, int]:
        """Of the nodes that are running."""

    def pause(self, seconds: float) -> None:
        """Listen for a while."""

    def ask_monitor(self, service: str) -> Verdict:
        """Call ``arm``, ``stop`` or ``reset``."""

    def load_model(self, node: str, folder: Path | None) -> Verdict:
        """Ask one node to swap its model."""

    def kill(self, node: str) -> None:
        """End a node with no warning."""

    def start(self, node: str) -> bool:
        """Start a node as it was first started, and say whether it became active."""

    def frozen(self, node: str) -> AbstractContextManager[None]:
        """Stop a node's process for a while."""

    def echo(self, topic: str, ages: Sequence[int]) -> AbstractContextManager[None]:
        """Follow each message on one of ``INNER_TOPICS`` with a copy of one so many before it."""

    def close(self) -> None:
        """End the graph as Ctrl-C does."""

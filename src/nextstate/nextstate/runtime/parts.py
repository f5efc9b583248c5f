"""Which inverse model, identifier and monitor a robot gets, in a node or in process."""

from typing import Protocol

from nextstate.control.model import Model
from nextstate.control.regressor.controller import InverseController
from nextstate.core.ticks import Desired, Estimate, Proposal, Step
from nextstate.robot.robot import Robot
from nextstate.safety.legged_monitor import LeggedMonitor
from nextstate.safety.monitor import Monitor
from nextstate.sysid.online.identifier import Identifier


class Controller(Protocol):
    """Turns desired next states into commands."""

    def load_model(self, model: Model | None) -> None:
        """Swap a model in."""

    def on_step(self, step: Step) -> None:
        """Learn which command was applied."""

    def on_estimate(self, estimate: Estimate) -> None:
        """Take the online estimate."""

    def propose(self, desired: Desired) -> Proposal:
        """This tick's command."""

    def status(self) -> dict[str, str]:
        """Readable values for diagnostics."""

    def close(self) -> None:
        """Release what it holds."""


class OnlineIdentifier(Protocol):
    """Follows the robot's parameters."""

    names: tuple[str, ...]

    def load_model(self, model: Model | None) -> None:
        """Start over from a model's estimate."""

    def on_step(self, step: Step) -> Estimate | None:
        """Take one Step, and now and then answer it."""

    def estimate(self, tick: int) -> Estimate:
        """The present estimate."""

    def close(self) -> None:
        """Release what it holds."""


def make_controller(robot: Robot, model: Model | None = None) -> Controller:
    """The inverse model for a robot's kind of base."""
    if not robot.inverts_simulator:
        return InverseController(robot, model)
    from nextstate.control.simulator.controller import (
        FloatingController,  # fixed bases need no MuJoCo
    )

    return FloatingController(robot, model)


def make_identifier(robot: Robot, model: Model | None = None) -> OnlineIdentifier:
    """The identifier for a robot's kind of base."""
    if not robot.inverts_simulator:
        return Identifier(robot, model)
    from nextstate.sysid.online.floating import FloatingIdentifier

    return FloatingIdentifier(robot, model)


def make_monitor(
    robot: Robot, model: Model | None = None, simulated: bool = False, passive: bool = False
) -> Monitor:
    """A simulation arms itself, unless its legged robot starts ``passive``."""
    if robot.has_free_base:
        return LeggedMonitor(robot, model, simulated, passive)
    return Monitor(robot, model, simulated)

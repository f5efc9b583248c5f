"""Watches how the robot behaves under control."""

from collections.abc import Callable

import numpy as np

from nextstate.arrays import Array, Mask
from nextstate.inverse.model import Model
from nextstate.robot.robot import Robot
from nextstate.safety.alarm import Alarm
from nextstate.ticks import Estimate, Mode, Proposal, State


class Supervisor:
    """Chooses between running, caution and fallback."""

    def __init__(self, robot: Robot, report: Callable[[Alarm], None]) -> None:
        self._robot = robot

    def load_model(self, model: Model | None) -> None:
        """Swap the model."""

    def on_estimate(self, estimate: Estimate) -> None:
        """Take the online estimate."""

    def forget(self) -> None:
        """Start a fresh run."""

    def restart(self) -> None:
        """Start again after arming."""

    def judge(self, proposal: Proposal) -> tuple[Mode, str]:
        """The mode for this tick, and why."""
        return Mode.RUNNING, ""

    def sent(self, command: Array | None) -> None:
        """Learn what was sent."""

    def saturated(self, joints: Mask, stamp: float) -> None:
        """Learn which motors are at their limit."""

    def expected_load(self, state: State) -> Array:
        """The holding torque beyond the description's."""
        return np.zeros_like(state.position)

    def status(self) -> dict[str, str]:
        """Readable values for diagnostics."""
        return {}

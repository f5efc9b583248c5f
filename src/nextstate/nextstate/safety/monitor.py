"""The one place that decides what reaches the motors."""

import numpy as np

from nextstate.inverse.model import Model
from nextstate.robot.robot import Robot
from nextstate.ticks import Estimate, Mode, Proposal, Step


class Monitor:
    """Limits each proposal's effort."""

    def __init__(self, robot: Robot, model: Model | None = None, auto_arm: bool = False) -> None:
        self._robot = robot
        self.model = model
        self.mode = Mode.RUNNING if auto_arm else Mode.DISARMED

    def load_model(self, model: Model | None) -> None:
        """Swap the model."""
        self.model = model

    def on_estimate(self, estimate: Estimate) -> None:
        """Take over the online estimate."""
        self.estimate = estimate

    def on_proposal(self, proposal: Proposal, now: float) -> Step:
        """Decide one tick's command."""
        servo, state, limit = self._robot.servo, proposal.measurement.state, self._robot.max_effort
        effort = np.clip(servo.effort(proposal.command, state), -limit, limit)
        command = servo.command(effort, state) if self.mode.in_control else None
        return Step(proposal.measurement, self.mode, command, proposal.command, proposal.reference)

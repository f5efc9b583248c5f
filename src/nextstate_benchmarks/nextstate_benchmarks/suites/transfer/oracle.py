"""The ceiling: it inverts the true target. Nothing else that controls may see the gap."""

import numpy as np

from nextstate.control.model import Model
from nextstate.control.simulator.inversion import Inversion
from nextstate.core.ticks import Desired, Estimate, Proposal, Step, Timing
from nextstate.robot.robot import Robot
from nextstate.sim.engine import make_engine
from nextstate.sim.floating.identified import OneTickSimulator, pace_under
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.target import Target

_ITERATIONS = 2


class Oracle:
    """It has the target's engine, parameters and timing, and the motors' noise a tick early."""

    def __init__(self, robot: Robot, gap: Gap, engine: str, target: Target) -> None:
        now = gap.conditions(robot, 0.0)
        self.simulator = simulator = OneTickSimulator(make_engine(engine, robot))
        simulator.engine.set_parameters(now.parameters())
        simulator.gain = now.motor_gain
        ticks, fraction = divmod(round(now.delay / robot.period, 6), 1.0)
        if robot.inverts_simulator:
            simulator.timing = Timing(int(ticks), now.lag, fraction)
        else:
            simulator.timing = Timing(int(ticks), now.lag + fraction * robot.period)
        if robot.inverts_simulator:
            simulator.pace = pace_under(float(np.linalg.norm(now.gravity)) / 9.81)
        self._target = target
        self._inversion = Inversion(simulator, _ITERATIONS)

    def load_model(self, model: Model | None) -> None:
        """It needs none."""

    def on_estimate(self, estimate: Estimate) -> None:
        """It needs none."""

    def on_step(self, step: Step) -> None:
        """Learn which command was applied."""
        self._sent.push(step.command)

    def propose(self, desired: Desired) -> Proposal:
        """This tick's command."""
        if desired.measurement.tick == 0:
            self._sent = self.simulator.new_history()
        noise = self._target.coming_noise() + np.zeros_like(desired.action)
        command = self._inversion.command(desired, noise, self._sent.commands)
        return Proposal(desired.measurement, desired.reference, command, 1.0, noise)

    def status(self) -> dict[str, str]:
        """It has nothing to report."""
        return {}

    def close(self) -> None:
        """Release the simulator."""
        self.simulator.close()

"""Rolling the state through the commands that have not reached the motors yet."""

from typing import Protocol

import numpy as np

from nextstate.arrays import Array
from nextstate.engines.identified import IdentifiedSimulator, OneTickSimulator
from nextstate.ticks import Estimate, Layers, Measurement, State, Step, Timing


class Predictor(Protocol):
    """Where the robot will be when the next command takes effect."""

    def forget(self) -> None:
        """Start a fresh run."""

    def on_desired(self, start: State, desired: State) -> None:
        """Learn where the source goes under the policy's action."""

    def on_step(self, step: Step) -> None:
        """Learn what the monitor sent."""

    def on_estimate(self, estimate: Estimate) -> None:
        """Learn how the robot behaves."""

    def predict(self, measurement: Measurement, layers: Layers) -> tuple[State, float]:
        """That state, and how many ticks ahead it lies."""

    def pace(self, layers: Layers) -> float:
        """How much faster than in the source the robot's motion has to play."""


class IdentifiedPredictor:
    """For a floating base, which no command can make follow the source exactly."""

    def __init__(self, simulator: OneTickSimulator) -> None:
        self._simulator = simulator
        self.forget()

    def forget(self) -> None:
        self._sent = self._simulator.new_history()
        self._disturbance: Array | float = 0.0
        if isinstance(self._simulator, IdentifiedSimulator):
            self._simulator.use(np.zeros_like(self._simulator.values), Timing())

    def on_desired(self, start: State, desired: State) -> None:
        pass

    def on_step(self, step: Step) -> None:
        self._sent.push(step.command)
        self._disturbance = 0.0 if step.disturbance is None else step.disturbance

    def on_estimate(self, estimate: Estimate) -> None:
        if isinstance(self._simulator, IdentifiedSimulator):
            self._simulator.use(estimate.values, estimate.timing)

    def predict(self, measurement: Measurement, layers: Layers) -> tuple[State, float]:
        state, delay = measurement.state, self._simulator.timing.delay
        if not layers.delay or (commands := self._sent.commands) is None:
            return state, 0
        for age in range(delay - 1, -1, -1):
            state = self._simulator.step(state, commands[age:], self._disturbance)
        return state, delay

    def pace(self, layers: Layers) -> float:
        return self._simulator.pace if layers.physics else 1.0

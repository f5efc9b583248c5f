"""Rolling the state through the commands that have not reached the motors yet."""

from typing import Protocol

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import Estimate, Layers, Measurement, Restraint, State, Step, Timing
from nextstate.estimation.base.sources import BaseSource
from nextstate.policy.prediction_skill import PredictionSkill
from nextstate.sim.floating.identified import IdentifiedSimulator, OneTickSimulator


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
    """For a floating base: rolls the identified simulator through the pure delay.

    A lag is left to the inverse model. Predicting through it takes a guess of the commands to
    come, which feeds the last action back into the next and topples a walker.
    """

    def __init__(self, simulator: OneTickSimulator, base: BaseSource | None = None) -> None:
        self._simulator, self._base = simulator, base
        self.forget()

    def forget(self) -> None:
        self._sent = self._simulator.new_history()
        self._disturbance: Array | float = 0.0
        self._restraint = Restraint()
        self._skill = PredictionSkill(self._simulator.robot)
        if isinstance(self._simulator, IdentifiedSimulator):
            self._simulator.use(np.zeros_like(self._simulator.values), Timing())

    def on_desired(self, start: State, desired: State) -> None:
        pass

    def on_step(self, step: Step) -> None:
        self._sent.push(step.command)
        self._disturbance = 0.0 if step.disturbance is None else step.disturbance
        self._restraint = step.restraint

    def on_estimate(self, estimate: Estimate) -> None:
        if isinstance(self._simulator, IdentifiedSimulator):
            self._simulator.use(estimate.values, estimate.timing)

    def predict(self, measurement: Measurement, layers: Layers) -> tuple[State, float]:
        state, timing, sent = measurement.state, self._simulator.timing, self._sent.commands
        ticks = timing.delay + timing.fraction
        trust = self._restraint.authority * self._restraint.bandwidth
        if sent is None or not (ticks and trust and layers.delay):
            self._skill.interrupt()
            return state, 0
        floor = self._base.floor if self._base else None
        start = floor.into(state) if floor else state
        predicted = self._simulator.through_delay(start, sent, self._disturbance)
        predicted = floor.out_of(predicted) if floor else predicted
        if not layers.backoff or state.base is None:
            return predicted, ticks
        return self._skill.weighted(state, predicted, ticks, trust), trust * ticks

    def pace(self, layers: Layers) -> float:
        if not layers.physics or layers.shadow:
            return 1.0
        return 1 + self._restraint.authority * (self._simulator.pace - 1)

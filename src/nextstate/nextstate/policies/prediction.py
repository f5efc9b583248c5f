"""Rolling the state through the commands that have not reached the motors yet."""

from typing import Protocol

import numpy as np

from nextstate.arrays import Array
from nextstate.engines.engine import Engine
from nextstate.engines.identified import IdentifiedSimulator, OneTickSimulator
from nextstate.ticks import Estimate, Layers, Measurement, State, Step, Timing

_TICKS_KEPT = 256
_HEFT_KEPT, _MOST_HEFT = 0.98, 20.0  # of the evidence, each tick; and the largest ratio believed


class Predictor(Protocol):
    """Where the robot will be when the next command takes effect."""

    def forget(self) -> None:
        """Start a fresh run."""

    def on_action(self, tick: int, action: Array) -> None:
        """Learn the policy's action."""

    def on_step(self, step: Step) -> None:
        """Learn what the monitor sent."""

    def on_estimate(self, estimate: Estimate) -> None:
        """Learn how the robot behaves."""

    def predict(self, measurement: Measurement) -> tuple[State, int]:
        """That state, and how many ticks ahead it lies."""

    def pace(self, layers: Layers) -> float:
        """How much faster than in the source the robot's motion has to play."""


class _Heft:
    """How many times the source's effort each joint needs, from how proposals follow actions.

    Effort that a limit withholds from a heavy robot costs it less motion than it would the source.
    """

    def __init__(self) -> None:
        self._last: tuple[Array, Array] | None = None
        self._product: Array | float = 0.0
        self._power: Array | float = 0.0

    def update(self, action: Array, proposed: Array) -> None:
        if self._last is not None:
            change = action - self._last[0]
            self._product = _HEFT_KEPT * self._product + change * (proposed - self._last[1])
            self._power = _HEFT_KEPT * self._power + change * change
        self._last = action, proposed

    def ratio(self) -> Array:
        return np.asarray(np.clip(self._product / (self._power + 1e-12), 1.0, _MOST_HEFT))


class SourcePredictor:
    """For a fixed base, on which every transition of the source can be matched.

    The inverse model chose each command so that the *identified* robot does what the source does
    under the action. So stepping the source with those actions, plus whatever the monitor
    changed, rolls the identified model forward, every layer included.
    """

    def __init__(self, source: Engine) -> None:
        self._source = source
        self.forget()

    def forget(self) -> None:
        self._lateness = 0  # ticks
        self._actions: dict[int, Array] = {}
        self._heft = _Heft()

    def on_action(self, tick: int, action: Array) -> None:
        self._actions[tick] = action
        if len(self._actions) > _TICKS_KEPT:
            del self._actions[next(iter(self._actions))]

    def on_step(self, step: Step) -> None:
        tick = step.measurement.tick
        if tick in self._actions and step.command is not None and step.proposed is not None:
            action = self._actions[tick]
            if step.mode.in_control:
                self._heft.update(action, step.proposed)
            if (withheld := step.proposed - step.command).any():
                self._actions[tick] = action - withheld / self._heft.ratio()

    def on_estimate(self, estimate: Estimate) -> None:
        self._lateness = self._source.robot.lateness(estimate.timing)

    def predict(self, measurement: Measurement) -> tuple[State, int]:
        ticks = range(measurement.tick - self._lateness, measurement.tick)
        actions = [self._actions[tick] for tick in ticks if tick in self._actions]
        return self._source.roll(measurement.state, actions), len(actions)

    def pace(self, layers: Layers) -> float:
        return 1.0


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

    def on_action(self, tick: int, action: Array) -> None:
        pass

    def on_step(self, step: Step) -> None:
        self._sent.push(step.command)
        self._disturbance = 0.0 if step.disturbance is None else step.disturbance

    def on_estimate(self, estimate: Estimate) -> None:
        if isinstance(self._simulator, IdentifiedSimulator):
            self._simulator.use(estimate.values, estimate.timing)

    def predict(self, measurement: Measurement) -> tuple[State, int]:
        state, delay = measurement.state, self._simulator.timing.delay
        if (commands := self._sent.commands) is None:
            return state, 0
        for age in range(delay - 1, -1, -1):
            state = self._simulator.step(state, commands[age:], self._disturbance)
        return state, delay

    def pace(self, layers: Layers) -> float:
        return self._simulator.pace if layers.physics else 1.0

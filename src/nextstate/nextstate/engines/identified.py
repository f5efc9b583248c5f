"""The source simulator with identified parameters: a floating robot's physics layer."""

import math

import numpy as np

from nextstate.arrays import Array
from nextstate.engines.body_parameters import BodyParameters
from nextstate.engines.engine import Drive, make_engine
from nextstate.engines.motor import CommandHistory, substep_weights
from nextstate.robot.robot import Robot
from nextstate.ticks import State, Timing

_SAME_GRAVITY = 0.05  # logarithm of a ratio that is no reason to change pace


class IdentifiedSimulator:
    """Predicts the target one tick ahead. It starts as the description."""

    def __init__(self, robot: Robot) -> None:
        self.robot = robot
        self.parameters = BodyParameters(robot)
        self.engine = make_engine(robot.source_engine, robot)
        self.values: Array = np.full(len(self.parameters.names), np.nan)
        self.use(np.zeros_like(self.values), Timing())

    def use(self, values: Array, timing: Timing) -> None:
        """Take other parameters, unless they are damaged or another robot's."""
        if values.shape != self.values.shape or not np.isfinite(values).all():
            return
        body = slice(1, self.parameters.shared)
        if not np.array_equal(values[body], self.values[body]):
            self.engine.set_parameters(self.parameters.engine_parameters(values))
        if not np.array_equal(values, self.values):
            self.values, self.gain = values, self.parameters.motor_gain(values)
        self.timing = timing
        self.weights: Array | None = None  # see ``substep_weights``
        if timing.lag > 0:
            self.weights = substep_weights(timing.lag, self.robot.period, self.engine.substeps)

    @property
    def pace(self) -> float:
        """Under k times the gravity, any motion can be made with k times the torque, sqrt(k) times
        as fast. At its old pace a base that no motor drives could not follow it at all."""
        heavier = float(self.values[1])
        return math.exp(heavier / 2) if abs(heavier) > _SAME_GRAVITY else 1.0

    def new_history(self) -> CommandHistory:
        """An empty record of commands, long enough for any timing."""
        return CommandHistory(self.robot.period)

    def step(self, state: State, arrived: Array, disturbance: Array | float = 0.0) -> State:
        """The next state. ``arrived``, shape (N, J), is the commands past the delay, new first."""
        if self.weights is None:
            return self.follow(state, arrived[0], disturbance)
        weights = self.weights[:-1, : len(arrived)]
        return self.follow(state, weights @ arrived / weights.sum(1)[:, None], disturbance)

    def follow(self, state: State, acting: Array, disturbance: Array | float = 0.0) -> State:
        """The next state if the motors follow ``acting`` at once."""
        self.engine.set_state(state)
        self.engine.drive(Drive(acting, self.gain, disturbance))
        return self.engine.read_state()

    def close(self) -> None:
        """Release the engine."""
        self.engine.close()

"""Simulators that predict a target one tick ahead. The identified one is a floating robot's
physics layer."""

import math

import numpy as np

from nextstate.arrays import Array
from nextstate.engines.body_parameters import BodyParameters
from nextstate.engines.engine import Drive, Engine, make_engine
from nextstate.engines.motor import CommandHistory, substep_weights
from nextstate.robot.robot import Robot
from nextstate.ticks import State, Timing

_SAME_GRAVITY = 0.05  # logarithm of a ratio that is no reason to change pace


class OneTickSimulator:
    """An engine behind motors that may be weak and late."""

    def __init__(self, engine: Engine) -> None:
        self.robot, self.engine = engine.robot, engine
        self.gain: Array = np.ones(len(self.robot.joints))
        self.pace = 1.0  # see ``pace_under``
        self.set_timing(Timing())

    def set_timing(self, timing: Timing) -> None:
        """Make the motors late."""
        self.timing = timing
        self.weights: Array | None = None  # see ``substep_weights``
        if timing.lag > 0:
            self.weights = substep_weights(timing.lag, self.robot.period, self.engine.substeps)

    def new_history(self) -> CommandHistory:
        """An empty record of commands, long enough for any timing."""
        return CommandHistory(self.robot.period)

    def step(self, state: State, arrived: Array, disturbance: Array | float = 0.0) -> State:
        """The next state. ``arrived``, shape (N, J), is the commands past the delay, new first."""
        if self.weights is None:
            return self.follow(state, arrived[0], disturbance)
        acting = arrived[-1] + self.weights[:-1, : len(arrived)] @ (arrived - arrived[-1])
        return self.follow(state, acting, disturbance)

    def follow(self, state: State, acting: Array, disturbance: Array | float = 0.0) -> State:
        """The next state if the motors follow ``acting`` at once."""
        self.engine.set_state(state)
        self.engine.drive(Drive(acting, self.gain, disturbance))
        return self.engine.read_state()

    def velocity_of(self, state: State) -> Array:
        """The base's and the joints' velocities in one row, shape (V,)."""
        return self.robot.scene.velocity(state) if self.robot.floats else state.velocity

    def close(self) -> None:
        """Release the engine."""
        self.engine.close()


class IdentifiedSimulator(OneTickSimulator):
    """The source simulator with identified parameters. It starts as the description."""

    def __init__(self, robot: Robot) -> None:
        super().__init__(make_engine(robot.source_engine, robot))
        self.parameters = BodyParameters(robot)
        self.values: Array = np.zeros(len(self.parameters.names))

    def use(self, values: Array, timing: Timing) -> None:
        """Take other parameters, unless they are damaged or another robot's."""
        if values is not self.values and not np.array_equal(values, self.values):
            if values.shape != self.values.shape or not np.isfinite(values).all():
                return
            body = slice(1, self.parameters.shared)
            if not np.array_equal(values[body], self.values[body]):
                self.engine.set_parameters(self.parameters.engine_parameters(values))
            self.gain = self.parameters.motor_gain(values)
            self.pace = pace_under(math.exp(values[1]))
        self.values = values
        if timing != self.timing:
            self.set_timing(timing)


def pace_under(gravity: float) -> float:
    """How much faster a floating robot has to move under a multiple of the source's gravity.

    Under k times the gravity, any motion can be made with k times the torque, sqrt(k) times as
    fast. At its old pace a base that no motor drives could not follow at all.
    """
    return math.sqrt(gravity) if abs(math.log(gravity)) > _SAME_GRAVITY else 1.0

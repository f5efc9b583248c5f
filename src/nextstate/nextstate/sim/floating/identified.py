"""Simulators that predict a target one tick ahead. The identified one is a floating robot's
physics layer."""

import math
from functools import lru_cache

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import State, Timing
from nextstate.robot.robot import Robot
from nextstate.sim.engine import Drive, Engine, make_engine
from nextstate.sim.floating.body_parameters import BodyParameters
from nextstate.sim.motor import CommandHistory, history_length

_SAME_GRAVITY = 0.05  # logarithm of a ratio that is no reason to change pace


class OneTickSimulator:
    """An engine behind motors that may be weak and late."""

    def __init__(self, engine: Engine) -> None:
        self.robot, self.engine = engine.robot, engine
        self.gain: Array = np.ones(len(self.robot.joints))
        self.pace = 1.0  # see ``pace_under``
        self.timing = Timing()

    def new_history(self) -> CommandHistory:
        """An empty record of commands, long enough for any timing."""
        return CommandHistory(self.robot.period)

    def step(self, state: State, sent: Array, disturbance: Array | float = 0.0) -> State:
        """The next state. ``sent``, shape (H, J), is the commands up to this tick's, new first."""
        timing = self.timing
        if not (timing.lag or timing.fraction):
            return self.follow(state, sent[timing.delay], disturbance)
        weights = _step_weights(timing, self.robot.period, 0.0, 1.0, self.engine.substeps)
        return self.follow(state, weights.dot(sent), disturbance)

    def through_delay(self, state: State, sent: Array, disturbance: Array | float = 0.0) -> State:
        """The state when the next command arrives. ``sent`` ends with the last tick's."""
        timing, engine = self.timing, self.engine
        ticks = timing.delay + timing.fraction
        count = math.ceil(ticks)
        weights = _step_weights(timing, self.robot.period, 1.0, ticks, count * engine.substeps)
        engine.set_state(state)
        for acting in weights.dot(sent).reshape(count, engine.substeps, -1):
            engine.drive(Drive(acting, self.gain, disturbance, pace=ticks / count))
        return engine.read_state()

    def follow(self, state: State, acting: Array, disturbance: Array | float = 0.0) -> State:
        """The next state if the motors follow ``acting`` at once."""
        self.engine.set_state(state)
        self.engine.drive(Drive(acting, self.gain, disturbance))
        return self.engine.read_state()

    def velocity_of(self, state: State) -> Array:
        """The base's and the joints' velocities in one row, shape (V,)."""
        return self.robot.scene.velocity(state) if self.robot.has_free_base else state.velocity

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
        self.values, self.timing = values, timing


def command_weights(timing: Timing, period: float, edges: Array) -> Array:
    """What the motors follow on average between ``edges``, shape (len(edges) - 1, H).

    These are weights on the commands, newest first, and times are in s since the newest was sent.
    """
    count = history_length(period)
    since = np.maximum(edges[:, None] + period * np.arange(count) - timing.delay_time(period), 0.0)
    if timing.lag > 0:
        since += timing.lag * np.expm1(-since / timing.lag)
    arrived = (since[1:] - since[:-1]) / (edges[1:] - edges[:-1])[:, None]
    arrived[:, -1] = 1.0  # the oldest command has been there for ever
    arrived[:, 1:] -= arrived[:, :-1].copy()
    return np.asarray(arrived)


@lru_cache(maxsize=16)
def tick_weights(timing: Timing, period: float) -> Array:
    """The same over the whole tick that the newest command begins, shape (H,)."""
    return np.asarray(command_weights(timing, period, np.array([0.0, period]))[0])


@lru_cache(maxsize=16)
def _step_weights(timing: Timing, period: float, start: float, ticks: float, steps: int) -> Array:
    return command_weights(timing, period, period * np.linspace(start, start + ticks, steps + 1))


def pace_under(gravity: float) -> float:
    """How much faster a floating robot has to move under a multiple of the source's gravity.

    Under k times the gravity, any motion can be made with k times the torque, sqrt(k) times as
    fast. At its old pace a base that no motor drives could not follow at all.
    """
    return math.sqrt(gravity) if abs(math.log(gravity)) > _SAME_GRAVITY else 1.0

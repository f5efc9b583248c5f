"""Which way to push against dry friction when a joint is about to stop or start."""

import math

import numpy as np

from nextstate.arrays import Array
from nextstate.control.regressor.physics import Motion
from nextstate.engines.motor import CommandHistory, acting_weights
from nextstate.robot.dynamics import SLIP_SPEED
from nextstate.ticks import Timing

_NEARLY_STILL = 0.02  # rad/s
_LOOK_AHEAD, _BREAKAWAY_LOOK_AHEAD = 0.005, 0.05  # s


class Stiction:
    """Directions run from -1 to 1 and have shape (J,)."""

    def __init__(self, period: float) -> None:
        self._period = period
        self._pushed = CommandHistory(period)

    def push_direction(self, motion: Motion) -> Array:
        """The direction for a desired motion.

        One tick from rest the desired velocity is lost in the noise, and the joint would stay
        stuck until its error had grown. So near rest, go by where the acceleration leads.
        """
        velocity, acceleration = motion.state.velocity.tolist(), motion.acceleration.tolist()
        direction = np.array(list(map(_push, velocity, acceleration)))
        self._pushed.push(direction)
        return direction

    def felt_direction(self, motion: Motion, timing: Timing) -> Array:
        """The direction for an observed motion.

        A stuck joint resists whatever it is given. Counting the push as friction keeps the
        observer from adding it a second time, which would overshoot at every reversal.
        """
        velocity = motion.state.velocity
        if self._pushed.commands is None:
            return np.asarray(np.tanh(velocity / SLIP_SPEED))
        pushed = acting_weights(timing, self._period).dot(self._pushed.commands)
        return np.array(list(map(_felt, velocity.tolist(), pushed.tolist())))


def _push(velocity: float, acceleration: float) -> float:
    ahead = _LOOK_AHEAD + _BREAKAWAY_LOOK_AHEAD * _stillness(velocity)
    return math.tanh((velocity + ahead * acceleration) / SLIP_SPEED)


def _felt(velocity: float, pushed: float) -> float:
    sliding = math.tanh(velocity / SLIP_SPEED)
    return sliding + _stillness(velocity) * (pushed - sliding)


def _stillness(velocity: float) -> float:
    return math.exp(-velocity * velocity / _NEARLY_STILL**2)

"""Which way to push against dry friction when a joint is about to stop or start."""

import numpy as np

from nextstate.arrays import Array
from nextstate.engines.motor import CommandHistory, acting_weights
from nextstate.inverse.physics import Motion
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
        velocity = motion.state.velocity
        ahead = _LOOK_AHEAD + _BREAKAWAY_LOOK_AHEAD * _stillness(velocity)
        direction = np.tanh((velocity + ahead * motion.acceleration) / SLIP_SPEED)
        self._pushed.push(direction)
        return np.asarray(direction)

    def felt_direction(self, motion: Motion, timing: Timing) -> Array:
        """The direction for an observed motion.

        A stuck joint resists whatever it is given. Counting the push as friction keeps the
        observer from adding it a second time, which would overshoot at every reversal.
        """
        velocity = motion.state.velocity
        sliding = np.tanh(velocity / SLIP_SPEED)
        if self._pushed.commands is None:
            return np.asarray(sliding)
        pushed = acting_weights(timing, self._period) @ self._pushed.commands
        return np.asarray(sliding + _stillness(velocity) * (pushed - sliding))


def _stillness(velocity: Array) -> Array:
    return np.asarray(np.exp(-((velocity / _NEARLY_STILL) ** 2)))

"""Keeping a torque robot's corrections from driving a joint to its speed limit."""

import math

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.kernels import OwnMatrix, OwnVector, Vector, kernel
from nextstate.robot.robot import Robot

_LOOK_AHEAD = 0.04  # s; a usual delay, and the ticks that it takes to see and to answer
_BAND = 0.25  # of the speed limit, over which a correction goes from all to none
_RETURN_TIME = 0.3  # s
_SIGMAS = 3.0  # standard deviations


class OverspeedGuard:
    """Hands a joint back to direct while it heads for its speed limit, in that direction only.

    Friction keeps a light joint slow under direct. Once a correction has lifted it, the joint makes
    up its arrears at a rush, and it swings if its breakaway was taken for inertia. No model is to
    be trusted then, so this goes by the measured speed alone.
    """

    def __init__(self, robot: Robot) -> None:
        self._limit, self._ticks_ahead = robot.max_velocity, _LOOK_AHEAD / robot.period
        self._kept = math.exp(-robot.period / _RETURN_TIME)
        self._noise_gain = _SIGMAS * math.hypot(1 + self._ticks_ahead, self._ticks_ahead)
        self._error = np.full(len(robot.joints), np.nan)  # rad/s, on the last tick
        self._withheld = np.zeros((2, len(robot.joints)))  # shares of a push forward, and back

    def limit(self, correction: Array, velocity: Array, wanted: Array, noise: Array) -> Array:
        """What to send of a tick's correction. The rest are velocities, all of shape (J,)."""
        speeds = velocity, wanted, self._limit, self._noise_gain * noise
        memory = self._withheld, self._error
        return _limit(*memory, correction, *speeds, self._ticks_ahead, self._kept)


@kernel
def _limit(
    withheld: OwnMatrix,
    last_error: OwnVector,
    correction: Vector,
    velocity: Vector,
    wanted: Vector,
    limit: Vector,
    blur: Vector,
    ticks_ahead: float,
    kept: float,
) -> Array:
    """A joint may use half of the room between the speed that is wanted and its limit."""
    sent = np.empty(len(correction))
    for j in range(len(sent)):
        error = velocity[j] - wanted[j]
        change = 0.0 if math.isnan(last_error[j]) else error - last_error[j]
        last_error[j], coming = error, velocity[j] + ticks_ahead * change
        free = (limit[j] + abs(wanted[j])) / 2 + blur[j]
        for row in range(2):
            excess = ((1 - 2 * row) * coming - free) / (_BAND * limit[j])
            withheld[row, j] = max(kept * withheld[row, j], min(excess, 1.0))
        sent[j] = correction[j] * (1 - withheld[0 if correction[j] > 0 else 1, j])
    return sent

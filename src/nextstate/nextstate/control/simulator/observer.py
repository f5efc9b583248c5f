"""Layer 3 on a floating base: the torque that will act on the joints without being asked for."""

import math
from collections import deque

import numpy as np
from scipy.linalg.lapack import dgesv, dposv

from nextstate.control.simulator.budget import ramp
from nextstate.core.arrays import Array
from nextstate.robot.robot import Robot

_TIME_CONSTANTS = (0.0, 0.05, 0.5)  # s
_IDENTITY = np.eye(len(_TIME_CONSTANTS))
_MEMORY = 3.0  # s over which the weights are learned
_RIDGE = 0.02  # pulls the weights toward zero, as a share of the features' energy
_LOUDEST = 3.0  # times the usual torque; a landing that came early says nothing of the next tick
_CHANCE, _PROVEN = 0.15, 0.35  # the share of the unexplained torque's variance that it predicts
_WARM_UP = (0.5, 1.0)  # s; until a delay is identified, its effect passes for a torque
_USUAL_TORQUE = 0.3  # of the effort limit; the prior of an unexplained torque
_HELD = 0.002  # of a free joint's mobility, below which it counts as held


def unexplained_effort(robot: Robot, actuation: Array, errors: Array) -> Array:
    """The torque from outside that best explains the errors of a ``Balance``, shape (J,).

    A torque that only presses on the floor or an end stop does not show, and counts as none.
    """
    normal = actuation.T.dot(actuation)
    noise = errors.dot(errors) / len(errors)
    ridge = noise / (_USUAL_TORQUE * robot.max_effort) ** 2 + _HELD / robot.inertia
    normal.reshape(-1)[:: len(normal) + 1] += ridge
    return np.asarray(dposv(normal, errors.dot(actuation))[1])


class FloatingObserver:
    """A blend of a fast, a medium and a slow average of the unexplained torque.

    It learns the blend that would have predicted best, and is silent until its predictions have
    come true. So it cancels a slow random torque within a tick, and leaves sensor noise alone.
    """

    def __init__(self, period: float, scale: Array) -> None:
        self._scale = scale  # N m, shape (J,)
        shares = [-math.expm1(-period / time) if time else 1.0 for time in _TIME_CONSTANTS]
        self._shares = np.array(shares)[:, None]
        self._period = period
        self._kept = math.exp(-period / _MEMORY)
        self.reset()

    def reset(self) -> None:
        """Forget everything."""
        count = len(_TIME_CONSTANTS)
        self._averages: deque[Array] = deque([np.zeros((count, len(self._scale)))], maxlen=64)
        self._normal, self._right = np.zeros((count, count)), np.zeros(count)
        self._usual = self._power = self._time = 0.0
        self.effort: Array = np.zeros_like(self._scale)

    def update(self, unexplained: Array, ticks_ahead: int) -> None:
        """Take the last tick's torque, and predict that of ``ticks_ahead`` ticks after it."""
        felt = unexplained / self._scale
        size = math.sqrt(felt.dot(felt))
        if size > _LOUDEST * self._usual > 0:
            felt, size = felt * (_LOUDEST * self._usual / size), _LOUDEST * self._usual
        self._usual += (size - self._usual) * (0.1 if self._usual > 1e-4 else 1.0)
        then = self._averages[min(ticks_ahead, len(self._averages)) - 1]
        self._normal = self._kept * self._normal + then.dot(then.T)
        self._right = self._kept * self._right + then.dot(felt)
        self._power = self._kept * self._power + size * size
        now = self._averages[0] + self._shares * (felt - self._averages[0])
        self._averages.appendleft(now)
        ridge = (_RIDGE * self._normal.item(0) + size * size + 1e-12) * _IDENTITY
        blend = dgesv(self._normal + ridge, self._right)[2]  # NumPy's takes four times as long
        # Differenced sensor noise alternates in sign. That is predictable, but it is no torque.
        blend = np.maximum(blend, 0.0)
        blend /= max(blend.sum(), 1.0)
        explained = blend.dot(2 * self._right - self._normal.dot(blend)) / (self._power + 1e-18)
        self._time += self._period
        trust = ramp(explained, _CHANCE, _PROVEN) * ramp(self._time, *_WARM_UP)
        self.effort = trust * self._scale * blend.dot(now)

"""A rough estimate of the rotor inertia that the robot file lacks, to start the real one from."""

import math

import numpy as np

from nextstate.core.arrays import Array, clip
from nextstate.core.ticks import State
from nextstate.robot.dynamics import SLIP_SPEED
from nextstate.robot.robot import Robot

_BAND = (1.0, 10.0, 10.0)  # rad/s: one high-pass pole against loads, two low-pass against noise
_MEMORY = 2.0  # s
_LEAST_ACCELERATION = 0.3  # rad/s^2 rms; less says nothing


class RoughRotors:
    """Regresses the torque that the description leaves on each joint's acceleration.

    Friction and delay bias it, but it holds however far the robot is from its description.
    """

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self._shares = [-math.expm1(-corner * robot.period) for corner in _BAND]
        self._products = np.zeros((2, len(robot.joints)))  # of acceleration with itself and torque
        self.restart()

    @property
    def inertia(self) -> Array:
        """In kg m^2, shape (J,)."""
        return np.asarray(self._products[1] / (self._products[0] + _LEAST_ACCELERATION**2 / 4))

    def restart(self) -> None:
        """After a gap in the data."""
        self._last: State | None = None
        self._filtered: Array | None = None  # shape (poles, 2, J)

    def add(self, state: State, command: Array) -> None:
        """Take a tick's end, and the command that was sent at its start."""
        robot, last, self._last = self._robot, self._last, state
        if last is None:
            return
        acceleration = (state.velocity - last.velocity) / robot.period
        left = clip(command, -robot.max_effort, robot.max_effort)
        left = left - robot.dynamics.inverse(state.position, state.velocity, acceleration)
        left -= robot.dynamics.dry_friction * np.tanh(state.velocity / SLIP_SPEED)
        signals = np.array([acceleration, left])
        if self._filtered is None:
            self._filtered = np.zeros((len(_BAND), *signals.shape))
        slow, *smooth = self._filtered
        slow += self._shares[0] * (signals - slow)
        signals = signals - slow
        for stage, share in zip(smooth, self._shares[1:], strict=True):
            stage += share * (signals - stage)
            signals = stage
        self._products += robot.period / _MEMORY * (signals[0] * signals - self._products)

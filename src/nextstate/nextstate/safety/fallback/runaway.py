"""Whether the fallback is bringing the robot to rest."""

import math

import numpy as np

from nextstate.core.ticks import Measurement
from nextstate.robot.robot import Robot

_SMOOTHING = 0.02  # s
_AT_REST = 0.5  # rad/s; less may be noise, and adds up to travel if it is not
_SURGE, _SURGE_TIME = 0.7, 0.4  # rad/s that torques in flight and a sag may add; s
_SLOWING_TIME = 0.4  # s
_GIVE, _STOPPING_TIME = 0.15, 0.15  # rad; s, times the speed at the start


class Runaway:
    """Feedback with a wrong sign, or through a long queue, drives the robot that it should hold."""

    def __init__(self, robot: Robot, start: Measurement, holds: bool) -> None:
        """A fallback that does not hold may let the robot sink, but not speed up."""
        self._robot, self._start, self._stamp = robot, start, start.stamp
        self._velocity = start.state.velocity
        self._speed = float(np.abs(self._velocity / robot.radian).max())
        self._travel = _GIVE + _STOPPING_TIME * self._speed if holds else math.inf

    def problem(self, measurement: Measurement) -> str | None:
        """Take a state, and say how it is beyond what a working fallback allows."""
        state, radian = measurement.state, self._robot.radian
        share = -math.expm1(-max(measurement.stamp - self._stamp, 0.0) / _SMOOTHING)
        self._stamp = measurement.stamp
        self._velocity = self._velocity + share * (state.velocity - self._velocity)
        slowing = max(measurement.stamp - self._start.stamp - _SURGE_TIME, 0.0) / _SLOWING_TIME
        fastest = _AT_REST + (self._speed + _SURGE) * math.exp(-slowing)
        excess = np.maximum(
            np.abs(self._velocity) / fastest,
            np.abs(state.position - self._start.state.position) / self._travel,
        )
        if not any((excess > radian).tolist()):
            return None
        return f"the fallback does not stop {self._robot.joints[int((excess / radian).argmax())]}"

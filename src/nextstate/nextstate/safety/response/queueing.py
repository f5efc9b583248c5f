"""Noticing commands that wait in the robot's driver, where no timeout of ours can see them."""

import math

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import Measurement
from nextstate.robot.robot import Robot

_STEP = 0.02  # s between samples, at least
_LONGEST = 0.2  # s of further delay that is looked for; a queue grows through it
_RISE = 0.5  # of the correlation, from the newest command's
_SMOOTHING = 0.06  # s
_MEMORY = 12.5  # samples, at any rate, since fewer correlate by chance
_EXPLAINED, _CLEARLY = 0.7, 0.05  # the late commands' correlation, and its lead over timely ones'
_SLIDING = 0.03  # rad/s
_LEAST_CHANGE = 0.3  # rad/s^2 in a step, rms; less may be friction or noise


class Queueing:
    """Correlates the changes in a torque robot's acceleration with those of its commands.

    That needs neither the motors' gain nor the load. A loop that is too late starts to swing, and
    so supplies its own excitation.
    """

    def __init__(self, robot: Robot, longest: float) -> None:
        """``longest`` is the delay in s that is still acceptable."""
        self._robot = robot
        self._ticks = math.ceil(_STEP / robot.period - 1e-6)
        self._step = self._ticks * robot.period
        self._timely = math.ceil(longest / self._step)
        count = self._timely + math.ceil(_LONGEST / self._step)
        self._asked = np.zeros((count, len(robot.joints)))  # changes, newest first
        self._products, self._powers, self._power = np.zeros(count), np.zeros(count), 0.0
        self._unfilled = count + round(2 * _MEMORY)
        self.lateness = 0.0  # s, while the motion shows one
        self._commands: list[Array] = []
        self._last: Measurement | None = None
        self._smooth: Array | None = None  # the asked and the measured acceleration

    def update(self, measurement: Measurement, command: Array) -> str | None:
        """Take a state and the command that answered it, and say how late the robot follows."""
        last, commands = self._last, self._commands
        if (
            last is not None
            and measurement.stamp - last.stamp < self._step - self._robot.period / 2
        ):
            commands.append(command)
            return None
        self._last, self._commands = measurement, [command]
        if last is None:
            return None
        dynamics, state = self._robot.dynamics, last.state
        net = sum(commands) / len(commands) - dynamics.gravity(state.position)
        asked = np.linalg.solve(dynamics.mass_matrix(state.position), net)
        measured = (measurement.state.velocity - state.velocity) / (measurement.stamp - last.stamp)
        both = np.array([asked, measured]) / self._robot.radian
        before = both if self._smooth is None else self._smooth
        change = -math.expm1(-self._step / _SMOOTHING) * (both - before)
        # A joint that friction holds also answers late. Its change counts once it slides again.
        speeds = np.abs([state.velocity, measurement.state.velocity]) / self._robot.radian
        change *= speeds.max(axis=0) > _SLIDING
        self._smooth = before + change
        return self._correlate(*change)

    def skip(self) -> None:
        """Leave a tick out."""
        self._last, self._smooth, self.lateness = None, None, 0.0

    def _correlate(self, asked: Array, measured: Array) -> str | None:
        share = 1 / _MEMORY
        self._asked = np.concatenate([asked[None], self._asked[:-1]])
        self._products += share * (self._asked.dot(measured) - self._products)
        self._powers[1:] = self._powers[:-1]
        self._powers[0] += share * (asked.dot(asked) - self._powers[0])
        self._power += share * (measured.dot(measured) - self._power)
        self.lateness = 0.0
        self._unfilled -= 1
        if self._unfilled > 0 or self._power < _LEAST_CHANGE**2:
            return None
        correlation = self._products / np.sqrt(self._powers * self._power + 1e-12)
        best = int(correlation.argmax())
        # In a steady swing, a joint that leads its command also seems to lag by nearly a cycle.
        if correlation[best] - correlation[0] < _RISE:
            return None
        self.lateness = best * self._step
        timely = correlation[: self._timely + 1].max()
        return self.describe() if correlation[best] > max(_EXPLAINED, timely + _CLEARLY) else None

    def describe(self) -> str:
        """For an alarm."""
        return f"the robot acts on commands that are {self.lateness:.2f} s old: they queue up"

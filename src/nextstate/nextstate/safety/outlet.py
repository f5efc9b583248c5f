"""The last stretch before the motors, which the monitor and the watchdog each have one of."""

import math

import numpy as np

from nextstate.arrays import Array
from nextstate.robot.robot import Robot
from nextstate.safety.fallback import Fallback, LoadGauge
from nextstate.safety.feed import StateFeed
from nextstate.safety.legged import Damping
from nextstate.safety.limits import Limits
from nextstate.ticks import Measurement

_EARLIEST = 0.7  # of a period between two commands on a timer, which may fire more often


class Outlet:
    """Limits each command against the last, and can continue from there with the fallback."""

    def __init__(self, robot: Robot, limits: Limits) -> None:
        self._robot = robot
        self._limits = limits
        self._gauge = LoadGauge(robot)
        self._fallback: Fallback | Damping | None = None
        self._sent = -math.inf
        self.feed = StateFeed(robot, limits)
        self.last: Array | None = None  # the command that the robot is holding
        self.expected_load: Array = np.zeros(len(robot.joints))  # N m, until one is measured

    def is_due(self, now: float) -> bool:
        """Whether a tick has passed since the last command."""
        return not abs(now - self._sent) < _EARLIEST * self._robot.period

    def note(self, command: Array) -> None:
        """Learn of a command that went to the robot, whoever sent it."""
        self._keep(self._limits.within_reach(command, None, 0.0))

    def send(self, command: Array, now: float) -> Array:
        """The command within range and rate, one tick after the last."""
        command = self._limits.within_reach(command, self.last, self._robot.period)
        self._sent = now
        self._keep(command)
        return command

    def take_over(self, measurement: Measurement, law: str | None = None) -> None:
        """Start the fallback, or another of its laws, carrying on with the present load."""
        if self._robot.floats:
            self._fallback = Damping(self._robot, measurement.state)
            return
        if (load := self._gauge.load()) is not None:
            self.expected_load = load
        self._fallback = Fallback(self._robot, measurement.state, self.expected_load, law)

    def distrust_commands(self) -> None:
        """The latest commands may not have reached the motors, so they say nothing of the load."""
        self._gauge = LoadGauge(self._robot)

    def release(self) -> None:
        """End the fallback."""
        self._fallback = None

    def fallback_command(self, now: float) -> Array | None:
        """What the fallback asks for, before limits; None unless it has taken over."""
        if self._fallback is None or self.feed.latest is None:
            return None
        if self.feed.is_blind(now):
            return self._fallback.blind_command()
        command = self._fallback.command(self.feed.latest)
        return command if np.isfinite(command).all() else self.last

    def _keep(self, command: Array) -> None:
        self.last = command
        if self.feed.latest is not None and not self._robot.floats:
            self._gauge.add(self.feed.latest, command)

"""The joint states as one guard sees them."""

import math

import numpy as np

from nextstate.core.ticks import Measurement
from nextstate.robot.robot import Robot
from nextstate.safety.inputs.frozen import FrozenSensors
from nextstate.safety.limits import Limits

_INTERRUPTION = 2.5  # periods with only rejected states, after which the last good one is no guide


class StateFeed:
    """Keeps the latest believable measurement, and knows when it is too old to act on.

    A state that jumps is set aside. It is believed only once nothing has contradicted it for as
    long as it takes the earlier states to go stale.
    """

    def __init__(self, robot: Robot, limits: Limits) -> None:
        self._robot = robot
        self._limits = limits
        self.latest: Measurement | None = None
        self.sensors = FrozenSensors(robot)
        self._candidate: Measurement | None = (
            None  # the latest of an unbroken run of rejected states
        )
        self._received = self._jumped = self._candidate_since = -math.inf

    def add(self, measurement: Measurement, now: float) -> str | None:
        """Take a measurement, and say what is wrong with it."""
        state, usable = measurement.state, self._limits.is_usable
        if not (usable(state.position) and usable(state.velocity)):
            return "the joint states are not finite"
        if not math.isfinite(measurement.stamp):
            return "the joint states' stamp is not finite"
        if (latest := self.latest) is None:
            self._accept(measurement, now)
            return None
        if jump := self._limits.jump(latest, measurement):
            self._jumped = now
        if self._continues_candidate(latest, measurement):
            self._candidate = measurement
            if abs(now - self._candidate_since) > self._limits.max_age + self._robot.period:
                self._accept(measurement, now)
        elif jump or self._limits.is_spike(latest, measurement):
            self._candidate, self._candidate_since = measurement, now
        else:
            self._accept(measurement, now)
        return jump

    def age(self, now: float) -> float:
        """Seconds since the last new measurement. A clock that was set back also ages it."""
        return abs(now - self._received)

    def loss(self, now: float) -> str | None:
        """Why the robot's state is unknown."""
        if self.latest is None:
            return "no joint states have arrived"
        if not self.age(now) <= self._limits.max_age:
            return f"the joint states are stale ({self.age(now):.2f} s old)"
        return self.sensors.problem

    def is_blind(self, now: float) -> bool:
        """Whether the fallback must do without feedback."""
        displaced = (
            self._candidate is not None and self.age(now) > _INTERRUPTION * self._robot.period
        )
        return displaced or self.loss(now) is not None

    def problem(self, now: float) -> str | None:
        """Why the stack, which takes every state as it comes, must not have the robot."""
        if abs(now - self._jumped) <= self._limits.max_age:
            return "the joint states jump"
        return self.loss(now)

    def _accept(self, measurement: Measurement, now: float) -> None:
        if self.latest is None or measurement.stamp != self.latest.stamp:
            self._received = now
            self.sensors.add(measurement)
        self.latest, self._candidate = measurement, None

    def _continues_candidate(self, latest: Measurement, new: Measurement) -> bool:
        """Given time, any position is within reach of the latest, so the nearer one decides."""
        candidate = self._candidate
        if (
            candidate is None
            or self._limits.jump(candidate, new)
            or self._limits.is_spike(candidate, new)
        ):
            return False
        to_candidate, to_latest = (
            np.abs(new.state.position - each.state.position).max() for each in (candidate, latest)
        )
        return bool(to_candidate <= to_latest)

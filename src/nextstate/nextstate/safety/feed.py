"""The joint states as one guard sees them."""

import math

from nextstate.safety.limits import Limits
from nextstate.ticks import Measurement


class StateFeed:
    """Keeps the latest usable measurement, and knows when it is too old to act on."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.latest: Measurement | None = None
        self._received = -math.inf
        self._jumped = -math.inf

    def add(self, measurement: Measurement, now: float) -> str | None:
        """Take a measurement, and say what is wrong with it."""
        state, usable = measurement.state, self._limits.is_usable
        if not (usable(state.position) and usable(state.velocity)):
            return "the joint states are not finite"
        if not math.isfinite(measurement.stamp):
            return "the joint states' stamp is not finite"
        previous, self.latest = self.latest, measurement
        if previous is None or measurement.stamp != previous.stamp:
            self._received = now
        jump = None if previous is None else self._limits.jump(previous, measurement)
        if jump:
            self._jumped = now
        return jump

    def age(self, now: float) -> float:
        """Seconds since the last new measurement. A clock that was set back also ages it."""
        return abs(now - self._received)

    def problem(self, now: float) -> str | None:
        """Why feedback must not use the latest measurement."""
        if self.latest is None:
            return "no joint states have arrived"
        if not self.age(now) <= self._limits.max_age:
            return f"the joint states are stale ({self.age(now):.2f} s old)"
        if abs(now - self._jumped) <= self._limits.max_age:
            return "the joint states jump"
        return None

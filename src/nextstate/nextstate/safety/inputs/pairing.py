"""Pairs each joint-state message with the IMU's and the odometry's, which travel on their own."""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

_KEPT = 64  # readings
_IN_STEP = 3  # states in a row that had a reading of their own stamp
_LATEST = 1.0  # s; a reading that is older than the one before by more shows a clock jump


class _Sensor:
    def __init__(self) -> None:
        self.readings: deque[tuple[float, Any]] = deque(maxlen=_KEPT)  # not yet paired, by stamp
        self.latest: Any = None
        self.stamp = math.nan
        self.heard = -math.inf
        self.streak = 0

    def has(self, stamp: float) -> bool:
        return any(stamp == theirs for theirs, _ in self.readings)

    def take(self, stamp: float) -> Any:
        """The reading with a stamp, or else the latest."""
        if not self.has(stamp):
            return self.latest
        while (reading := self.readings.popleft())[0] != stamp:
            pass
        return reading[1]


class SensorSynchroniser:
    """A state waits for a sensor only if that stamps its readings just as the states are stamped.

    Otherwise it gets the latest reading, and while a sensor is silent no state is delivered.
    ``in_step`` says that all do, as in a simulation. ``now`` is in s on a steady clock.
    """

    def __init__(
        self,
        topics: Sequence[str],
        max_age: float,
        deliver: Callable[[Any, Mapping[str, Any]], None],
        in_step: bool = False,
    ) -> None:
        self._sensors = {topic: _Sensor() for topic in topics}
        self._max_age = max_age
        self._deliver = deliver
        self._in_step = in_step
        self._waiting: Any = None
        self._stamp = math.nan  # of the latest state
        self._matched: set[str] = set()  # the sensors that had a reading with that stamp

    def add_reading(self, topic: str, stamp: float, reading: Any, now: float) -> None:
        """Take a sensor's message. A repeated stamp is no sign of life, unless it is zero."""
        sensor = self._sensors[topic]
        is_late = 0 < sensor.stamp - stamp < _LATEST and now - sensor.heard < self._max_age / 2
        if self._in_step or not is_late:
            if stamp != sensor.stamp or not stamp:
                sensor.heard = now
            sensor.latest, sensor.stamp = reading, stamp
        if stamp or self._in_step:
            sensor.readings.append((stamp, reading))
        self._advance(now)

    def add_state(self, stamp: float, state: Any, now: float) -> None:
        """Take a joint-state message. One that is still waiting goes first, with what there is."""
        self._release(now)
        for topic, sensor in self._sensors.items():
            sensor.streak = sensor.streak + 1 if topic in self._matched else 0
        self._waiting, self._stamp, self._matched = state, stamp, set()
        self._advance(now)

    def problem(self, now: float) -> str | None:
        """Why no states are delivered."""
        for topic, sensor in self._sensors.items():
            if sensor.latest is None:
                return f"nothing usable has arrived on {topic}"
            if abs(now - sensor.heard) > self._max_age:
                return f"{topic} is stale"
        return None

    def _advance(self, now: float) -> None:
        sensors = self._sensors.items()
        self._matched.update(topic for topic, sensor in sensors if sensor.has(self._stamp))
        awaited = {t for t, sensor in sensors if self._in_step or sensor.streak >= _IN_STEP}
        if awaited <= self._matched:
            self._release(now)

    def _release(self, now: float) -> None:
        state, self._waiting = self._waiting, None
        if state is None:
            return
        is_whole = len(self._matched) == len(self._sensors)
        if is_whole or not (self._in_step or self.problem(now)):
            self._deliver(state, {t: each.take(self._stamp) for t, each in self._sensors.items()})

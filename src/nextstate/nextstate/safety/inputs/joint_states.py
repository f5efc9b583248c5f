"""From joint-state messages, as drivers really send them, to measurements and control ticks."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from nextstate.core.arrays import Array, is_finite
from nextstate.core.ticks import Measurement, State
from nextstate.robot.robot import Robot

Values = Sequence[float] | Array
Indices = NDArray[np.intp]

_REORDERING = 0.05  # s; a stamp that is older by less is a late message
_BACKWARD_JUMP = 1.0  # s; by more, a clock jump. In between, the next message tells
_FORWARD_JUMP = 0.1  # s
_CLOCK_DRIFT = 1e-3  # s/s between the robot's clock and ours, at most
_PHASE_PULL = 0.02


class _Clock:
    """One publisher's stamps, made to rise steadily. A healthy clock's are left as they are."""

    def __init__(self, stamp: float, now: float) -> None:
        self.time = self._stamp = stamp
        self._now = now
        self._offset = 0.0
        self._lead = stamp - now  # on the quickest delivery lately
        self._interval = 0.0  # s between the last two rising stamps
        self._suspect_stamp = math.nan  # the last stamp, if it was old enough for a clock jump

    def advance(self, stamp: float, now: float, changed: Callable[[], bool]) -> bool:
        """Move on to a message's time, unless the message is late or a copy."""
        step, waited = stamp - self._stamp, max(now - self._now, 1e-6)
        if stamp == 0 and step == 0:  # this driver does not stamp
            self.time = max(now, self.time + 1e-6)
        elif (step < 0 and self._is_late(stamp, waited)) or (step == 0 and not changed()):
            return False
        elif step == 0:  # its clock is coarse, or stands still
            self.time += waited
        else:
            leapt = min(step - waited, stamp - now - self._lead) > _FORWARD_JUMP
            if step < 0 or leapt or stamp + self._offset < self.time - _FORWARD_JUMP:
                self._offset, self._lead = self.time + waited - stamp, stamp - now
            elif step < _REORDERING:
                self._interval = step
            self.time = max(stamp + self._offset, self.time + 1e-6)
        self._lead = max(self._lead - _CLOCK_DRIFT * waited, stamp - now)
        self._stamp, self._now, self._suspect_stamp = stamp, now, math.nan
        return True

    def _is_late(self, stamp: float, waited: float) -> bool:
        """A clock that was set back goes on from there, and no newer stamp comes in between."""
        age, goes_on = self._stamp - stamp, 0 < stamp - self._suspect_stamp < _BACKWARD_JUMP
        if age >= _BACKWARD_JUMP or (goes_on and waited > 1.5 * self._interval):
            return False
        if age >= _REORDERING:
            self._suspect_stamp = stamp
        return True


class JointStateAssembler:
    """Collects the robot's joints from messages in any order, split, padded or incomplete.

    A state is complete once every joint has a new finite position. A missing velocity is
    differenced, and a joint without limits is unwrapped.
    """

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self._index = {name: index for index, name in enumerate(robot.joints)}
        self._every_joint = list(range(len(robot.joints)))
        self._layout = lru_cache(maxsize=16)(self._find_layout)
        self._turns_freely = np.isinf(robot.lower)
        self._any_turns_freely = bool(self._turns_freely.any())
        self._values = np.full((3, len(robot.joints)), np.nan)  # position, velocity, effort
        self._times = np.zeros(len(robot.joints))
        self._fresh = np.zeros(len(robot.joints), dtype=bool)
        self._clocks: dict[int, _Clock] = {}  # by the first of our joints that a message names
        self._past: deque[tuple[Array, Array]] = deque(maxlen=256)  # times and positions
        self._complete: tuple[float, State, Array | None] | None = None
        self.stamp = math.nan  # of the latest complete state

    @property
    def missing(self) -> list[str]:
        """The joints that the next state is waiting for."""
        return [self._robot.joints[index] for index in np.flatnonzero(~self._fresh)]

    def add(
        self,
        stamp: float,
        names: Sequence[str],
        position: Values,
        velocity: Values,
        effort: Values,
        now: float,
    ) -> bool:
        """Take one message, and say whether it completed a new state."""
        theirs, ours, source = self._layout(tuple(names))
        if not len(ours):
            return False
        blank = [math.nan] * len(names)
        fields = [
            each if len(each) == len(names) else blank for each in (position, velocity, effort)
        ]
        values = np.array(fields, dtype=float).take(theirs, axis=1)
        if not is_finite(values[0]):
            known = np.isfinite(values[0])
            ours, values = ours[known], values[:, known]
        if self._any_turns_freely:
            values[0] = self._unwrapped(ours, values[0])
        stamp = stamp if math.isfinite(stamp) else 0.0

        def changed() -> bool:
            return not np.array_equal(values, self._values[:, ours], equal_nan=True)

        if source not in self._clocks:
            self._clocks[source] = _Clock(stamp, now)
        elif not self._clocks[source].advance(stamp, now, changed):
            return False
        if self._is_whole(ours):
            self._values = values
            self._times.fill(self._clocks[source].time)
            return self._finish()
        self._values[:, ours], self._fresh[ours] = values, True
        self._times[ours] = self._clocks[source].time
        return bool(self._fresh.all()) and self._finish()

    def take(self, tick: int) -> Measurement | None:
        """The latest complete state, or None before the first."""
        return None if self._complete is None else Measurement(tick, *self._complete)

    def _find_layout(self, names: tuple[str, ...]) -> tuple[Indices, Indices, int]:
        """Our joints' places in a message and in the robot file, and the first of those."""
        theirs = [place for place, name in enumerate(names) if name in self._index]
        theirs.sort(key=lambda place: self._index[names[place]])
        ours = [self._index[names[place]] for place in theirs]
        return np.array(theirs, np.intp), np.array(ours, np.intp), min(ours, default=0)

    def _is_whole(self, joints: Indices) -> bool:
        return bool(joints.tolist() == self._every_joint)

    def _unwrapped(self, joints: Indices, position: Array) -> Array:
        turns = np.nan_to_num(np.round((self._values[0][joints] - position) / math.tau))
        return np.asarray(position + math.tau * turns * self._turns_freely[joints])

    def _finish(self) -> bool:
        values = self._values.copy()
        position, velocity, effort = values[0], values[1], values[2]  # unpacking is slower
        self._fresh.fill(False)
        self._past.append((self._times.copy(), position))
        if not is_finite(velocity):
            if len(self._past) < 2:
                return False
            velocity = np.where(np.isfinite(velocity), velocity, self._differenced())
        self.stamp = float(self._times[0])
        reported = effort * self._robot.torque_constant if is_finite(effort) else None
        self._complete = (self.stamp, State(position, velocity), reported)
        return True

    def _differenced(self) -> Array:
        """Over about one tick, since a shorter span only amplifies the encoder's steps."""
        times, position = self._past[-1]
        for earlier_times, earlier in list(self._past)[-2::-1]:  # noqa: B007
            if times[0] - earlier_times[0] > 0.75 * self._robot.period:
                break
        seconds = np.maximum(times - earlier_times, 0.1 * self._robot.period)
        return np.asarray((position - earlier) / seconds)


class TickPacer:
    """Picks the states that start a control tick: for each tick, the one nearest its time."""

    def __init__(self, robot: Robot) -> None:
        self._period = robot.period
        self._next = self._previous = -math.inf
        self._interval = 0.0  # s between states, smoothed

    def due(self, stamp: float) -> bool:
        """Whether the state with this stamp starts a tick. Call it for every state."""
        period, interval, self._previous = self._period, stamp - self._previous, stamp
        if 0 < interval < math.inf:
            interval = min(interval, period)
            self._interval += (interval - self._interval) * (0.1 if self._interval else 1.0)
        late = stamp - self._next
        if interval < 0 or late > period:  # after a gap, do not hurry to catch up
            late, self._next = 0.0, stamp
        if late < -self._interval / 2:
            return False
        # Drifting toward the states keeps the choice from flipping between two neighbours.
        self._next += period + _PHASE_PULL * late
        return True

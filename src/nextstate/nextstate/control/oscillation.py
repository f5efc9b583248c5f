"""Noticing a control loop that oscillates, from the swings of its error (Hägglund 1995).

A swing runs from one turning point to the next. It need not cross zero, so an oscillation also
shows on top of a large, slow error.
"""

import math
from collections import deque

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.kernels import Matrix, OwnMatrix, Vector, kernel

GROWING, _EXPLODING = 1.3, 2.0  # times the swing before
_CORNER = 6.0  # rad/s; slower errors are not oscillation
_LONGEST_SWING, _REGULAR = 0.35, 0.3  # s; by how much one may differ from the last
_VISIBLE, _LARGE = 6.0, 20.0  # times the noise, from peak to peak
_FAST_SWING, _GROWING_SWINGS = 0.15, 2  # s; how many in a row must grow to count at once
# So many regular swings in a row count, unless direct would have swung so many times as far.
# That estimate rests on a model, so a long or growing run is believed before it.
_FEW, _MANY = (3, 0.8), (7, 2.0)
_COMPARED_SWINGS = 3


class _Joint:
    def __init__(self) -> None:
        self.time, self.length, self.span = -math.inf, math.inf, math.inf  # of the last swing
        self.regular = self.growing = 0  # in a row


class Oscillations:
    """Only counts those that the corrections may have caused."""

    def __init__(self, joints: int, period: float) -> None:
        self._period, self._time = period, 0.0
        self._slow = np.zeros((2, joints))  # rows are ours, then direct's
        self._recent = deque[Array](maxlen=math.ceil(_COMPARED_SWINGS * _LONGEST_SWING / period))
        self._swings = np.zeros((5, joints))  # those under way
        # The last row is the span at which a swing would count as an explosion.
        self._side, self._start, self._span, self._peak_time, self._explosive = self._swings
        self._side[:], self._explosive[:] = 1.0, math.inf
        self._joints = [_Joint() for _ in range(joints)]

    def update(self, errors: Array, noise: Array, wander: Array) -> tuple[int, float] | None:
        """From our error and direct's, (2, J), to a joint that oscillates, and its growth.

        ``noise`` is that of a position, and ``wander`` the slower error that the sensors cause.
        """
        self._time += self._period
        known = errors, noise, self._time, self._period
        fast, has_event = _follow(self._slow, self._swings, *known)
        self._recent.append(fast)
        if not has_event:
            return None
        travel = self._side * (fast[0] - self._start)
        found = None
        # An explosion cannot wait for its swing to end.
        for index in np.flatnonzero(travel > self._explosive).tolist():
            self._explosive[index] = math.inf
            is_prompt = self._time - self._joints[index].time < _FAST_SWING
            if is_prompt and self._direct_ratio(index) < _MANY[1]:
                found = index, _EXPLODING
        for index in np.flatnonzero(self._span - travel > _VISIBLE * noise).tolist():
            if (growth := self._end_swing(index, float(noise[index] + wander[index]))) is not None:
                found = index, growth
        return found

    def _end_swing(self, index: int, noise: float) -> float | None:
        joint = self._joints[index]
        span, time = float(self._span[index]), float(self._peak_time[index])
        length, growth = time - joint.time, span / (joint.span + 1e-12)
        is_regular = abs(length - joint.length) < _REGULAR * joint.length + self._period
        joint.regular = (joint.regular + 1) * (is_regular and length < _LONGEST_SWING)
        joint.growing = (joint.growing + 1) * (growth > GROWING and length < _FAST_SWING)
        joint.time, joint.length, joint.span = time, length, span
        self._start[index] += self._side[index] * span
        self._side[index], self._span[index] = -self._side[index], 0.0
        self._explosive[index] = (
            max(_EXPLODING * span, _LARGE * noise) if joint.growing else math.inf
        )
        if joint.regular >= _MANY[0] and length < _FAST_SWING:
            return growth  # no model foresees what direct would do about gears that rattle
        if span < _VISIBLE * noise:
            return None
        is_growing = joint.growing >= _GROWING_SWINGS and span > _LARGE * noise
        if is_growing or joint.regular >= _MANY[0]:
            return growth if self._direct_ratio(index) < _MANY[1] else None
        return growth if joint.regular >= _FEW[0] and self._direct_ratio(index) < _FEW[1] else None

    def _direct_ratio(self, index: int) -> float:
        """How many times as far direct would have swung lately, apart from any trend."""
        ticks = max(round(_COMPARED_SWINGS * self._joints[index].length / self._period), 4)
        errors = np.array(self._recent)[-ticks:, :, index]
        trend = np.vander(np.linspace(-1, 1, len(errors)), 2)
        ours, theirs = (errors - trend @ np.linalg.lstsq(trend, errors)[0]).std(0)
        return float(theirs / (ours + 1e-12))


@kernel
def _follow(
    slow: OwnMatrix, swings: OwnMatrix, errors: Matrix, noise: Vector, time: float, period: float
) -> tuple[Array, bool]:
    """The high-passed errors, and whether any swing has ended or exploded."""
    side, start, span, peak_time, explosive = swings[0], swings[1], swings[2], swings[3], swings[4]
    fast, has_event = np.empty(slow.shape), False
    for j in range(len(side)):
        for row in range(2):
            slow[row, j] += _CORNER * period * (errors[row, j] - slow[row, j])
            fast[row, j] = errors[row, j] - slow[row, j]
        travel = side[j] * (fast[0, j] - start[j])
        if travel > span[j]:
            span[j], peak_time[j] = travel, time
        has_event |= travel > explosive[j] or span[j] - travel > _VISIBLE * noise[j]
    return fast, has_event

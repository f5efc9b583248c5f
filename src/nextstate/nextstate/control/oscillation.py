"""Noticing a control loop that oscillates, from the swings of its error (Hägglund 1995)."""

import math

import numpy as np

from nextstate.arrays import Array

GROWING, _EXPLODING = 1.3, 2.0  # times the swing before
_CORNER = 6.0  # rad/s; slower errors are not oscillation
_MEMORY = 0.4  # s
_LONGEST_SWING, _REGULAR = 0.35, 0.3  # s; by how much one may differ from the last
_VISIBLE, _LARGE = 3.0, 10.0  # times the noise
_FAST_SWING, _GROWING_SWINGS = 0.15, 2  # s; how many in a row must grow to count at once
# So many regular swings in a row count, unless direct would have swung so many times as far.
# That estimate rests on the description, so a long or growing run is believed before it.
_FEW, _MANY = (3, 0.8), (7, 2.0)


class _Joint:
    def __init__(self) -> None:
        self.time, self.length, self.peak = -math.inf, math.inf, math.inf  # of the last swing
        self.span = math.inf
        self.regular = self.growing = 0  # in a row


class Oscillations:
    """Only counts those that the corrections may have caused."""

    def __init__(self, joints: int, period: float) -> None:
        self._period, self._time = period, 0.0
        self._slow, self._power = np.zeros((2, 2, joints))  # rows are ours, then direct's
        self._side, self._peak = np.ones(joints), np.zeros(joints)
        self._explosive = np.full(joints, math.inf)  # the error at which a swing would be that
        self._joints = [_Joint() for _ in range(joints)]

    def update(self, errors: Array, noise: Array) -> tuple[int, float] | None:
        """From our error and direct's, (2, J), to a joint that oscillates, and its growth."""
        self._time += self._period
        self._slow += _CORNER * self._period * (errors - self._slow)
        fast = errors - self._slow
        self._power += self._period / _MEMORY * (fast * fast - self._power)
        signed = self._side * fast[0]
        self._peak = np.maximum(self._peak, signed)
        found = None
        # An explosion cannot wait for its swing to end.
        for index in np.flatnonzero(signed > self._explosive).tolist():
            self._explosive[index] = math.inf
            ours, theirs = np.sqrt(self._power[:, index]).tolist()
            is_prompt = self._time - self._joints[index].time < _FAST_SWING
            if is_prompt and theirs < _MANY[1] * ours:
                found = index, _EXPLODING
        for index in np.flatnonzero(signed < -_VISIBLE * noise).tolist():
            if (growth := self._end_swing(index, float(noise[index]))) is not None:
                found = index, growth
        return found

    def _end_swing(self, index: int, noise: float) -> float | None:
        joint, peak = self._joints[index], float(self._peak[index])
        # From peak to peak, since a slow error makes every other swing look larger.
        length, span = self._time - joint.time, peak + joint.peak
        growth = span / (joint.span + 1e-12) if math.isfinite(span) else 0.0
        is_regular = abs(length - joint.length) < _REGULAR * joint.length + self._period
        joint.regular = (joint.regular + 1) * (is_regular and length < _LONGEST_SWING)
        joint.growing = (joint.growing + 1) * (growth > GROWING and length < _FAST_SWING)
        joint.time, joint.length, joint.peak, joint.span = self._time, length, peak, span
        self._side[index], self._peak[index] = -self._side[index], 0.0
        self._explosive[index] = (
            max(_EXPLODING * peak, _LARGE * noise) if joint.growing else math.inf
        )
        ours, theirs = np.sqrt(self._power[:, index]).tolist()
        is_growing = joint.growing >= _GROWING_SWINGS and peak > _LARGE * noise
        if (is_growing or joint.regular >= _MANY[0]) and theirs < _MANY[1] * ours:
            return growth
        return growth if joint.regular >= _FEW[0] and theirs < _FEW[1] * ours else None

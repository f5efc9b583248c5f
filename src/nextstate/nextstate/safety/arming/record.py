"""What was sent to a robot during the arming test, and what it did."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import Measurement

_SHORTEST_WINDOW = 0.015  # s
_SLOWEST = 0.2  # of a stroke's top speed
_SMOOTHING = (1, 2, 3, 2, 1)  # so that a stroke does not end between two counts of an encoder


@dataclass(frozen=True)
class Record:
    """Times are the robot's stamps, in s. A command has that of the state which it answered."""

    time: Array  # shape (N,)
    position: Array  # shape (N, J)
    velocity: Array
    sent_time: Array  # shape (K,)
    command: Array  # shape (K, J), gravity included

    @classmethod
    def of(cls, states: Sequence[Measurement], sent: Sequence[tuple[float, Array]]) -> "Record":
        """From the states, and the commands with their times."""
        return cls(
            np.array([each.stamp for each in states]),
            np.array([each.state.position for each in states]),
            np.array([each.state.velocity for each in states]),
            np.array([time for time, _ in sent]),
            np.array([command for _, command in sent]),
        )

    def velocity_noise(self) -> Array:
        """A standard deviation for each joint, from the jerks and the least step of a reading."""
        steps = np.abs(np.diff(self.velocity, axis=0))
        least = np.where(steps > 0, steps, steps.max()).min(axis=0)
        if len(steps) < 3:
            return np.asarray(least / 3)
        jerks = np.median(np.abs(np.diff(self.velocity, 2, axis=0)), axis=0)
        return np.asarray(np.hypot(least / 3, jerks / 1.65))  # its median, for white noise

    def reversals(self, speed: Array) -> Array:
        """How often each joint went from over this speed one way to over it the other way."""
        signs = np.sign(self.velocity) * (np.abs(self.velocity) > speed)
        return np.array([np.count_nonzero(np.diff(each[each != 0])) for each in signs.T])

    def smoothed(self, seconds: float) -> tuple["Record", float]:
        """Each signal's mean over a triangle of so many s either way, and the share of noise left.

        States and commands are smoothed alike, so their torque balance still holds.
        """
        weights, sent_weights = (_triangle(each, seconds) for each in (self.time, self.sent_time))
        position, velocity = weights @ self.position, weights @ self.velocity
        smooth = Record(self.time, position, velocity, self.sent_time, sent_weights @ self.command)
        return smooth, float(np.median(np.linalg.norm(weights, axis=1)))

    def last_windows(self, delay: float) -> Array:
        """Starts and ends, shape (2, W), that double in length counting back from the end.

        The short ones show a runaway, and the long ones the torque that held the pose before.
        """
        start, end = self.sent_time[0] + delay, self.time[-1]
        count = math.floor(math.log2(max((end - start) / _SHORTEST_WINDOW, 1.0)))
        edges = np.array([start, *(end - _SHORTEST_WINDOW * 2.0 ** np.arange(count))[::-1], end])
        return np.array([edges[:-1], edges[1:]])

    def strokes(self) -> Array:
        """Likewise, of each joint's longest slide either way, across which friction cancels.

        A stroke runs from rest to rest, so the inertia hardly matters either.
        """
        time = np.arange(self.time[0], self.time[-1] + 1e-9, _SHORTEST_WINDOW)
        speeds = np.diff(sampled(time, self.time, self.position), axis=0)
        windows = []
        for speed in np.hstack([speeds, -speeds]).T:
            speed = np.convolve(speed, _SMOOTHING, "same")
            peak = int(speed.argmax())
            slow = np.flatnonzero(speed < _SLOWEST * speed[peak])
            first = slow[slow < peak].max(initial=-1) + 1
            windows.append((time[first], time[slow[slow > peak].min(initial=len(speed))]))
        return np.transpose(windows)


def _triangle(time: Array, seconds: float) -> Array:
    """Weights of shape (N, N), each row of which adds up to one."""
    weights = np.maximum(seconds - np.abs(time[:, None] - time), 0.0)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def sampled(times: Array, known: Array, values: Array) -> Array:
    """Rows of ``values``, which belong to the times ``known``, interpolated."""
    return np.transpose([np.interp(times, known, column) for column in values.T])


def window_means(windows: Array, known: Array, values: Array) -> Array:
    """The mean over each window, of a signal that holds each row until the next."""
    known = np.array([known[0] - 1.0, *known[1:], max(known[-1], windows.max()) + 1.0])
    integral = np.vstack([0 * values[0], np.cumsum(np.diff(known)[:, None] * values, axis=0)])
    return window_slopes(windows, known, integral)


def window_slopes(windows: Array, known: Array, values: Array) -> Array:
    """The mean rate of change over each window."""
    first, last = (sampled(times, known, values) for times in windows)
    return np.asarray((last - first) / (windows[1] - windows[0] + 1e-9)[:, None])

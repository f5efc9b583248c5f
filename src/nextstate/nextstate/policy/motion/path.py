"""From a user's timed points to a path that can be sampled, as ros2_control interpolates them."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.interpolate import PPoly

from nextstate.core.arrays import Array
from nextstate.policy.motion.profiles import MotionLimits, Profile
from nextstate.policy.tracking.task import Waypoint

_DENSE = 0.25  # s; positions that are no further apart are samples of a curve, and no corners
_SHORTEST_CORNER = 0.1  # s
_BRAKING_STEP = 0.01  # s between the knots of a last braking


@dataclass(frozen=True)
class Points:
    """Times (N,) rise strictly. The rest have shape (N, J), in the robot file's order."""

    time: Array
    position: Array
    velocity: Array | None = None
    acceleration: Array | None = None
    grip: "Points | None" = None  # the gripper's, at times of its own

    def after(self, time: float, start: Waypoint) -> "Points":
        """With another point in front."""
        fields = (self.position, self.velocity, self.acceleration)
        firsts = (start.position, start.velocity, start.acceleration)
        position, velocity, acceleration = (
            None if rest is None else np.vstack([first, rest])
            for first, rest in zip(firsts, fields, strict=True)
        )
        return Points(
            np.append(time, self.time), np.asarray(position), velocity, acceleration, self.grip
        )


class Path:
    """Piecewise polynomials. It ends at rest, and before its start it goes on as it begins."""

    def __init__(self, polynomials: PPoly) -> None:
        self.polynomials = polynomials
        self.start, self.end = float(polynomials.x[0]), float(polynomials.x[-1])

    @classmethod
    def through(cls, points: Points, limits: MotionLimits) -> "Path":
        """Quintic with accelerations, cubic with velocities, and else linear with round corners.

        If the last point is moving, braking follows it.
        """
        if len(points.time) == 1:
            points = _with_second_point(points)
        if points.velocity is None:
            points = _rounded(points, limits)
        polynomials = _hermite(points)
        last = Waypoint(*(polynomials(points.time[-1], order) for order in range(3)))
        if np.abs(last.velocity).max() > 1e-6:
            polynomials = _joined(polynomials, _braking(points.time[-1], last, limits))
        return cls(polynomials)

    def at(self, time: float) -> Waypoint:
        """One point."""
        within = min(max(time, self.start), self.end)
        position, velocity = self.polynomials(within), self.polynomials(within, 1)
        if time >= self.end:
            return Waypoint(position, 0 * velocity, 0 * velocity)
        if time < self.start:
            return Waypoint(position + (time - within) * velocity, velocity, 0 * velocity)
        return Waypoint(position, velocity, self.polynomials(within, 2))

    def sample(self, times: Array) -> Waypoint:
        """Many points between its start and its end, with arrays of shape (N, J)."""
        return Waypoint(*(self.polynomials(times, order) for order in range(3)))


def _with_second_point(points: Points) -> Points:
    velocity = 0 * points.position if points.velocity is None else points.velocity
    position = np.vstack([points.position, points.position + _BRAKING_STEP * velocity])
    time = points.time[0] + np.array([0.0, _BRAKING_STEP])
    return Points(time, position, np.vstack([velocity] * 2))


def _rounded(points: Points, limits: MotionLimits) -> Points:
    """With velocities. No robot can follow a corner, where the velocity jumps."""
    time, position = points.time, points.position
    spans = np.diff(time)
    slopes = np.diff(position, axis=0) / spans[:, None]
    knots = [(time[0], position[0], slopes[0])]
    spans, slopes = np.append(spans, np.inf), np.vstack([slopes, 0 * slopes[0]])
    around = zip(time[1:], position[1:], pairwise(spans), pairwise(slopes), strict=True)
    for at, place, (before, after), (coming, going) in around:
        if max(before, after) <= _DENSE:
            # The harmonic mean is zero where a joint turns or stops, so that it does not overshoot.
            product = np.maximum(coming * going, 0.0)
            knots.append((at, place, 2 * product / np.where(product > 0, coming + going, 1.0)))
            continue
        needed = max(float((np.abs(going - coming) / limits.acceleration).max()), _SHORTEST_CORNER)
        half = 0.49 * min(needed, before, after)
        knots += [
            (at - half, place - half * coming, coming),
            (at + half, place + half * going, going),
        ]
    times, places, velocities = map(np.array, zip(*knots, strict=True))
    return Points(times, places, velocities)


def _hermite(points: Points) -> PPoly:
    span, velocity = np.diff(points.time)[:, None], np.asarray(points.velocity)
    slope, first, second = np.diff(points.position, axis=0) / span, velocity[:-1], velocity[1:]
    if points.acceleration is None:
        none = np.zeros_like(slope)
        cubic = (first + second - 2 * slope) / span**2
        highest = [none, none, cubic, (3 * slope - 2 * first - second) / span]
    else:
        start, end = points.acceleration[:-1] * span / 2, points.acceleration[1:] * span / 2
        highest = [
            (6 * slope - 3 * first - 3 * second - start + end) / span**4,
            (8 * first + 7 * second - 15 * slope + 3 * start - 2 * end) / span**3,
            (10 * slope - 6 * first - 4 * second - 3 * start + end) / span**2,
            start / span,
        ]
    return PPoly(np.array([*highest, first, points.position[:-1]]), points.time)


def _braking(time: float, start: Waypoint, limits: MotionLimits) -> PPoly:
    profile = Profile(limits, start)
    ages = np.linspace(0.0, profile.duration, int(profile.duration / _BRAKING_STEP) + 2)
    knots = [profile.at(age) for age in ages]
    position, velocity = np.swapaxes([(each.position, each.velocity) for each in knots], 0, 1)
    return _hermite(Points(time + ages, position, velocity))


def _joined(first: PPoly, second: PPoly) -> PPoly:
    return PPoly(np.concatenate([first.c, second.c], axis=1), np.append(first.x, second.x[1:]))

"""What is estimated: the physics layer's parameters, then the motors' timing.

Delay and lag are weights on recent commands, and the motion is linear in those. So timing is a
few more linear parameters, with a covariance like the rest and no search over local minima.
"""

from functools import lru_cache

import numpy as np

from nextstate.control.physics import PhysicsLayer
from nextstate.core.arrays import Array
from nextstate.core.ticks import Timing
from nextstate.robot.robot import Robot
from nextstate.sim.motor import acting_weights, history_length

_LAGS = np.array([0, 2, 4, 6, 8, 10, 13, 16, 20, 25, 30, 37, 45, 60, 80]) / 1000  # s
LONGEST_LAG = float(_LAGS[-1])
_TYPICAL_LATENESS = 0.025  # s; the prior's weight falls off beyond
_MOST_SHAPES = 20


def longest_delay(period: float) -> int:
    """In ticks."""
    return history_length(period) // 2


def timing_prior(lateness: float) -> float:
    """How likely a lateness in s is before any data, as a share of none's likelihood."""
    return (1 + (lateness / _TYPICAL_LATENESS) ** 2) ** -2


class Unknowns:
    """Vectors have shape (P + R,). The last R weigh changes of shape from a starting timing."""

    def __init__(self, robot: Robot, timing: Timing) -> None:
        self.physics = PhysicsLayer(robot)
        self._period = robot.period
        self._start = acting_weights(timing, robot.period)
        self.candidates, self.shapes, self._places = _shapes(timing, robot.period)
        self.count = len(self.physics.names)
        self.size = self.count + len(self.shapes)
        self._lateness = np.array([each.seconds(robot.period) for each in self.candidates])

    @property
    def lowest(self) -> Array:
        """The physics layer's bounds."""
        return np.concatenate([self.physics.lowest, np.full(len(self.shapes), -np.inf)])

    def groups(self) -> Array:
        """Rows of ones and zeros that pick the bodies, the payload, each joint term, and timing."""
        physics = self.physics
        places = (
            *(physics.bodies, physics.payload, physics.rotor_inertia, physics.dry_friction),
            *(physics.viscous_friction, physics.offset, physics.weakness),
            slice(self.count, None),
        )
        members = np.zeros((len(places), self.size))
        for row, place in zip(members, places, strict=True):
            row[place] = 1.0
        return members

    def taps(self, values: Array) -> Array:
        """The weights of recent commands, newest first, shape (H,)."""
        return np.asarray(self._start + values[self.count :] @ self.shapes)

    def place_of(self, timing: Timing) -> Array:
        """The last R unknowns that stand for a timing."""
        change = acting_weights(timing, self._period) - self._start
        return np.asarray(self.shapes @ change / np.square(self.shapes).sum(1))

    def likeliest(self, values: Array, covariance: Array) -> Timing:
        """The delay and lag that fit best."""
        return self.candidates[int(self._misfits(values, covariance).argmin())]

    def deviation(self, timing: Timing, values: Array, covariance: Array) -> float:
        """How far delay and lag together may be from a timing's, as an rms in s."""
        misfits = self._misfits(values, covariance)
        # Rows are never quite independent, so the posterior is taken to be twice as wide.
        chances = np.exp((misfits.min() - misfits) / 8)
        apart = self._lateness - timing.seconds(self._period)
        return float(np.sqrt(chances @ apart**2 / chances.sum()))

    def _misfits(self, values: Array, covariance: Array) -> Array:
        own = covariance[self.count :, self.count :] + 1e-9 * np.eye(len(self.shapes))
        apart = self._places - values[self.count :]
        return np.asarray(((apart @ np.linalg.inv(own)) * apart).sum(1))


@lru_cache(maxsize=8)
def _shapes(start: Timing, period: float) -> tuple[list[Timing], Array, Array]:
    """Every plausible timing, their principal components (R, H), and each one's place (C, R).

    The components are scaled so that a place is standard normal before any data.
    """
    every = max(round(0.004 / period), 1)
    delays = range(0, longest_delay(period) + 1, every)
    candidates = [start, *(Timing(delay, float(lag)) for delay in delays for lag in _LAGS)]
    weights = np.array([acting_weights(each, period) for each in candidates])
    weights -= weights[0]
    apart = np.array([each.seconds(period) for each in candidates]) - start.seconds(period)
    chance = np.array([timing_prior(each) for each in apart])
    _, sizes, axes = np.linalg.svd(np.sqrt(chance / chance.sum())[:, None] * weights, False)
    kept = min(int((sizes > 1e-3 * sizes[0]).sum()), _MOST_SHAPES)
    sizes, axes = sizes[:kept], axes[:kept]
    return candidates, sizes[:, None] * axes, weights @ axes.T / sizes

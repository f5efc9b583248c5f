"""From the rows' products to parameters and a timing, under the prior that the data supports."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import nnls

from nextstate.control.prior import prior, prior_deviations
from nextstate.core.arrays import Array
from nextstate.core.ticks import Timing
from nextstate.robot.robot import Robot
from nextstate.sysid.rows.unknowns import LONGEST_LAG, Unknowns, longest_delay, timing_prior

_DISTRUST = (1.0, 5.0, 25.0)  # multiples of the bodies' prior deviations to choose from
_DISTRUST_MARGIN = 0.03  # the share of the squared error that each step of distrust must explain
_EVIDENCE_STEPS, _WIDTHS = 4, (1e-3, 100.0)  # MacKay's updates; multiples of a prior's variance
_LAG_STEPS = (0.008, 0.002)  # s


@dataclass(frozen=True)
class Posterior:
    """Of the unknowns."""

    values: Array
    covariance: Array
    cost: float  # minus twice the log probability of the data, up to a constant
    distrust: float = 1.0


@dataclass(frozen=True)
class LinearisedRegression:
    """The regression, linearised about ``point``."""

    robot: Robot
    unknowns: Unknowns
    point: Array
    products: Array  # of the rows with each other, shape (P + R + 1, P + R + 1)
    count: float  # how many independent rows they are worth

    def solve(self, timing: Timing | None, distrust: tuple[float, ...] = _DISTRUST) -> Posterior:
        """With a given timing, or with any weights on the recent commands."""
        robot, unknowns, physics = self.robot, self.unknowns, self.unknowns.physics
        place = unknowns.place_of(timing or Timing())
        shapes = np.full(len(place), 1.0 if timing is None else 1e-6)
        centres = [prior(robot, physics)]
        if not robot.servo.is_identity:  # the robot file's gains may also be right
            centres.append((np.zeros(unknowns.count), prior_deviations(robot, physics)))
        found = []
        for mean, deviations in centres:
            groups = unknowns.groups()[1:-1]
            if mean.any():  # narrowing unknown gains would hand their lateness to the delay
                gains = (
                    groups[:, physics.viscous_friction.start] + groups[:, physics.weakness.start]
                )
                groups = groups[gains == 0]
            for factor in distrust:
                wide = np.concatenate([deviations, shapes])
                wide[physics.bodies] *= factor
                each = self._posterior(np.concatenate([mean, place]), wide, groups)
                # Unmodelled effects also reward looser masses, and only masses fix the gain.
                margin = _DISTRUST_MARGIN * self.count * _DISTRUST.index(factor)
                found.append(replace(each, cost=each.cost + margin, distrust=factor))
        return min(found, key=lambda each: each.cost)

    def best_timing(self, free: Posterior) -> Timing:
        """The delay and lag with the most evidence: descents from none, and from the free fit."""
        period, costs = self.robot.period, dict[Timing, float]()

        def cost(timing: Timing) -> float:
            if timing not in costs:
                unlikely = -2 * math.log(timing_prior(timing.seconds(period)))
                costs[timing] = self.solve(timing, (free.distrust,)).cost + unlikely
            return costs[timing]

        for best in dict.fromkeys(
            [self.unknowns.likeliest(free.values, free.covariance), Timing()]
        ):
            for step in _LAG_STEPS:
                while (near := min(_around(best, step, period), key=cost)) != best:
                    best = near
        return min(costs, key=cost)

    def _posterior(self, mean: Array, deviations: Array, groups: Array) -> Posterior:
        """Each group of parameters gets the prior width that the data supports."""
        widths, identity = np.ones(len(groups)), np.eye(len(mean))
        gram, offset = self.products[:-1, :-1], np.append(self.point - mean, 1.0)
        pull = self.products @ offset
        for _ in range(_EVIDENCE_STEPS):
            unit = deviations * np.sqrt(1 + (widths - 1) @ groups)
            information = gram * np.outer(unit, unit) + identity
            factor = cho_factor(information, check_finite=False)
            covariance = cho_solve(factor, identity, check_finite=False)
            best = covariance @ (unit * pull[:-1])
            supported = groups @ best**2 / (groups @ (1 - covariance.diagonal()) + 1e-9)
            widths = np.clip(widths * supported, *_WIDTHS)
        bound = (self.unknowns.lowest - mean) / unit
        if (best < bound).any():
            best = _above(covariance, best, bound)
        misfit = offset @ pull - 2 * best @ (unit * pull[:-1]) + best @ information @ best
        cost = float(misfit + 2 * np.log(factor[0].diagonal()).sum())
        return Posterior(mean + unit * best, covariance * np.outer(unit, unit), cost)


def _above(covariance: Array, best: Array, bound: Array) -> Array:
    """The likeliest point of a Gaussian within lower bounds, from the dual problem."""
    bounded = np.isfinite(bound)
    root = np.linalg.cholesky(covariance[np.ix_(bounded, bounded)])
    pushes = nnls(root.T, np.linalg.solve(root, (bound - best)[bounded]))[0]
    return np.asarray(np.maximum(best + covariance[:, bounded] @ pushes, bound))


def _around(timing: Timing, step: float, period: float) -> list[Timing]:
    """Itself first, then with more or less of either, and with one traded for the other."""
    ticks = max(round(step / period), 1)
    moves = [(0, 0.0), (0, step), (ticks, 0.0), (ticks, -ticks * period)]
    delays_and_lags = (
        (timing.delay + sign * delay, max(round(timing.lag + sign * lag, 3), 0.0))
        for delay, lag in moves
        for sign in (1, -1)
    )
    longest = longest_delay(period)
    return [
        Timing(*each)
        for each in delays_and_lags
        if 0 <= each[0] <= longest and each[1] <= LONGEST_LAG
    ]

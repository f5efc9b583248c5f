"""SimOpt (Chebotar et al. 2018): move a distribution of simulators toward the real trajectories."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field, PositiveInt
from scipy.optimize import brentq
from scipy.special import softmax, xlogy

from nextstate.core.arrays import Array
from nextstate.rl.part import Method, Part
from nextstate.rl.ranges import Box
from nextstate.rl.replay import (
    NOTHING_TO_FIT,
    RANGES_FILE,
    ReplayWindows,
    identifiable,
    narrowed,
    replay,
)
from nextstate.rl.simulation.rows import velocities

if TYPE_CHECKING:
    from nextstate.rl.job import Job

_WINDOWS, _TICKS = 12, 6
_STEP = 1.0  # nats by which one round may move the distribution
_LEAST_SPREAD = 0.03  # of half of each range
_DEVIATIONS = 2.0  # on each side of the mean, that the new ranges span


class SimOpt(Method):
    """The recipe's ranges are where it searches."""

    kind: Literal["simopt"] = "simopt"
    rounds: PositiveInt = 8
    samples: int = Field(64, ge=16)  # simulators in a round
    needs_logs = needs_ranges = True
    roles = ("the ranges",)

    def part(self, job: "Job") -> Part[Any]:
        return _SimOptPart(self, job)


class _SimOptPart(Part[SimOpt]):
    def prepare(self) -> None:
        job, path = self.job, self.job.folder / RANGES_FILE
        if not path.is_file():
            self._search().save(path)
        job.box = Box.load(path)

    def _search(self) -> Box:
        job, prior = self.job, identifiable(self.job.box)
        rng, size = np.random.default_rng([job.recipe.seed, 0x50]), len(prior.names)
        if not size:
            raise self.refusal(NOTHING_TO_FIT)
        windows = ReplayWindows.cut(job.segments, job.robot.period, _TICKS, _WINDOWS)
        mean, covariance, mismatches = np.zeros(size), np.eye(size) / 3, []
        for number in range(1, self.method.rounds + 1):
            drawn = np.clip(rng.multivariate_normal(mean, covariance, self.method.samples), -1, 1)
            simulated = replay(job, windows, prior.names, prior.unscaled(drawn))
            costs = _mismatch(simulated, windows.real, len(job.robot.joints))
            weights = _bounded_weights(costs)
            # About the old mean, so that a distribution which is still moving does not collapse.
            covariance = (drawn - mean).T * weights @ (drawn - mean)
            covariance += _LEAST_SPREAD**2 * np.eye(size)
            mean = weights @ drawn
            mismatches.append(float(np.median(costs)))
            job.progress(f"simopt round {number}: the trajectories differ by {mismatches[-1]:.3g}")
        job.report["simopt_mismatch"] = mismatches
        reach = _DEVIATIONS * np.sqrt(np.diag(covariance))
        return narrowed(job.box, prior.names, *map(prior.unscaled, (mean - reach, mean + reach)))


def _mismatch(simulated: Array, real: Array, joints: int) -> Array:
    """The mean error of positions and velocities, as a share of how much they change."""
    simulated, real = (
        np.concatenate([rows[..., :joints], velocities(rows, joints)], axis=-1)
        for rows in (simulated, real)
    )
    change = np.abs(real - real[:, :1]).mean(axis=(0, 1))
    moves = change > 1e-9
    return np.asarray((np.abs(simulated - real)[..., moves] / change[moves]).mean(axis=(1, 2, 3)))


def _bounded_weights(costs: Array) -> Array:
    """Relative entropy policy search: as greedy as the bound on the divergence allows."""
    excess = (costs - costs.min()) / (np.ptp(costs) + 1e-300)

    def beyond_bound(log_greed: float) -> float:
        weights = softmax(-np.exp(log_greed) * excess)
        return float(xlogy(weights, weights * len(weights)).sum() - _STEP)

    log_greed = brentq(beyond_bound, -5.0, 20.0) if beyond_bound(20.0) > 0 else 20.0
    return np.asarray(softmax(-np.exp(log_greed) * excess))

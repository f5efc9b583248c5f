"""Distances between logged and simulated motion."""

import numpy as np
from scipy import stats
from scipy.spatial.distance import cdist, pdist

from nextstate.core.arrays import Array, column_rms
from nextstate.sysid.offline.replay import Prediction
from nextstate.sysid.offline.windows import Windows

METRICS = ("one_step", "one_step_velocity", "multi_step", "dtw", "mmd", "wasserstein")
_MOST_DTW, _MOST_MMD = 50, 400  # points; the cost of both grows with the square
_LEAST_SPREAD = 1e-3  # rad or rad/s; a joint at rest shows only noise


def distances(logged: Windows | Prediction, predicted: Prediction) -> dict[str, Array]:
    """Each of ``METRICS`` for each joint, shape (J,)."""
    error = predicted.position - logged.position
    every = (error.shape[1] - 2) // _MOST_DTW + 1
    paths = (each.position[:, 1::every].swapaxes(0, 1) for each in (logged, predicted))
    joints = list(zip(_motion(logged), _motion(predicted), strict=True))
    return {
        "one_step": column_rms(error[:, 1]),
        "one_step_velocity": column_rms((predicted.velocity - logged.velocity)[:, 1]),
        "multi_step": column_rms(error[:, -1]),
        "dtw": dtw(*paths).mean(axis=0),
        "mmd": np.array([mmd(*pair) for pair in joints]),
        "wasserstein": np.array([stats.wasserstein_distance(a[:, 1], b[:, 1]) for a, b in joints]),
    }


def dtw(first: Array, second: Array) -> Array:
    """The least sum of differences over all alignments of the first axis, for each sample."""
    above = np.full((len(second) + 1, *first.shape[1:]), np.inf)
    above[0] = 0.0
    for value in first:
        costs, row = np.abs(second - value), np.full_like(above, np.inf)
        entries = np.minimum(above[1:], above[:-1])
        for k, (cost, entry) in enumerate(zip(costs, entries, strict=True)):
            row[k + 1] = cost + np.minimum(entry, row[k])
        above = row
    return np.asarray(above[-1] / len(first))


def mmd(logged: Array, simulated: Array) -> float:
    """Maximum mean discrepancy of two samples (N, D), from 0 to the root of 2.

    The Gaussian kernel is as wide as the median distance between standardised logged points, so
    every model is measured alike. The estimate is the biased one, which is 0 for equal samples.
    """
    if len(logged) > _MOST_MMD:
        some = np.random.default_rng(0).choice(len(logged), _MOST_MMD, replace=False)
        logged, simulated = logged[some], simulated[some]
    spread = np.maximum(logged.std(axis=0), _LEAST_SPREAD)
    first, second = logged / spread, simulated / spread
    width = max(float(np.median(pdist(first))), 0.1) if len(first) > 1 else 1.0

    def kernel(a: Array, b: Array) -> float:
        return float(np.exp(-cdist(a, b, "sqeuclidean") / (2 * width**2)).mean())

    return float(
        max(kernel(first, first) + kernel(second, second) - 2 * kernel(first, second), 0) ** 0.5
    )


def _motion(states: Windows | Prediction) -> Array:
    """Travel since the window began, and velocity, shape (J, W H, 2)."""
    travel = states.position - states.position[:, :1]
    points = np.stack([travel, states.velocity], axis=-1)[:, 1:]
    return points.reshape(-1, *points.shape[2:]).swapaxes(0, 1)

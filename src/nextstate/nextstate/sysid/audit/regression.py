"""Each joint's command as a gain times the links' torque, plus terms of that joint alone.

    target[j] = gain[j] * (described[j] + shared[j] @ x) + own[j] @ y[j]

It is fitted by Gauss-Newton under priors and lower bounds, with each joint's noise unknown. The
error is in the command's unit, so that fits of the same commands can be compared.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nextstate.core.arrays import Array

_ITERATIONS, _THOROUGH = 7, 30
_TAILS = 6.0  # degrees of freedom of the priors, since a description may be far off in one place
_RESOLUTION = 0.03  # of a target's spread; a smaller error says more of the fit than of the log


@dataclass(frozen=True)
class AuditRegression:
    """N samples of J joints. All terms are scaled so that their priors have unit deviation."""

    target: Array  # (N, J)
    described: Array  # (N, J)
    shared: Array  # (N, J, P)
    own: Array  # (N, J, K)
    least_shared: Array  # (P,)
    least_own: Array  # (J, K), at a gain of 1; it scales with the gain
    widths: Callable[[Array], Array]  # of the shared terms' priors, given their values
    normal_shared: int  # how many of the shared terms, the first, have normal priors as gains do
    normal_own: list[int]  # and which of a joint's own
    log_gain: Array  # (J,), the first guess
    gain_prior: Callable[[Array], tuple[Array, Array]]  # mean and deviation, given the log gains
    spread: Array  # (J,), how much each target varies
    independent: float


@dataclass(frozen=True)
class Solution:
    """Arrays have shape (J,) unless noted."""

    error: Array  # RMS, and no less than can be resolved
    surprise: float  # nats: the parameters' cost under their priors
    gain: Array
    gain_deviation: Array  # of its logarithm, were all else known that joints share
    values: Array  # all the unknowns, the shared terms first


def solve(problem: AuditRegression, start: Solution | None = None) -> Solution:
    """The most probable parameters: roughly, or thoroughly if it goes on from another solution."""
    (count, joints, shared), own = problem.shared.shape, problem.own.shape[2]
    parts = problem.described[..., None], problem.shared, problem.own, problem.target[..., None]
    columns = np.concatenate(parts, axis=2).transpose(1, 0, 2)
    gram = columns.transpose(0, 2, 1) @ columns / count
    links = slice(1 + shared)
    # The unknowns are the shared terms, and then for each joint its log gain and its own terms.
    places = shared + np.arange(joints * (1 + own)).reshape(joints, -1)
    gains, blocks = places[:, 0], (places[:, :, None], places[:, None, :])
    values, least = np.zeros(shared + places.size), np.full(shared + places.size, -np.inf)
    values[gains], least[:shared] = problem.log_gain, problem.least_shared
    if start is not None:
        values[:shared], values[gains] = start.values[:shared], np.log(start.gain)
    iterations = _ITERATIONS if start is None else _THOROUGH
    mean, width = np.zeros_like(values), np.ones_like(values)
    normal = np.append(
        np.arange(problem.normal_shared), places[:, [0, *(1 + k for k in problem.normal_own)]]
    )
    held = np.zeros(len(values), dtype=bool)
    damping = np.zeros(joints)
    floor = (_RESOLUTION * problem.spread) ** 2
    for iteration in range(iterations + 1):
        gain = np.exp(values[gains])
        torque = gain[:, None] * np.append(1.0, values[:shared])
        weights = np.column_stack([torque, values[places[:, 1:]], -np.ones(joints)])
        products = (gram @ weights[..., None])[..., 0]
        variance = np.maximum((products * weights).sum(axis=1), 0.0) + floor
        width[:shared] = problem.widths(values[:shared])
        mean[gains], width[gains] = problem.gain_prior(values[gains])
        squares = ((values - mean) / width) ** 2
        if iteration == iterations:
            break
        trust = problem.independent / variance
        by_gain = (torque[:, None] @ gram[:, links])[:, 0]
        rows = np.concatenate([by_gain[:, None], gram[:, 1 + shared : -1]], axis=1)
        rows *= trust[:, None, None]
        hessian, slope = np.zeros((len(values), len(values))), np.empty(len(values))
        terms = slice(1, 1 + shared)
        hessian[:shared, :shared] = np.tensordot(trust * gain**2, gram[:, terms, terms], 1)
        hessian[shared:, :shared] = (gain[:, None, None] * rows[..., terms]).reshape(
            places.size, -1
        )
        hessian[:shared, shared:] = hessian[shared:, :shared].T
        along = rows[..., links] @ torque[..., None]
        hessian[blocks] = np.concatenate([along, rows[..., 1 + shared : -1]], axis=2)
        slope[:shared] = (trust * gain) @ products[:, terms]
        slope[places] = (rows @ weights[..., None])[..., 0]
        precision = (_TAILS + 1) / (_TAILS + squares) / width**2
        precision[normal] = 1 / width[normal] ** 2
        hessian[np.diag_indices_from(hessian)] += precision
        slope += precision * (values - mean)
        least[places[:, 1:]] = problem.least_own * gain[:, None]
        damped = hessian.copy()  # a step in a gain's logarithm holds only while it is small
        damped[gains, gains] += damping
        step, held = _bounded_step(damped, slope, least - values, held)
        for _ in range(2):
            if (large := np.abs(step[gains]) > 1.0).any():
                more = large * np.abs(step[gains]) / np.diag(np.linalg.inv(damped))[gains]
                damped[gains, gains] += more
                damping += more
                step, held = _bounded_step(damped, slope, least - values, held)
        step[gains] = np.clip(step[gains], -1.0, 1.0)
        damping /= 4
        values = np.maximum(values + step, least)
    costs = (_TAILS + 1) / 2 * np.log1p(squares / _TAILS)
    costs[normal] = squares[normal] / 2
    deviation = np.sqrt(np.abs(np.linalg.inv(hessian[blocks])[:, 0, 0]))
    return Solution(np.sqrt(variance), float(costs.sum()), gain, deviation, values)


def _bounded_step(
    hessian: Array, slope: Array, least: Array, held: np.ndarray
) -> tuple[Array, np.ndarray]:
    """Newton's step within lower bounds, by a few rounds of an active set from the last one."""
    for _ in range(3):
        step, free = np.where(held, least, 0.0), ~held
        step[free] = -np.linalg.solve(hessian[free][:, free], (slope + hessian @ step)[free])
        wanted = np.where(held, slope + hessian @ step > 0, step < least)
        if (wanted == held).all():
            break
        held = wanted
    return np.maximum(step, least), held

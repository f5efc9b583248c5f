"""The two filters that both sides of every regression go through.

An acceleration is a difference of noisy velocities. *Smoothing* sums such differences with a
leak, which cancels most of that noise, and with it the bias that feedback would cause.

*Whitening* then removes the part of each joint's error that its last two errors predict. An
effect that the model lacks is slow and predictable, so it can no longer bend the parameters:
without this, a spring is taken for a negative inertia.
"""

import math

import numpy as np

from nextstate.core.arrays import Array

SMOOTHING_TIME = 0.08  # s
_RIDGE = 0.03  # keeps the whitening from cancelling slow signals altogether


def smoothing_share(period: float) -> float:
    """The weight of the newest sample."""
    return -math.expm1(-period / SMOOTHING_TIME)


def row_stride(period: float) -> int:
    """Ticks between rows of the regression. Smoothed samples that are closer add nothing."""
    return max(round(SMOOTHING_TIME / 2 / period), 1)


def whitening_taps(products: Array) -> Array:
    """Weights (J, 3) of a row and the two before it, from their errors' mean products (J, 3, 3)."""
    past = products[:, 1:, 1:]
    ridge = (_RIDGE * past[:, :1, :1] + 1e-18) * np.eye(2)
    predictor = np.linalg.solve(past + ridge, products[:, 1:, :1])[..., 0]
    return np.hstack([np.ones((len(products), 1)), -predictor])

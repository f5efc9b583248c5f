"""How well an episode tracked its reference."""

import math

import numpy as np

from nextstate.core.arrays import Array
from nextstate.logs.log import Log


def tracking_errors(log: Log, settle: float) -> Array:
    """Measured minus wanted positions, shape (N, J), from ``settle`` seconds after arming."""
    if log.reference is None or log.in_control is None or not log.in_control.any():
        return np.empty((0, len(log.joints)))
    errors = log.position - log.reference
    settled = log.time >= log.time[log.in_control][0] + settle - 1e-6
    return np.asarray(errors[log.in_control & settled & np.isfinite(errors).all(1)])


def rms(errors: Array) -> float:
    """Over all samples and joints; infinite if there are none."""
    return float(np.sqrt((errors**2).mean())) if errors.size else math.inf

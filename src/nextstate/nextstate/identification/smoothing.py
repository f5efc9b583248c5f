"""The low-pass filter that both sides of every regression go through.

An acceleration is a difference of noisy velocities. Summing such differences with a leak cancels
most of that noise, and with it the bias that feedback would otherwise put into the estimate.
"""

import math

SMOOTHING_TIME = 0.08  # s


def smoothing_share(period: float) -> float:
    """The weight of the newest sample."""
    return -math.expm1(-period / SMOOTHING_TIME)

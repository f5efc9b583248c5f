"""How the demo and the benchmark misplace the hole, and how long they wait."""

import math

import numpy as np

from nextstate.core.arrays import Array

HOLE_ERROR = 0.002  # m
TIME_LIMIT = 15.0  # s from home, of which the approach takes 2.5


def hole_shift(seed: int, error: float = HOLE_ERROR) -> Array:
    """Sideways in a drawn direction, shape (3,)."""
    angle = np.random.default_rng([seed, 0x401E]).uniform(0.0, 2 * math.pi)
    return np.array([error * math.cos(angle), error * math.sin(angle), 0.0])

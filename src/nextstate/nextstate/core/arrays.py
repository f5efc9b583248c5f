"""Array aliases and helpers. Docstrings give shapes with J for joints and N for samples.

On a robot's few joints a NumPy call costs far more than its arithmetic, and a reduction such as
``max`` most of all. So the control path makes few calls, and reduces lists instead.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]


def is_finite(values: Array) -> bool:
    """For a short row."""
    return all(map(math.isfinite, values.tolist()))


def clip(values: Array, lowest: Array | float, highest: Array | float) -> Array:
    """As ``np.clip``, in half the time."""
    clipped: Array = np.minimum(np.maximum(values, lowest), highest)
    return clipped


def rms(values: Array | Sequence[float]) -> float:
    """The root of the mean square of all values."""
    return float(np.sqrt(np.mean(np.square(values))))


def column_rms(values: Array) -> Array:
    """The same over the first axis, as from shape (N, J) to (J,)."""
    return np.asarray(np.sqrt(np.mean(values**2, axis=0)))


def matrix_of(linear: Callable[..., Sequence[Array]], inputs: int) -> Array:
    """The matrix that does a linear function's work in one product, with its inputs as rows.

    The function must treat all joints alike.
    """
    return np.array(linear(*np.eye(inputs)))

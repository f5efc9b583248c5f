"""A floating base's or an IMU's rows at other times than they were logged at."""

import numpy as np

from nextstate.core.arrays import Array

BASE_ORIENTATION, IMU_ORIENTATION = slice(3, 7), slice(0, 4)  # columns


def rows_at(
    time: Array, rows: Array, at: Array, orientation: slice, longest: float = np.inf
) -> Array:
    """Interpolated rows, which are NaN outside the times and in gaps of over ``longest`` s."""
    result = np.full((len(at), rows.shape[1]), np.nan)
    kept = np.flatnonzero(np.isfinite(rows).all(axis=1))
    if not len(kept):
        return result
    kept = kept[np.argsort(time[kept], kind="stable")]
    time, rows = time[kept], rows[kept]
    after = np.minimum(np.searchsorted(time, at), len(time) - 1)
    exact = time[after] == at
    result[exact] = rows[after[exact]]
    span = time[after] - time[after - 1]
    between = (after > 0) & (at < time[after]) & (span <= longest)
    first, second = rows[after[between] - 1], rows[after[between]]
    opposed = (first[:, orientation] * second[:, orientation]).sum(axis=1) < 0
    second[opposed, orientation] *= -1  # the same orientation, the short way round
    mixed = second + ((time[after] - at)[between] / span[between])[:, None] * (first - second)
    mixed[:, orientation] /= np.linalg.norm(mixed[:, orientation], axis=1, keepdims=True)
    result[between] = mixed
    return result

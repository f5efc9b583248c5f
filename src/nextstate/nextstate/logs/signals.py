"""Resampling without phase lag. ``time`` has shape (N,) and rises; values have shape (N, J)."""

import numpy as np

from nextstate.arrays import Array, Mask

TURN = 2 * np.pi


def typical_step(time: Array) -> float:
    """The median time between samples, or 0 if time never advances."""
    steps = np.diff(time)
    forward = steps[np.isfinite(steps) & (steps > 0)]
    return float(np.median(forward)) if len(forward) else 0.0


def within_one_turn(angles: Array) -> Mask:
    """Which joints never span more than one turn, as wrapped angles cannot."""
    span = np.fmax.reduce(angles, axis=0) - np.fmin.reduce(angles, axis=0)
    return np.asarray(span < TURN * 1.001)


def count_wraps(angles: Array) -> list[int]:
    """For each joint, how often it jumps by most of a turn while spanning no more than one."""
    return [
        int(np.sum(np.abs(np.diff(column)) > np.pi)) if bounded else 0
        for column, bounded in zip(angles.T, within_one_turn(angles), strict=True)
    ]


def unwrap(angles: Array) -> Array:
    """Continuous angles; the very same array if none wraps."""
    wrapped = np.array(count_wraps(angles)) > 0
    return np.where(wrapped, np.unwrap(angles, axis=0), angles) if wrapped.any() else angles


def interpolate(time: Array, values: Array, at: Array) -> Array:
    """Values at other times: by a spline where that adds samples, since lines would add kinks."""
    if len(at) > 1.2 * len(time):
        from scipy.interpolate import CubicSpline

        return np.asarray(CubicSpline(time, values)(at))
    return _linear(time, values, at)


def averages(time: Array, values: Array, edges: Array, held: bool) -> Array:
    """The mean between neighbouring edges of a signal that is held, or else linear, in between."""
    steps = np.diff(time)[:, None]
    means = values[:-1] if held else (values[:-1] + values[1:]) / 2
    area = np.concatenate([np.zeros((1, values.shape[1])), np.cumsum(means * steps, axis=0)])
    before = np.clip(np.searchsorted(time, edges, side="right") - 1, 0, len(time) - 2)
    since = (edges - time[before])[:, None]
    slope = 0.0 if held else (values[before + 1] - values[before]) / steps[before]
    at_edges = area[before] + since * (values[before] + slope * since / 2)
    return np.asarray(np.diff(at_edges, axis=0) / np.diff(edges)[:, None])


def derivative(time: Array, values: Array, period: float, count: int) -> Array:
    """The slope at ``count`` ticks from time 0, each fitted over the tick before and after it."""
    from scipy.signal import savgol_filter

    per_tick = max(1, round(period / typical_step(time)))
    step = period / per_tick
    fine = interpolate(time, values, step * np.arange((count - 1) * per_tick + 1))
    slope = savgol_filter(fine, 2 * per_tick + 1, 2, deriv=1, delta=step, axis=0)
    return np.asarray(slope[::per_tick])


def _linear(time: Array, values: Array, at: Array) -> Array:
    return np.column_stack([np.interp(at, time, column) for column in values.T])

"""Resampling without phase lag. ``time`` has shape (N,) and rises; values have shape (N, J)."""

import numpy as np

from nextstate.core.arrays import Array, Mask
from nextstate.logs.blocks import Indices

TURN = 2 * np.pi
_SMALLEST_JUMP = 0.1  # rad or m between two samples
_SAME_TURN = 0.3  # of a turn, the farthest that a servo is taken to trail its target
_JUMP_RATIO = 20  # of its speed to the speed around it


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
        int(np.sum(np.abs(np.diff(column)) > 0.75 * TURN)) if bounded else 0
        for column, bounded in zip(angles.T, within_one_turn(angles), strict=True)
    ]


def find_jumps(position: Array, steps: Array) -> Indices:
    """The steps at which one joint leaps, as where recordings were joined. Wrapping is no leap."""
    moves = np.abs(np.diff(position))
    large = np.flatnonzero(moves > _SMALLEST_JUMP)
    if len(large) and within_one_turn(position):
        moves = np.where(moves > 0.75 * TURN, np.abs(TURN - moves), moves)
        large = large[moves[large] > _SMALLEST_JUMP]
    around = np.clip(large[:, None] + np.arange(-3, 4), 0, max(len(moves) - 1, 0))
    speeds = np.nan_to_num(moves[around] / np.maximum(steps[around], 1e-9))
    return large[speeds[:, 3] > _JUMP_RATIO * np.median(speeds, axis=1)] if len(large) else large


def find_stray_zeros(position: Array) -> Mask:
    """Samples of all zeros that keep interrupting a robot which is elsewhere."""
    zero = ~np.asarray(position.any(axis=1))
    before = np.flatnonzero(zero[1:] & ~zero[:-1])
    leaps = np.abs(position[before]).max(axis=1, initial=0.0) > _SMALLEST_JUMP
    often = leaps.sum() >= max(3, len(position) / 1000)  # a simulator's resets are rarer
    return np.asarray(zero & often)


def unwrap(angles: Array) -> Array:
    """Continuous angles; the very same array if none wraps."""
    wrapped = np.array(count_wraps(angles)) > 0
    return np.where(wrapped, np.unwrap(angles, axis=0), angles) if wrapped.any() else angles


def same_turn(target: Array, position: Array, revolute: Mask) -> Array:
    """A servo's targets without whole turns that its joint never makes; the same array if none.

    A true step of a turn or more shows in the joint's passing through every distance from it.
    """
    result = target
    for joint in np.flatnonzero(revolute):
        apart = (position[:, joint] - target[:, joint]) / TURN
        turns = np.round(apart)
        if not turns.any():
            continue
        near = np.abs(apart - turns) < _SAME_TURN
        if not near.all():
            usual = np.round(np.median(apart))
            turns = np.full_like(turns, usual * (np.mean(near & (turns == usual)) > 0.75))
        if turns.any():
            result = target.copy() if result is target else result
            result[:, joint] += TURN * turns
    return result


def interpolate(time: Array, values: Array, at: Array) -> Array:
    """Values at other times: by a spline where that adds samples, since lines would add kinks."""
    if len(at) > 1.2 * len(time):
        from scipy.interpolate import CubicSpline

        return np.asarray(CubicSpline(time, values)(at))
    return _linear(time, values, at)


def averages(time: Array, values: Array, edges: Array, held: bool) -> Array:
    """The mean between neighbouring edges of a signal that is held, or else linear, in between."""
    steps = np.diff(time)
    before = np.clip(np.searchsorted(time, edges, side="right") - 1, 0, len(time) - 2)
    since = edges - time[before]

    def integral(column: Array) -> Array:
        rise = np.zeros(len(steps)) if held else np.diff(column)
        area = np.concatenate([[0.0], np.cumsum((column[:-1] + rise / 2) * steps)])
        rest = since * (column[before] + rise[before] * since / steps[before] / 2)
        return np.asarray(area[before] + rest)

    return np.column_stack([np.diff(integral(column)) / np.diff(edges) for column in values.T])


def derivative(time: Array, values: Array, period: float, count: int) -> Array:
    """The slope at ``count`` ticks from time 0, each fitted over the tick before and after it."""
    from scipy.signal import savgol_filter

    per_tick = max(1, round(period / typical_step(time)))
    step = period / per_tick
    fine = interpolate(time, values, step * np.arange((count - 1) * per_tick + 1, dtype=float))
    slope = savgol_filter(fine, 2 * per_tick + 1, 2, deriv=1, delta=step, axis=0)
    return np.asarray(slope[::per_tick])


def _linear(time: Array, values: Array, at: Array) -> Array:
    return np.column_stack([np.interp(at, time, column) for column in values.T])


def agreeing_scale(first: Array, second: Array) -> float | None:
    """The factor from one series to another, if they rise and fall together or oppositely."""
    known = np.isfinite(first) & np.isfinite(second)
    first, second = first[known], second[known]
    product = float(first @ second)
    if not abs(product) > 0.7 * np.sqrt((first @ first) * (second @ second)) > 0:
        return None
    return product / float(first @ first)

"""Which samples of a log a model can learn from, found without copying the log."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nextstate.core.arrays import Array, Mask
from nextstate.core.errors import InputError
from nextstate.core.ticks import LASTING_CONTACT, UNNOTICED_CONTACT
from nextstate.logs import signals
from nextstate.logs.blocks import Indices
from nextstate.logs.log import Log
from nextstate.logs.names import listed

MIN_TICKS = 3  # of a stretch
MAX_UPSAMPLING = 10  # ticks made from one sample
EARLY_CONTACT = 0.5  # s by which a surface may be met sooner than it was expected
_BRIDGED_SAMPLES = 4.5  # when resampling, a longer pause breaks a stretch...
_BRIDGED_TICKS = 1.5  # ...unless it is still shorter than this


@dataclass(frozen=True)
class Stretches:
    """Unbroken runs of finite samples, and the signals that they hold."""

    rows: list[Indices]
    at_rate: bool  # whether each sample is a tick
    velocity: Array | None
    command: Array
    measured: bool  # whether the measured effort stands in for the command


def find_stretches(log: Log, period: float, kind: str, floats: bool = False) -> Stretches:
    """The stretches for a robot with this period and kind of command; there is at least one."""
    command, measured = _commands(log, kind)
    velocity = _for_every_joint(log.velocity)
    commanded = _finite(command)
    usable = np.isfinite(log.time) & _finite(log.position) & commanded
    if velocity is not None:
        usable &= _finite(velocity)
    if floats:
        usable &= _finite(_base_or_imu(log))
    usable &= ~(touching := _in_contact(log))
    step = signals.typical_step(log.time)
    if step > MAX_UPSAMPLING * period * 1.01:
        raise InputError(
            f"{log.source}: sampled at {1 / step:.3g} Hz, too slow for a robot at "
            f"{1 / period:g} Hz. Check the time's unit, or lower the robot file's rate."
        )
    at_rate = _is_at_rate(log, period)
    if at_rate:
        runs = _runs(log, np.arange(len(usable)), usable, 1.5 * period)
        rows = [run for run in runs if len(run) >= MIN_TICKS]
    else:
        # A reading that is missing for a moment is bridged. A missing command may be none at all.
        kept = usable | touching | ~(commanded | measured)
        kept[:-1] &= np.diff(log.time) != 0  # of repeated stamps, the last
        longest = max(_BRIDGED_SAMPLES * step, _BRIDGED_TICKS * period)
        runs = _runs(log, np.flatnonzero(kept), usable, longest)
        rows = [run for run in runs if count_ticks(log.time[run], period) >= MIN_TICKS]
    if not rows:
        raise InputError(f"{log.source}: nothing to learn from: {_why_empty(log, period)}")
    return Stretches(rows, at_rate, velocity, command, measured)


def count_ticks(time: Array, period: float) -> int:
    """How many whole ticks lie between the first and the last sample."""
    return int((time[-1] - time[0]) / period + 1e-3)


def _in_contact(log: Log) -> Mask:
    """Contacts, whose force would be learned as a load, and the time before each.

    One that only the inverse model reports counts once it has lasted.
    """
    dropped = np.zeros(len(log.time), bool)
    kinds = (log.touching, LASTING_CONTACT, UNNOTICED_CONTACT), (log.at_surface, -1, EARLY_CONTACT)
    for flags, shortest, before in kinds:
        if flags is None:
            continue
        for start, end in np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(
            -1, 2
        ):
            if log.time[end - 1] - log.time[start] > shortest:
                early = round(before / (signals.typical_step(log.time) or math.inf))
                dropped[max(start - early, 0) : end] = True
    return dropped


def _commands(log: Log, kind: str) -> tuple[Array, bool]:
    command = _for_every_joint(log.command)
    # In our own bags, no command means that none was sent, and the robot was not ours to move.
    stand_in = command is None and kind == "effort" and log.in_control is None
    if stand_in:
        command = _for_every_joint(log.effort)
    if command is None:
        needed = "commands or efforts" if stand_in else f"{kind} commands"
        raise InputError(
            f"{log.source}: nothing to learn from: it lacks {needed} for some or all joints"
            + "".join(f"; {note}" for note in log.notes)
        )
    return command, stand_in


def _base_or_imu(log: Log) -> Array:
    """Training estimates the one from the other."""
    rows = log.imu if log.base is None else log.base
    if rows is None or not _finite(rows).any():
        raise InputError(
            f"{log.source}: nothing to learn from: it lacks the floating base. Accepted: a bag "
            "with an IMU, one with odometry and base.state: odom in the robot file, "
            "or a table with base columns" + "".join(f"; {note}" for note in log.notes)
        )
    return rows


def _for_every_joint(values: Array | None) -> Array | None:
    return values if values is not None and np.isfinite(values).any(axis=0).all() else None


def _finite(values: Array) -> Mask:
    return np.asarray(np.isfinite(values).all(axis=1))


def _is_at_rate(log: Log, period: float) -> bool:
    steps = np.diff(log.time) / period
    regular = np.abs(steps - 1) < 0.5
    if not regular.any():
        return False
    drift = abs(steps[regular].mean() - 1)
    if log.in_control is not None:  # each sample is a tick, however its stamp jitters
        return bool(drift < 0.1 and regular.mean() > 0.5)
    return bool(drift < 0.01 and np.mean(np.abs(steps - 1) < 0.25) > 0.9)


def _runs(log: Log, rows: Indices, usable: Mask, longest_step: float) -> Iterator[Indices]:
    """Splits rows wherever one is unusable or does not follow from the one before."""
    steps = np.diff(log.time[rows])
    joined = (steps > 0) & (steps < longest_step) & usable[rows[:-1]] & usable[rows[1:]]
    if log.tick is not None:
        joined &= np.diff(log.tick[rows]) == np.diff(rows)
    if log.in_control is None:
        for column in log.position.T:
            joined[signals.find_jumps(column[rows], steps)] = False
    linked = np.concatenate([[False], joined, [False]])
    edges = np.flatnonzero(linked[1:] != linked[:-1])
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        yield rows[start : end + 1]


def _why_empty(log: Log, period: float) -> str:
    dead = ~np.isfinite(log.position).any(axis=0)
    if dead.any():
        return f"the joints {listed(np.array(log.joints)[dead].tolist())} have no positions"
    if _in_contact(log).any():
        return "the tool presses on something, and only free motion shows the robot"
    if len(log.time) > 1 and not signals.typical_step(log.time):
        return "its time never advances"
    return (
        f"its {len(log.time)} samples hold no {MIN_TICKS} ticks in a row at {1 / period:g} Hz "
        "with finite states and commands"
    )

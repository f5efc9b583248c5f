"""Cuts a log into the unbroken, finite stretches at the robot's rate that models learn from."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nextstate.arrays import Array, Mask
from nextstate.errors import InputError
from nextstate.logs import signals
from nextstate.logs.log import Log, Segment
from nextstate.logs.names import listed, match_joints
from nextstate.robot.robot import Robot

MIN_TICKS = 3  # of a segment
MAX_UPSAMPLING = 10  # ticks made from one sample
_BRIDGED_SAMPLES = 4.5  # when resampling, a longer pause breaks the segment...
_BRIDGED_TICKS = 1.5  # ...unless it is still shorter than this


@dataclass(frozen=True)
class _Samples:
    """The signals that segments are made of, in the robot's joint order."""

    time: Array
    position: Array
    velocity: Array | None
    command: Array
    reference: Array | None

    def __getitem__(self, rows: slice | Mask) -> "_Samples":
        return _Samples(
            self.time[rows],
            self.position[rows],
            None if self.velocity is None else self.velocity[rows],
            self.command[rows],
            None if self.reference is None else self.reference[rows],
        )


def to_segments(log: Log, robot: Robot) -> list[Segment]:
    """A log at the robot's rate passes through unchanged; any other is resampled."""
    samples, measured = _choose_signals(log, robot)
    usable = np.isfinite(samples.time) & _finite(samples.position) & _finite(samples.command)
    if samples.velocity is not None:
        usable &= _finite(samples.velocity)
    step = signals.typical_step(log.time)
    if step > MAX_UPSAMPLING * robot.period * 1.01:
        raise InputError(
            f"{log.source}: sampled at {1 / step:.3g} Hz, too slow for a robot at "
            f"{robot.spec.rate:g} Hz. Check the time's unit, or lower the robot file's rate."
        )
    if not step:
        segments = []
    elif _is_at_rate(log, robot.period):
        segments = list(_passed_through(log, samples, usable, robot))
    else:
        segments = list(_resampled(log, samples, usable, robot, measured))
    if not segments:
        raise InputError(f"{log.source}: nothing to learn from: {_why_empty(samples, robot)}")
    return segments


def _choose_signals(log: Log, robot: Robot) -> tuple[_Samples, bool]:
    """The signals to use, and whether measured effort stands in for the command."""
    names = match_joints(robot.joints, log.joints, f"{log.source}:")
    columns = [log.joints.index(name) for name in names]

    def pick(values: Array | None) -> Array | None:
        if values is None:
            return None
        values = values if log.joints == robot.joints else values[:, columns]
        return values if np.isfinite(values).any(axis=0).all() else None

    command = pick(log.command)
    # In our own bags, no command means that none was sent, and the robot was not ours to move.
    stand_in = command is None and robot.spec.command.kind == "effort" and log.in_control is None
    if stand_in:
        command = pick(log.effort)
    if command is None:
        needed = "commands or efforts" if stand_in else f"{robot.spec.command.kind} commands"
        raise InputError(
            f"{log.source}: nothing to learn from: it lacks {needed} for some or all joints"
            + "".join(f"; {note}" for note in log.notes)
        )
    position = log.position if log.joints == robot.joints else log.position[:, columns]
    return _Samples(log.time, position, pick(log.velocity), command, pick(log.reference)), stand_in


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


def _stretches(usable: Mask, joined: Mask) -> Iterator[slice]:
    """Runs of usable samples. ``joined[k]`` says whether sample k + 1 follows from sample k."""
    linked = np.concatenate([[False], joined & usable[:-1] & usable[1:], [False]])
    edges = np.flatnonzero(linked[1:] != linked[:-1])
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        yield slice(start, end + 1)


def _passed_through(log: Log, samples: _Samples, usable: Mask, robot: Robot) -> Iterator[Segment]:
    steps = np.diff(log.time) / robot.period
    joined = (steps > 0) & (steps < 1.5)
    if log.tick is not None:
        joined &= np.diff(log.tick) == 1
    for rows in _stretches(usable, joined):
        if rows.stop - rows.start >= MIN_TICKS:
            part = _unwrapped(samples[rows], robot)
            velocity = part.velocity
            if velocity is None:
                velocity = np.gradient(part.position, robot.period, axis=0, edge_order=2)
            yield Segment(
                log.source, part.time, part.position, velocity, part.command, _whole(part.reference)
            )


def _resampled(
    log: Log, samples: _Samples, usable: Mask, robot: Robot, measured: bool
) -> Iterator[Segment]:
    period = robot.period
    longest = max(_BRIDGED_SAMPLES * signals.typical_step(log.time), _BRIDGED_TICKS * period)
    # A reading that is missing for a moment is bridged. A missing command is not: it may be none.
    kept = usable | ~(_finite(samples.command) | measured)
    kept[:-1] &= np.diff(samples.time) != 0  # of repeated stamps, the last
    samples, usable = samples[kept], usable[kept]
    steps = np.diff(samples.time)
    joined = (steps > 0) & (steps < longest)
    if log.tick is not None:
        joined &= np.diff(log.tick[kept]) > 0
    for rows in _stretches(usable, joined) if len(usable) else ():
        part = _unwrapped(samples[rows], robot)
        time = part.time - part.time[0]
        edges = period * np.arange(int(time[-1] / period + 1e-4) + 1)
        if len(edges) <= MIN_TICKS:
            continue
        ticks = edges[:-1]  # the last edge only closes the last command's average
        if part.velocity is None:
            velocity = signals.derivative(time, part.position, period, len(edges))[:-1]
        else:
            velocity = signals.interpolate(time, part.velocity, ticks)
        reference = _whole(part.reference)
        yield Segment(
            log.source,
            part.time[0] + ticks,
            signals.interpolate(time, part.position, ticks),
            velocity,
            signals.averages(time, part.command, edges, held=not measured),
            None if reference is None else signals.interpolate(time, reference, ticks),
        )


def _unwrapped(part: _Samples, robot: Robot) -> _Samples:
    position = signals.unwrap(part.position)
    if position is part.position:
        return part

    def follow(target: Array) -> Array:
        """A wrapped target goes to the turn that its joint is on."""
        wrapped = (position != part.position).any(axis=0) & signals.within_one_turn(target)
        turns = np.round((position - target) / signals.TURN)
        return np.asarray(target + signals.TURN * turns * wrapped)

    command = follow(part.command) if robot.spec.command.kind == "position" else part.command
    reference = None if part.reference is None else follow(part.reference)
    return _Samples(part.time, position, part.velocity, command, reference)


def _whole(values: Array | None) -> Array | None:
    return values if values is not None and np.isfinite(values).all() else None


def _why_empty(samples: _Samples, robot: Robot) -> str:
    dead = ~np.isfinite(samples.position).any(axis=0)
    if dead.any():
        return f"the joints {listed(np.array(robot.joints)[dead].tolist())} have no positions"
    if len(samples.time) > 1 and not signals.typical_step(samples.time):
        return "its time never advances"
    return (
        f"its {len(samples.time)} samples hold no {MIN_TICKS} ticks in a row at "
        f"{robot.spec.rate:g} Hz with finite states and commands. Check the time's unit, and "
        "see what nextstate inspect says."
    )

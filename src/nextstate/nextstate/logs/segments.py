"""Cuts a log into the unbroken, finite stretches at the robot's rate that models learn from."""

from dataclasses import dataclass, replace

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.logs import signals
from nextstate.logs.base_rows import BASE_ORIENTATION, rows_at
from nextstate.logs.blocks import Indices
from nextstate.logs.conversion import in_robot_order
from nextstate.logs.log import Log, Segment
from nextstate.logs.mapping import SIGNALS
from nextstate.logs.stretches import Stretches, count_ticks, find_stretches
from nextstate.robot.robot import Robot


def to_segments(log: Log, robot: Robot) -> list[Segment]:
    """A log at the robot's rate passes through unchanged; any other is resampled."""
    log = in_robot_order(log, robot, log.source)
    found = find_stretches(log, robot.period, robot.spec.command.kind, robot.has_free_base)
    if not robot.has_free_base:
        log = replace(log, base=None)
    elif log.base is None:
        raise InputError(f"{log.source}: has an IMU but no base, which only training estimates")
    parts = (_unwrapped(_cut(log, found, rows), robot) for rows in found.rows)
    if robot.spec.command.kind == "position":
        parts = (_on_the_joints_turn(part, robot) for part in parts)
    held = frozenset(name for name in SIGNALS if getattr(log, name) is not None)
    origin = replace(log.origin, signals=held, measured=found.measured)
    if found.at_rate:
        return [replace(_passed_through(part, robot.period), origin=origin) for part in parts]
    return [replace(_resampled(p, robot.period, found.measured), origin=origin) for p in parts]


@dataclass(frozen=True)
class _Part:
    """One stretch, still as it was sampled."""

    source: str
    time: Array
    position: Array
    velocity: Array | None
    command: Array
    reference: Array | None
    base: Array | None


def _cut(log: Log, found: Stretches, indices: Indices) -> _Part:
    whole = indices[-1] - indices[0] == len(indices) - 1
    rows = slice(indices[0], indices[-1] + 1) if whole else indices  # a slice copies nothing
    reference = None if log.reference is None else log.reference[rows]
    return _Part(
        log.source,
        log.time[rows],
        log.position[rows],
        None if found.velocity is None else found.velocity[rows],
        found.command[rows],
        reference if reference is not None and np.isfinite(reference).all() else None,
        None if log.base is None else log.base[rows],
    )


def _unwrapped(part: _Part, robot: Robot) -> _Part:
    position = signals.unwrap(part.position)
    if position is part.position:
        return part

    def follow(target: Array) -> Array:
        """A wrapped target goes to the turn that its joint is on."""
        wrapped = (position != part.position).any(axis=0) & signals.within_one_turn(target)
        turns = np.round((position - target) / signals.TURN)
        return np.asarray(target + signals.TURN * turns * wrapped)

    return replace(
        part,
        position=position,
        command=follow(part.command) if robot.spec.command.kind == "position" else part.command,
        reference=None if part.reference is None else follow(part.reference),
    )


def _on_the_joints_turn(part: _Part, robot: Robot) -> _Part:
    """A driver may wrap the states and not the commands, or the reverse."""
    command = signals.same_turn(part.command, part.position, robot.revolute)
    return replace(part, command=command)


def _passed_through(part: _Part, period: float) -> Segment:
    velocity = part.velocity
    if velocity is None:
        velocity = np.gradient(part.position, period, axis=0, edge_order=2)
    return Segment(
        part.source, part.time, part.position, velocity, part.command, part.reference, part.base
    )


def _resampled(part: _Part, period: float, measured: bool) -> Segment:
    time = part.time - part.time[0]
    edges = period * np.arange(count_ticks(time, period) + 1, dtype=float)
    ticks = edges[:-1]  # the last edge only closes the last command's average
    if part.velocity is None:
        velocity = signals.derivative(time, part.position, period, len(edges))[:-1]
    else:
        velocity = signals.interpolate(time, part.velocity, ticks)
    return Segment(
        part.source,
        part.time[0] + ticks,
        signals.interpolate(time, part.position, ticks),
        velocity,
        signals.averages(time, part.command, edges, held=not measured),
        None if part.reference is None else signals.interpolate(time, part.reference, ticks),
        None if part.base is None else rows_at(time, part.base, ticks, BASE_ORIENTATION),
    )

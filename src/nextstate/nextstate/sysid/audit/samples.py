"""A few hundred smoothed moments of a log, however long it is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nextstate.core.arrays import Array
from nextstate.logs.log import Segment
from nextstate.robot.robot import Robot
from nextstate.robot.spec.robot import CommandKind

_WINDOW = 0.2  # s; long enough to differentiate a 12-bit encoder twice
_MOST, _LEAST = 160, 12
_LARGEST = 1e15  # of any value; beyond it the fits overflow
_MARGIN = 2  # ticks on each side of a window, for the differences
_INDEPENDENT = 2.5  # samples a second, since what a model misses changes slowly
_AMPLE = 0.15, 0.03  # rad and m, the standard deviation of a motion that counts in full
_MOST_INDEPENDENT = 40.0  # more data does not make a model's errors smaller


@dataclass(frozen=True)
class Samples:
    """Means over N windows, each of shape (N, J), in the log's own units and columns."""

    kind: CommandKind
    adds_gravity: bool  # whether the robot file says that these commands lack gravity's torque
    position: Array
    velocity: Array  # from the positions, as is the acceleration
    acceleration: Array
    heading: Array  # the mean direction of motion, from -1 to 1
    command: Array  # as it was sent, and so without any gravity that reading added
    command_rate: Array
    logged_velocity: Array
    independent: float  # how many independent samples they are worth


def take_samples(robot: Robot, segments: Sequence[Segment]) -> Samples | None:
    """Spread evenly over the motion, or None if there is too little of it to judge."""
    period, origin = robot.period, segments[0].origin
    half = max(round(_WINDOW / period / 2), 2)
    measured = origin is not None and origin.measured
    kind = "effort" if measured else robot.spec.command.kind
    adds_gravity = bool(robot.spec.command.adds_gravity) and not (measured or robot.has_contacts)
    span = np.arange(-half - _MARGIN + 1, half + _MARGIN)
    centres, moving = _centres(segments, half)
    if len(centres) < _LEAST:
        return None
    position, velocity, command = (
        np.array([getattr(segments[index], name)[row + span] for index, row in centres])
        for name in ("position", "velocity", "command")
    )
    if max(np.abs(position).max(), np.abs(command).max()) > _LARGEST:
        return None
    if kind == "effort":
        # A motor does not deliver what lies beyond its limit.
        within = (np.abs(command) <= robot.max_effort).all(axis=(1, 2))
        if within.sum() >= max(_LEAST, len(within) / 2):
            position, velocity, command = position[within], velocity[within], command[within]
        if adds_gravity:
            for window, tick in zip(*np.nonzero(command.any(axis=2)), strict=True):
                command[window, tick] -= robot.dynamics.gravity(position[window, tick])
    weights = np.hanning(2 * half + 1)[1:-1] / half

    def at(values: Array, shift: int) -> Array:
        return values[:, _MARGIN + shift : len(span) - _MARGIN + shift]

    speed = (at(position, 2) - at(position, -2)) / (4 * period)
    slipping = 0.05 * np.sqrt(np.mean(speed**2, axis=(0, 1))) + 1e-9
    seconds = moving * half * period
    independent = min(_INDEPENDENT * seconds, len(position) / 2, _MOST_INDEPENDENT)
    # Small motions show noise, disturbances and the controller more than they show the links.
    travel = np.sort(position.std(axis=(0, 1)) / np.where(robot.revolute, *_AMPLE))
    independent *= min(travel[len(travel) // 2 :].mean(), 1.0)
    return Samples(
        kind=kind,
        adds_gravity=adds_gravity,
        position=weights @ at(position, 0),
        velocity=weights @ (at(position, 1) - at(position, -1)) / (2 * period),
        acceleration=weights
        @ (at(position, 1) - 2 * at(position, 0) + at(position, -1))
        / period**2,
        heading=weights @ np.tanh(speed / slipping),
        command=weights @ (at(command, 0) + at(command, -1)) / 2,
        command_rate=weights @ (at(command, 0) - at(command, -1)) / period,
        logged_velocity=weights @ at(velocity, 0),
        independent=max(independent, 1.0),
    )


def _centres(segments: Sequence[Segment], half: int) -> tuple[list[tuple[int, int]], int]:
    """The segment and row of each window, and how many windows of the log hold motion."""
    places, travels = [], []
    for index, segment in enumerate(segments):
        rows = np.arange(half + _MARGIN, len(segment.time) - half - _MARGIN, half)
        places.append(np.column_stack([np.full(len(rows), index), rows]))
        travel = segment.position[rows + half] - segment.position[rows - half]
        travels.append(np.abs(travel).max(axis=1))
    travel = np.concatenate(travels)
    if not len(travel):
        return [], 0
    brisk = np.sort(travel)[-min(_LEAST, len(travel))]
    moving = np.concatenate(places)[travel > max(0.05 * brisk, 1e-3)]
    count = min(len(moving), _MOST)
    chosen = moving[np.arange(count) * len(moving) // max(count, 1)]
    return [(int(index), int(row)) for index, row in chosen], len(moving)

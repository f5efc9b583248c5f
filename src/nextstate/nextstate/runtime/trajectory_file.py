"""A trajectory from a file: what ``excite`` writes, or the positions in a table or a bag."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import NDArray

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.logs.log import Log
from nextstate.logs.mapping import LogMapping, TimeMapping
from nextstate.logs.reading import read_all, read_log
from nextstate.logs.tables.time_unit import UnclearTimeError
from nextstate.policy.motion.path import Points
from nextstate.policy.motion.planning import LONGEST
from nextstate.policy.tracking.task import cycle_sines
from nextstate.robot.robot import Robot
from nextstate.sysid.excitation.cycle_file import is_cycle_file, load_cycle

_KNOTS = 0.02  # s between the points that are kept of a dense file
_RECORDED = 0.07  # s; samples that are nearer may be measurements, and are smoothed
_SMOOTHING = 0.15  # s, over which a cubic is fitted
_LEAST_SAMPLES = 8  # in that fit
_LATE = 0.3  # s of a gripper, beyond which a grasp may miss
_RUN_UP = 0.4  # s in which a trajectory that begins in motion gathers that speed


def load_trajectory(
    path: Path,
    robot: Robot,
    mapping: Path | None = None,
    say: Callable[[str], None] = lambda note: None,
) -> Points:
    """It starts at rest, and the first of the file's points is at time 0.

    ``say`` gets what the reader has assumed.
    """
    if not robot.spec.policy.has_reference:
        raise InputError(
            f"{robot.path}: policy.kind: got '{robot.spec.policy.kind}'. Accepted, to follow a "
            "trajectory: tracker"
        )
    points = (
        _cycle(path, robot) if is_cycle_file(path) else _arm_and_gripper(path, robot, mapping, say)
    )
    if points.velocity is None or not points.velocity[0].any():
        return points
    position = np.vstack([points.position[0] - _RUN_UP / 2 * points.velocity[0], points.position])
    position[0] = np.clip(position[0], robot.lower, robot.upper)
    velocity = np.vstack([0 * robot.home, points.velocity])
    return Points(np.append(-_RUN_UP, points.time), position, velocity, grip=points.grip)


def _cycle(path: Path, robot: Robot) -> Points:
    cycle = load_cycle(path, robot)
    time, sines = (
        np.linspace(0.0, cycle.period, round(cycle.period / _KNOTS) + 1),
        cycle_sines(cycle),
    )
    rows = np.array([(point.position, point.velocity) for point in map(sines.at, time)])
    return Points(time, rows[:, 0], rows[:, 1])


def _arm_and_gripper(
    path: Path, robot: Robot, mapping: Path | None, say: Callable[[str], None]
) -> Points:
    """The file need not have the gripper, nor a position for it in every row."""
    log, count = None, len(robot.joints)
    if robot.gripper_joints and mapping is None:
        with suppress(InputError):
            log = _read(path, robot.with_gripper_as_joints(), None)
    log = log or _read(path, robot, mapping)
    for note in log.notes:
        say(note)
    # Of nextstate's own bags, what was wanted and not what was measured.
    is_wanted = log.reference is not None and np.isfinite(log.reference).any()
    position = np.asarray(log.reference if is_wanted else log.position)
    rows = _rows(path, log.time, position[:, :count], robot)
    time = log.time[rows] - log.time[rows[0]]
    if time[-1] > LONGEST:
        raise InputError(f"{path}: lasts {time[-1]:.0f} s. Accepted: up to {LONGEST:g}")
    grip = _grip(path, time, position[rows, count:], robot, say)
    if _is_recorded(time):
        return replace(_smoothed(time, position[rows, :count], robot), grip=grip)
    velocity = None if log.velocity is None else log.velocity[rows, :count]
    velocity = velocity if velocity is not None and np.isfinite(velocity).all() else None
    return Points(time, position[rows, :count], velocity, grip=grip)


def _read(path: Path, robot: Robot, mapping: Path | None) -> Log:
    try:
        return read_log(path, robot, mapping)
    except UnclearTimeError:
        if mapping:
            raise
        # Waypoints may be seconds apart, and any other unit would make the motion faster.
        return cast(Log, read_all(path, robot, default=LogMapping(time=TimeMapping(unit="s"))).log)


def _is_recorded(time: Array) -> bool:
    return bool(np.ptp(time) > _SMOOTHING and np.median(np.diff(time)) < _RECORDED)


def _rows(path: Path, time: Array, position: Array, robot: Robot) -> NDArray[np.intp]:
    """A recording may miss a sample. A waypoint that is left out may be the way round something."""
    known = np.isfinite(position)
    partial = np.flatnonzero(known.any(axis=1) & ~known.all(axis=1))
    if len(partial) and not _is_recorded(time):
        row = partial[0]
        raise InputError(
            f"{path}: the waypoint at {time[row]:g} s has no position for "
            f"{robot.joints[int(known[row].argmin())]}. Accepted: one for every joint of the arm"
        )
    rows = np.flatnonzero(known.all(axis=1))
    if not len(rows):
        raise InputError(f"{path}: no sample has a position for every joint")
    return rows[np.unique(time[rows], return_index=True)[1]]


def _grip(
    path: Path, time: Array, position: Array, robot: Robot, say: Callable[[str], None]
) -> Points | None:
    """An empty cell keeps the position before it."""
    if robot.spec.gripper is None:
        return None
    known = np.isfinite(position)
    if not (position.size and known.any(axis=0).all()):
        say(f"it has no position of {', '.join(robot.gripper_joints)}, so the gripper stays put")
        return None
    latest = np.maximum.accumulate(np.where(known, np.arange(len(time))[:, None], 0), axis=0)
    position = np.take_along_axis(position, np.maximum(latest, known.argmax(axis=0)), axis=0)
    for joint, column in zip(robot.spec.gripper.joints, position.T, strict=True):
        span = joint.upper - joint.lower
        if column.min() < joint.lower - span or column.max() > joint.upper + span:
            raise InputError(
                f"{path}: {joint.name} goes from {column.min():g} to {column.max():g}, and its "
                f"range is {joint.lower:g} to {joint.upper:g}. Accepted: rad or m"
            )
        fastest = min(joint.max_velocity, joint.max_effort / joint.damping)
        if (late := _lateness(time, np.clip(column, joint.lower, joint.upper), fastest)) > _LATE:
            say(
                f"{joint.name} will be up to {late:.1f} s late: its max_velocity, and its "
                f"max_effort over its damping, allow {fastest:.2g} a second. The arm does not wait"
            )
    return Points(time, position)


def _lateness(time: Array, position: Array, fastest: float) -> float:
    """The most s by which something that moves no faster falls behind."""
    at, behind = position[0], 0.0
    for seconds, wanted in zip(np.diff(time).tolist(), position[1:].tolist(), strict=True):
        at += min(max(wanted - at, -fastest * seconds), fastest * seconds)
        behind = max(behind, abs(wanted - at))
    return behind / fastest


def _smoothed(time: Array, position: Array, robot: Robot) -> Points:
    """Logged velocities are not used, since many lag."""
    from scipy.signal import savgol_filter  # it takes a second to import

    usual = float(np.median(np.diff(time)))
    stride = max(round(_KNOTS / usual), 1)
    even = np.linspace(0.0, time[-1], stride * max(round(time[-1] / _KNOTS), 8) + 1)
    position = np.transpose([np.interp(even, time, column) for column in position.T])
    window = min(
        round(max(_SMOOTHING, _LEAST_SAMPLES * usual) / even[1]) | 1, len(even) - 1 + len(even) % 2
    )
    smooth = savgol_filter(position, window, 3, axis=0)[::stride]
    # Smoothing must not take a joint that rests on its limit beyond it.
    smooth = np.clip(
        smooth, np.minimum(robot.lower, position.min(0)), np.maximum(robot.upper, position.max(0))
    )
    return Points(even[::stride], smooth, np.gradient(smooth, even[::stride], axis=0))

"""A trajectory from a file: what ``excite`` writes, or the positions in a table or a bag."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import cast

import numpy as np
from scipy.signal import savgol_filter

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
    """The file need not have the gripper."""
    if robot.gripper_joints and mapping is None:
        with suppress(InputError):
            both, count = (
                _logged(path, robot.with_gripper_as_joints(), None, say),
                len(robot.joints),
            )
            velocity = None if both.velocity is None else both.velocity[:, :count]
            grip = Points(both.time, both.position[:, count:])
            return Points(both.time, both.position[:, :count], velocity, grip=grip)
    return _logged(path, robot, mapping, say)


def _logged(path: Path, robot: Robot, mapping: Path | None, say: Callable[[str], None]) -> Points:
    """Of nextstate's own bags, what was wanted and not what was measured."""
    try:
        log = read_log(path, robot, mapping)
    except UnclearTimeError:
        if mapping:
            raise
        # Waypoints may be seconds apart, and any other unit would make the motion faster.
        log = cast(Log, read_all(path, robot, default=LogMapping(time=TimeMapping(unit="s"))).log)
    for note in log.notes:
        say(note)
    is_wanted = log.reference is not None and np.isfinite(log.reference).any()
    position = np.asarray(log.reference if is_wanted else log.position)
    rows = np.flatnonzero(np.isfinite(position).all(axis=1))
    rows = rows[np.unique(log.time[rows], return_index=True)[1]]
    if not len(rows):
        raise InputError(f"{path}: no sample has a position for every joint")
    time, position = log.time[rows] - log.time[rows[0]], position[rows]
    if time[-1] > LONGEST:
        raise InputError(f"{path}: lasts {time[-1]:.0f} s. Accepted: up to {LONGEST:g}")
    if time[-1] > _SMOOTHING and np.median(np.diff(time)) < _RECORDED:
        return _smoothed(time, position, robot)
    has_velocity = log.velocity is not None and np.isfinite(log.velocity[rows]).all()
    return Points(time, position, np.asarray(log.velocity)[rows] if has_velocity else None)


def _smoothed(time: Array, position: Array, robot: Robot) -> Points:
    """Logged velocities are not used, since many lag."""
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

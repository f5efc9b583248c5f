"""Tells commands that a logger never filled in from the true zeros of a free swing."""

from dataclasses import replace

import numpy as np

from nextstate.core.arrays import Array
from nextstate.logs.log import Log
from nextstate.robot.robot import Robot

_OF_LIMIT, _OF_GRAVITY = 0.02, 0.1  # an effort above either share is no sensor's error
_SERVO_TRAVEL = 0.1  # rad or m; a servo that is told zero may give way by this much
_MOST_ROWS, _MOST_POSES = 20_000, 100
_NOTE = "every command is zero but the efforts are not, so measured effort stands in for them"


def without_unfilled_commands(log: Log, robot: Robot) -> Log:
    """Drop commands that are all zero although the motors clearly worked."""
    if log.command is None or log.effort is None or len(log.time) < 2:
        return log
    if not np.fmin.reduce(log.command, axis=None) == np.fmax.reduce(log.command, axis=None) == 0:
        return log
    rows = np.arange(0, len(log.time) - 1, len(log.time) // _MOST_ROWS + 1)
    rows = rows[np.isfinite(log.position[rows]).all(axis=1)]
    if log.powered is not None:
        rows = rows[log.powered[rows]]
    if not len(rows):
        return log
    position = log.position[rows]
    if robot.spec.command.kind != "effort" and np.ptp(position, axis=0).max() < _SERVO_TRAVEL:
        return log
    now, later = (np.nan_to_num(log.effort[at], posinf=0, neginf=0) for at in (rows, rows + 1))
    power = np.mean(now * later, axis=0)  # noise cancels between one sample and the next
    clear = (power > 0.5 * np.mean(now**2, axis=0)) & (power > _slight(position, robot) ** 2)
    return replace(log, command=None, notes=(*log.notes, _NOTE)) if clear.any() else log


def _slight(position: Array, robot: Robot) -> Array:
    """The effort that counts as none. Many descriptions have huge limits, so gravity counts too."""
    poses = position[:: len(position) // _MOST_POSES + 1]
    gravity = np.abs([robot.dynamics.gravity(pose) for pose in poses]).max()
    by_gravity = _OF_GRAVITY * gravity if gravity > 1e-6 else np.inf
    return np.asarray(np.minimum(_OF_LIMIT * robot.max_effort, by_gravity))

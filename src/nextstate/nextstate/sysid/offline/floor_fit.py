"""Telling a log of a hanging robot from one on the floor, and fitting the latter."""

import math
from collections.abc import Sequence

import numpy as np

from nextstate.core.arrays import Array, Mask, rms
from nextstate.core.errors import InputError
from nextstate.core.ticks import Base
from nextstate.logs import signals
from nextstate.logs.log import Log
from nextstate.robot.robot import Robot
from nextstate.robot.rotations import rotation_matrix
from nextstate.sysid.offline.floor_balance import FloorBalance
from nextstate.sysid.offline.floor_errors import SWINGING, FloorErrors, find_hanging
from nextstate.sysid.offline.holdout import usable_windows
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.runs import choose_drive, to_runs
from nextstate.sysid.offline.selection import (
    with_free_lag,
    with_less_damping,
    without_unsupported_terms,
)
from nextstate.sysid.offline.solver import Fit, refine
from nextstate.sysid.offline.space import Space
from nextstate.sysid.offline.support import freed, has_given_gains, held
from nextstate.sysid.offline.windows import Windows

_WINDOW = 1.0  # s, a stride or more
_SHORTEST_TICK = 0.008  # s; over less, an encoder's counts hide the acceleration
_MOST_TICKS, _GLANCE = 4000, 1500  # that are fitted; that tell whether the robot hangs
_ON_FLOOR = 0.1  # of the windows, the least for which the floor counts
_LEVEL = 0.02  # rad


class NoBaseError(InputError):
    """The robot is on the floor, and the log does not show its trunk."""


def as_supported(robot: Robot, logs: Sequence[Log]) -> Robot:
    """A floating robot as its logs show it: free if it stands or walks in any, and else held."""
    if not freed(robot).has_free_base:
        return robot
    unsensed = [log for log in logs if not len(_base_rows([log]))]
    # A guessed stiffness says nothing of the load on the legs.
    is_known = has_given_gains(robot) or choose_drive(logs, robot) == "effort"
    if unsensed and is_known and _is_on_floor(robot, unsensed):
        raise NoBaseError(
            f"{unsensed[0].source}: the legs carry a load like the robot's weight, and the log "
            "has no IMU. Accepted: a log of the robot hanging, a bag with an IMU, or a table "
            "with base or IMU columns"
        )
    sensed = [log for log in logs if len(_base_rows([log]))]
    if sensed and _is_on_floor(robot, sensed):
        return walker(robot, logs)
    up = rotation_matrix(Base.of(_base_rows(logs)).orientation)[:, 2].sum(axis=0)
    if not sensed or math.atan2(math.hypot(*up[:2]), up[2]) < _LEVEL:
        return held(robot)
    return held(robot, (math.atan2(up[1], up[2]), math.atan2(-up[0], math.hypot(*up[1:])), 0.0))


def walker(robot: Robot, logs: Sequence[Log]) -> Robot:
    """With a free base, at a rate that the logs resolve."""
    least = max(_SHORTEST_TICK, *(signals.typical_step(log.time) for log in logs))
    ticks = math.ceil(0.9 * least / robot.period)
    return freed(robot, robot.spec.rate / ticks if ticks > 1 else None)


def swings(logs: Sequence[Log]) -> bool:
    """Whether a trunk moves too much to be taken for fixed, as on a rope."""
    rows = _base_rows(logs)
    return len(rows) > 0 and rms(Base.of(rows).angular_velocity.std(axis=0)) > SWINGING


def balance_windows(robot: Robot, logs: Sequence[Log], most: int = _MOST_TICKS) -> Windows:
    """End to end, for ``FloorErrors``."""
    runs = to_runs(logs, robot, choose_drive(logs, robot))
    windows = usable_windows(runs, _WINDOW, logs, overlap=False)
    return windows.at_most(most // windows.steps)


def is_on_feet(robot: Robot, windows: Windows, start: Parameters, or_hanging: bool = False) -> Mask:
    """Shape (W,): whether the robot is up. The description may lack the shapes that it lies on."""
    hanging = find_hanging(robot, FloorBalance(robot, windows), start)
    fallen = robot.scene.has_fallen(Base.of(windows.base[..., : Base.SIZE])).any(axis=1)
    return np.where(hanging, or_hanging, ~fallen)


def fit_on_floor(robot: Robot, start: Parameters, errors: FloorErrors) -> Fit:
    """Timing and strength come first, since until then a swinging foot seems to bear load."""
    space = Space(robot, start, errors.parts)
    free = space.mask("trunk", "delay", *space.motor_terms)
    fit = refine(Fit(space, np.zeros(len(free)), free, start.vector()), {errors: errors.repeats}, 3)
    fit = fit.with_free("rotor_inertia", "coulomb", "viscous", "imu_delay")
    for _ in range(2):
        errors.follow(fit.parameters)
        fit = refine(fit, {errors: 1.0}, 3).with_widened_families()
    fit = with_less_damping(fit, lambda each: refine(each, {errors: 1.0}, 4))
    errors.follow(fit.parameters)
    fit = refine(with_free_lag(fit).with_free("offset"), {errors: 1.0}, 4)
    return refine(without_unsupported_terms(fit), {errors: 1.0}, 3)


def refit_on_floor(fit: Fit, errors: FloorErrors) -> Fit:
    """On other windows, and with the links free, so that the intervals allow for them."""
    errors.follow(fit.parameters)
    return refine(fit.with_widened_families().with_free("bodies"), {errors: 1.0}, 2)


def _is_on_floor(robot: Robot, logs: Sequence[Log]) -> bool:
    free = walker(robot, logs)
    start = Parameters.described(free, choose_drive(logs, robot))
    hanging = find_hanging(free, FloorBalance(free, balance_windows(free, logs, _GLANCE)), start)
    return bool(np.mean(~hanging) > _ON_FLOOR)


def _base_rows(logs: Sequence[Log]) -> Array:
    rows = np.vstack([np.empty((0, Base.SIZE)), *(x.base for x in logs if x.base is not None)])
    return np.asarray(rows[np.isfinite(rows).all(axis=1)])

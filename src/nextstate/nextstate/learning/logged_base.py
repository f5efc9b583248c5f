"""The base of a log that has an IMU but no odometry, as the policy node would have estimated it."""

from dataclasses import replace

import numpy as np

from nextstate.core.ticks import Base, Imu, Measurement, State
from nextstate.logs.base_rows import BASE_ORIENTATION, rows_at
from nextstate.logs.log import Log
from nextstate.robot.robot import Robot
from nextstate.safety.inputs.imu_window import ImuWindow
from nextstate.safety.inputs.joint_states import TickPacer


def with_estimated_base(log: Log, robot: Robot) -> Log:
    """A log in the robot's joint order, unchanged unless it needs a base and can be given one."""
    if not robot.has_free_base or log.base is not None or log.imu is None or len(log.time) < 2:
        return log
    from nextstate.estimation.base.estimator import BaseEstimator  # it needs MuJoCo

    velocity = log.velocity
    if velocity is None:
        with np.errstate(all="ignore"):  # repeated stamps
            velocity = np.gradient(log.position, log.time, axis=0)
    estimator, window, pacer = BaseEstimator(robot), ImuWindow(robot.period), TickPacer(robot)
    base, last = np.full((len(log.time), Base.SIZE), np.nan), -np.inf
    sound = np.isfinite(np.column_stack([log.time, log.position, velocity, log.imu])).all(axis=1)
    for row in np.flatnonzero(sound):
        stamp = float(log.time[row])
        imu = window.averaged(Imu.of(log.imu[row]), stamp)
        if pacer.due(stamp):
            state = State(log.position[row], velocity[row])
            measurement = Measurement(int(stamp > last > -np.inf), stamp, state, imu=imu)
            base[row], last = estimator.complete(measurement).state.floating_base.row(), stamp
    for run in np.split(np.arange(len(base)), np.flatnonzero(np.diff(log.time) < 0) + 1):
        time = log.time[run]
        base[run] = rows_at(time, base[run], time, BASE_ORIENTATION, 2 * robot.period)
    note = "it has no odometry, so the base was estimated from the IMU and the legs"
    return replace(log, base=base, notes=(*log.notes, note))

"""The real Staubli TX40: torque against ordinary least squares, friction against the published."""

import csv
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from scipy.ndimage import uniform_filter1d

from nextstate.core.arrays import Array, rms
from nextstate.core.schema import read_yaml
from nextstate.logs.log import Log
from nextstate.robot.robot import Robot
from nextstate.sysid.offline.identification import identify, starting_point
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.rigid_body import RigidBody
from nextstate.sysid.offline.runs import to_runs
from nextstate.sysid.offline.torque_balance import TorqueBalance
from nextstate.sysid.offline.windows import cut_windows, margins
from nextstate_benchmarks.suites import Request, Row, row
from nextstate_benchmarks.suites.identify import common, mujoco_sysid

_MOVING, _FOLDS = 7.5, 3  # s before the arm comes to rest; each third is held out in turn
_FILTERS = (1, 3, 7, 15, 31)  # steps over which least squares may average both of its sides
_JUDGED_JOINTS = 4  # the wrist's friction is split differently in the published fit
_METRIC = "torque_rms"


def tx40(folder: Path, request: Request) -> list[Row]:
    """Torque errors are in N m, over all joints and folds."""
    robot = common.robot_of((folder / "urdf/tx40_mdh_modified.urdf").read_text())
    log, gears = _read(folder, robot)
    start, edges = starting_point(robot, [log], gears), np.linspace(0, _MOVING, _FOLDS + 1)
    folds = []
    for fold in (1,) if request.quick else range(_FOLDS):
        spans = [(0.0, edges[fold]), (edges[fold + 1], _MOVING)]
        fitted = [common.between(log, *span) for span in spans if span[1] > span[0]]
        test = _Torques(robot, [common.between(log, edges[fold], edges[fold + 1])], start.axes)
        result, seconds = common.timed(partial(identify, robot, fitted, gears))
        train = _Torques(robot, fitted, start.axes)
        figures = {
            ("least_squares", _METRIC): _least_squares(train, test, urdf_terms=False),
            ("nextstate", _METRIC): test.error(result.full.parameters),
            ("least_squares_urdf_terms", _METRIC): _least_squares(train, test, urdf_terms=True),
            ("identified_urdf", _METRIC): test.error(result.urdf),
            ("nextstate", "cpu_seconds"): seconds,
        }
        if mujoco_sysid.is_installed():
            error, took = mujoco_sysid.best_fit(robot, fitted, start, test.error, request.quick)
            figures |= {("mujoco_sysid", _METRIC): error, ("mujoco_sysid", "cpu_seconds"): took}
        folds.append(figures)
    rows = [row("tx40", "real", *key, rms([f[key] for f in folds])) for key in folds[0]]
    return rows + _friction_rows(folder, identify(robot, [log], gears).urdf)


def _read(folder: Path, robot: Robot) -> tuple[Log, Array]:
    """With the authors' period, gear ratios, wrist coupling and zeros."""
    config = read_yaml(folder / "config/T40X_config.yaml")["identification"]
    gears = np.diag(config["robot_params"][0]["N"])
    gears[5, 4] = gears[5, 5]
    motors = {"columns": [f"Joint_{number}" for number in range(1, 7)], "motor_side": True}
    mapping = {
        "time": {"period": config["processing_params"][0]["ts"]},
        "gear_ratios": gears.tolist(),
        "position": {**motors, "offset": [0, -np.pi / 2, np.pi / 2, 0, 0, 0]},
        "effort": {**motors, "file": "curr_data.csv"},
    }
    return common.read_mapped(folder / "data/pos_read_data.csv", robot, mapping), gears


def _friction_rows(folder: Path, found: Parameters) -> list[Row]:
    """What identified.urdf holds after a fit of the whole log, as the published fit was."""
    with (folder / "results/TX40_bp_5.csv").open() as stream:
        published = {line[0]: float(line[1]) for line in csv.reader(stream)}
    rows = []
    for term, symbol in (("coulomb", "fs"), ("viscous", "fv")):
        for index in range(_JUDGED_JOINTS):
            off = abs(getattr(found, term)[index] / published[f"{symbol}{index + 1}"] - 1)
            rows.append(row("tx40", "real", "identified_urdf", f"{term}_{index + 1}_off", off))
    return rows


class _Torques:
    """Logged torques and their motion, at every step where the direction of friction is known."""

    def __init__(self, robot: Robot, logs: Sequence[Log], axes: Array) -> None:
        windows = cut_windows(to_runs(logs, robot, "effort"), 0.1)
        past, self._axes = margins(windows.step)[0], axes
        self._balance = TorqueBalance(RigidBody(robot), windows)
        self.torque = windows.command[:, past : past + windows.steps].reshape(-1, axes.shape[1])
        self.sliding = self._balance.sliding(axes) > 0

    def error(self, parameters: Parameters) -> float:
        needed = self._balance.needed(parameters.batch())[..., 0]
        return self.error_of((needed - parameters.offset) / parameters.gain)

    def error_of(self, predicted: Array) -> float:
        return rms((predicted - self.torque)[self.sliding])

    def regressor(self, urdf_terms: bool) -> Array:
        """Shape (N, J, P): the published model's columns, or only those that a URDF has."""
        balance, count = self._balance, self._axes.shape[1]
        axes = self._axes[:count] if urdf_terms else self._axes
        speed, acceleration = (x[..., 0] @ axes.T for x in (balance.velocity, balance.acceleration))
        signals = [np.sign(speed), speed, *[acceleration] * (not urdf_terms)]
        columns = [balance.regressor, *(signal[:, None] * axes.T for signal in signals)]
        offsets = np.broadcast_to(np.eye(count), (len(speed), count, count))
        return np.concatenate(columns if urdf_terms else [*columns, offsets], axis=2)


def _least_squares(train: _Torques, test: _Torques, urdf_terms: bool) -> float:
    """The held-out error, with the filter that makes it smallest."""
    errors = []
    for width in _FILTERS:
        columns = train.regressor(urdf_terms) * train.sliding[..., None]
        columns, torque = (
            uniform_filter1d(side, width, axis=0)
            for side in (columns, train.torque * train.sliding)
        )
        found = np.linalg.lstsq(columns.reshape(torque.size, -1), torque.ravel(), rcond=1e-8)[0]
        errors.append(test.error_of(test.regressor(urdf_terms) @ found))
    return min(errors)

"""A real SO-101: fit one log, and predict the other a second ahead."""

import csv
import gzip
import json
from itertools import permutations
from pathlib import Path

import numpy as np

from nextstate.core.arrays import Array, rms
from nextstate.logs.log import Log
from nextstate.robot.description.description import load_description
from nextstate.robot.drafting.robot_file import draft_robot_file
from nextstate.robot.robot import Robot
from nextstate.sysid.offline.holdout import usable_windows
from nextstate.sysid.offline.identification import identify
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.replay import replay
from nextstate.sysid.offline.rigid_body import RigidBody
from nextstate.sysid.offline.runs import to_runs
from nextstate_benchmarks.suites import Request, Row, row

_RUNS = ("pick_place", "step_response")


def so101(folder: Path, request: Request) -> list[Row]:
    """The arm's five joints, on the robot file that ``init`` writes from the maker's MJCF."""
    path = folder.parents[1] / "robots/so101/so101_new_calib.xml"
    spec = draft_robot_file(str(path), path.with_suffix(".yaml"), kind="position").spec
    robot = Robot(spec.model_copy(update={"rate": 50.0}), load_description(path), path)
    logs, rows = {name: _read(folder / name, robot) for name in _RUNS}, []
    for fitted, scored in list(permutations(_RUNS))[: 1 if request.quick else 2]:
        runs = to_runs([logs[scored]], robot, "position")
        windows = usable_windows(runs, 1.0, [logs[scored]])
        models = {
            "description": Parameters.described(robot),
            "nextstate": identify(robot, [logs[fitted]]).full.parameters,
        }
        for method, parameters in models.items():
            missed = replay(RigidBody(robot), parameters, windows).position - windows.position
            rows.append(row("so101", scored, method, "position_rms", rms(missed[:, -1])))
    return rows


def _read(folder: Path, robot: Robot) -> Log:
    (time, position), (_, command) = (
        _columns(folder / f"{name}.csv.gz") for name in ("state_motor", "control")
    )
    return Log(folder.name, robot.joints, time, position[:, :5], command=command[:, :5])


def _columns(path: Path) -> tuple[Array, Array]:
    with gzip.open(path, "rt") as file:
        rows = list(csv.DictReader(file))
    time = np.array([float(each["timestamp"]) for each in rows]) / 1e6
    return time, np.array([json.loads(each["positions"]) for each in rows])

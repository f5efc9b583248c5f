"""The monitor suite's real task: torque pulses in a log of DFKI's double pendulum."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.learning.train import hold_out, train_model
from nextstate.logs.reading import read_log
from nextstate.logs.segments import to_segments
from nextstate.robot.drafting.robot_file import draft_robot_file
from nextstate.robot.robot import load_robot
from nextstate.safety.detection.replay import detect_changes
from nextstate_benchmarks.suites import Request, row

TASK = "double_pendulum"
_FOLDER = "joint_logs/dfki_double_pendulum"
_URDF = "parameters/design_C.1/model_1.0/acrobot.urdf"
_NOMINAL = [
    f"sys_id/design_C.1/sys_id/20230629/20230629-{t}/trajectory.csv" for t in (143339, 143524)
]
_PERTURBED = "perturbed_acrobot/experiment01/trajectory.csv"
# The controller's command, which lacks the pulses. The motors' own torque would give them away.
_MAPPING = {
    "joints": ["Joint1", "Joint2"],
    "position": ["pos_meas1", "pos_meas2"],
    "command": ["tau_con1", "tau_con2"],
}
_PULSE = 0.05  # N m
_GRACE = 0.1  # s after a pulse's end in which an alarm still counts as finding it


def run(request: Request) -> dict[str, Any]:
    """Train on the two excitation logs as ``train`` does, and run ``detect`` on the third log."""
    folder = request.data / _FOLDER if request.data else None
    if folder is None or not folder.is_dir():
        needs = f"{TASK} needs --data (or NEXTSTATE_DATA) to name a folder that holds {_FOLDER}"
        if request.task == TASK:
            raise InputError(needs)
        return {"rows": [], "notes": [f"Not run: {needs}."]}
    request.progress("Training on the double pendulum's logs")
    with tempfile.TemporaryDirectory() as scratch:
        robot_file, mapping = Path(scratch, "robot.yaml"), Path(scratch, "mapping.yaml")
        draft = draft_robot_file(str(folder / _URDF), robot_file, gently=False)
        robot_file.write_text(draft.text(), "utf-8")
        mapping.write_text(yaml.safe_dump(_MAPPING), "utf-8")
        robot = load_robot(robot_file)
        *nominal, perturbed = (
            to_segments(read_log(folder / name, robot, mapping), robot)
            for name in (*_NOMINAL, _PERTURBED)
        )
    model = train_model(robot, *hold_out([part for log in nominal for part in log]), seed=0)
    alarms = detect_changes(robot, model, perturbed)
    return score([alarm.stamp for alarm in alarms], _pulses(folder / _PERTURBED))


def score(alarms: list[float], pulses: Array) -> dict[str, Any]:
    """Rows for alarm times against the pulses' starts and ends, shape (P, 2)."""
    delays, unexplained = [], list(alarms)
    for start, end in pulses:
        during = [time for time in unexplained if start <= time <= end + _GRACE]
        delays.append(during[0] - start if during else np.inf)
        unexplained = [time for time in unexplained if time not in during]
    lengths = pulses[:, 1] + _GRACE - pulses[:, 0]
    values = {
        "real_delay_s": round(float(np.median(np.minimum(delays, lengths))), 4),
        "misses": int(np.isinf(delays).sum()),
        "real_false_alarms": len(unexplained),
    }
    rows = [row(TASK, "torque_pulses", "nextstate", *item) for item in values.items()]
    starts, times = (", ".join(f"{t:.2f}" for t in ts) or "none" for ts in (pulses[:, 0], alarms))
    note = (
        f"{TASK}: pulses at {starts} s; alarms at {times} s. A miss counts as its pulse's length."
    )
    return {"rows": rows, "notes": [note]}


def _pulses(log: Path) -> Array:
    table = np.genfromtxt(log, delimiter=",", names=True)
    active = np.maximum(np.abs(table["tau_pert1"]), np.abs(table["tau_pert2"])) > _PULSE
    edges = np.flatnonzero(np.diff(active, prepend=False, append=False)).reshape(-1, 2)
    return np.asarray(table["time"][edges - np.array([0, 1])])

"""No reality gap makes a log wrong."""

from pathlib import Path

import numpy as np
import pytest
from audit_tools import record, write_arm

from nextstate.logs.log import Log
from nextstate.logs.reading import read_log
from nextstate.logs.segments import to_segments
from nextstate.sysid.audit.auditing import causes_and_mends
from nextstate.sysid.audit.samples import take_samples
from nextstate_benchmarks.suites.identify import common

MAPPINGS = Path(__file__).parents[2] / "config/mappings"
COARSE = {"kind": "quantisation", "position": 2 * np.pi / 4096}
STICKY = [{"kind": "friction", "dry": [4, 6, 4, 1]}, {"kind": "backlash", "play": 0.02}]
LATE = [{"kind": "delay", "seconds": 0.03}, {"kind": "lag", "time_constant": 0.02}]
RANDOM = {"kind": "motor_noise", "effort": [2, 3, 2, 0.6]}


@pytest.mark.parametrize(
    ("kind", "amplitude", "effects"),
    [
        ("effort", 0.6, [COARSE, {"kind": "payload", "mass": 4}, {"kind": "tilt", "pitch": 0.2}]),
        ("effort", 0.6, [{"kind": "motor_gain", "gain": 0.4}, *STICKY]),
        ("effort", 0.6, [{"kind": "payload", "mass": 4, "link": "shoulder_link"}, *LATE]),
        ("effort", 0.6, [{"kind": "push", "force": [25, 0, 10]}, RANDOM]),
        ("effort", 0.03, [RANDOM, COARSE]),
        ("position", 0.6, [{"kind": "servo", "stiffness_scale": 1000, "damping_scale": 30}, *LATE]),
        ("position", 0.6, [{"kind": "motor_gain", "gain": 0.25}, COARSE, *STICKY]),
        ("velocity", 0.6, [{"kind": "servo", "damping_scale": 100}, COARSE, RANDOM]),
    ],
)
def test_a_severe_gap_passes(tmp_path, kind, amplitude, effects):
    robot = write_arm(tmp_path, kind, policy={"amplitude": amplitude})
    assert causes_and_mends(robot, record(robot, effects)) == ([], [])


def test_the_work_does_not_grow_with_the_log(tmp_path):
    robot, time = write_arm(tmp_path), np.arange(360_000) / 100
    wave = np.sin(time[:, None] * [1.0, 1.3, 1.7, 2.1])
    segments = to_segments(Log("hour", robot.joints, time, wave, command=wave), robot)
    assert len(take_samples(robot, segments).position) <= 160


def test_real_logs_pass(shared_data):
    folder = shared_data / "joint_logs"
    double = next(folder.glob("dfki_double_pendulum/parameters/design_C.1/*/acrobot.urdf"))
    staubli = folder / "figaroh_staubli_tx40/urdf/tx40_mdh_modified.urdf"
    for mapping, pattern, urdf, kind in [
        ("dfki_double_pendulum", "dfki_double*/**/trajectory*.csv", double.read_text(), "effort"),
        (
            "dfki_simple_pendulum",
            "**/data_measured*.csv",
            common.pendulum_urdf(0.546, 0.5),
            "effort",
        ),
        ("bam_xl330", "bam_xl330/raw/*.json", common.pendulum_urdf(0.49, 0.1), "position"),
        ("staubli_tx40", "**/pos_read_data.csv", staubli.read_text(), "effort"),
    ]:
        robot, paths = common.robot_of(urdf, kind), sorted(folder.glob(pattern))
        assert paths
        for path in paths:
            log = read_log(path, robot, MAPPINGS / f"{mapping}.yaml")
            assert causes_and_mends(robot, log) == ([], []), path

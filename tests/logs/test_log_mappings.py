import json
from pathlib import Path

import numpy as np
import pytest

from nextstate.core.errors import InputError
from nextstate.logs.reading import read_log

MAPPINGS = Path(__file__).parents[2] / "config" / "mappings"


def test_coupled_gears_keep_the_power_and_take_currents_to_torques(save):
    rng = np.random.default_rng(0)
    gears, gains = np.array([[50.0, 0.0], [30.0, -30.0]]), np.array([0.1, 0.2])
    position, velocity, torque = rng.normal(size=(3, 20, 2))
    motor_torque = np.linalg.solve(gears.T, torque.T).T
    np.testing.assert_allclose(
        (motor_torque * (velocity @ gears.T)).sum(), (torque * velocity).sum()
    )
    columns = [
        np.degrees((position - [0.5, 0]) @ gears.T),
        velocity @ gears.T * 30 / np.pi,
        1000 * motor_torque / gains,
    ]
    table = save("log.csv", "")
    np.savetxt(table, np.hstack(columns), delimiter=",")  # no header and no time
    mapping = """
        joints: [hip, knee]
        time: {period: 0.002}
        gear_ratios: [[50, 0], [30, -30]]
        position: {columns: [1, 2], unit: deg, motor_side: true, offset: [0.5, 0]}
        velocity: {columns: [3, 4], unit: rpm, motor_side: true}
        command: {columns: [5, 6], unit: mA, scale: [0.1, 0.2], motor_side: true}
    """
    log = read_log(table, mapping=save("m.yaml", mapping))
    assert log.joints == ("hip", "knee")
    np.testing.assert_allclose(log.time, 0.002 * np.arange(20))
    np.testing.assert_allclose(
        [log.position, log.velocity, log.command], [position, velocity, torque]
    )


def test_a_missing_motor_spoils_only_its_own_joint(save):
    mapping = save("m.yaml", "gear_ratios: [2, 4]\nposition: {motor_side: true}")
    log = read_log(save("log.csv", "time,a.position,b.position\n0,,8\n"), mapping=mapping)
    np.testing.assert_array_equal(log.position, [[np.nan, 2]])


def test_signals_from_a_second_file_match_by_row_or_by_time(save):
    table = save("state_7.csv", "time,q\n0,1\n0.1,2\n0.2,3\n")
    save("sent_7.csv", "time,u\n0.15,5\n0.2,6\n")
    text = "position: q\ncommand: {columns: u, file: {name: sent, replaces: state, match: %s}}"
    with pytest.raises(InputError, match=r"sent_7\.csv: has 2 rows, and state_7\.csv has 3"):
        read_log(table, mapping=save("m.yaml", text % "row"))
    log = read_log(table, mapping=save("m.yaml", text % "time"))
    np.testing.assert_array_equal(log.command[:, 0], [np.nan, 5, 6])
    with pytest.raises(InputError, match="Give the file of positions as the log"):
        read_log(save("sent_8.csv", "time,q\n0,1\n"), mapping=save("m.yaml", text % "row"))


@pytest.mark.parametrize(("unit", "while_off"), [("rad", np.nan), ("Nm", 0.0)])
def test_nothing_is_commanded_while_torque_is_off(save, unit, while_off):
    rows = [{"t": k / 100, "state": {"q": [k]}, "goal": 2, "on": k < 2} for k in range(3)]
    table = save("log.json", json.dumps({"run": {"rows": rows}}))
    mapping = f"""
        records: run.rows
        position: state.q[0]
        command: {{columns: goal, unit: {unit}}}
        powered: "on"
    """
    log = read_log(table, mapping=save("m.yaml", mapping))
    assert log.powered.tolist() == [True, True, False]
    np.testing.assert_array_equal(log.command[:, 0], [2, 2, while_off])


LAUGHS = "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(9))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("positon: q", "Did you mean 'position'"),
        ("format_version: 2", "upgrade"),
        ("position: angle", r"no column 'angle'.*position\.columns.*'time', 'q'"),
        ("position: {columns: q, unit: Nm}", r"position\.unit.*Accepted: rad"),
        ("effort: {columns: q, unit: A}", r"effort\.scale"),
        ("position: [q, q]\njoints: [a]", r"position\.columns has 2 entries and joints has 1"),
        ("joints: [a, a]", "listed twice"),
        ("gear_ratios: [2]", "motor_side"),
        ("gear_ratios: [0]\nposition: {motor_side: true}", "invertible"),
        ("gear_ratios: [[1, 2]]", "square"),
        ("time: {column: time, period: 1}", "either period"),
        ("position: " + "[" * 5000, "64 levels"),
        (LAUGHS, "1,000,000 values"),
        ("#" * (2 << 20), "larger than the 1 MB"),
    ],
    ids=lambda value: value[:24],
)
def test_a_wrong_mapping_is_explained(save, text, cause):
    with pytest.raises(InputError, match=cause):
        read_log(save("log.csv", "time,q\n0,1\n"), mapping=save("m.yaml", text))


def test_a_mapping_must_fit_the_robot(save, iiwa):
    table = save("log.csv", "time,q\n0,1\n")
    with pytest.raises(InputError, match="1 entries, and the robot has 7 joints"):
        read_log(table, iiwa, save("m.yaml", "position: q"))
    with pytest.raises(InputError, match=r"position commands.*kind: effort"):
        read_log(table, iiwa, save("m.yaml", "command: {unit: deg}"))


@pytest.mark.parametrize(
    ("mapping", "pattern", "shape", "seconds"),
    [
        ("dfki_double_pendulum", "dfki_d*/**/20230629-143339/*.csv", (4998, 2), 10),
        ("dfki_simple_pendulum", "dfki_s*/*/data_measured_1kg.csv", (4000, 1), 20),
        ("bam_xl330", "bam*/raw/*10h29m21.json", (1499, 1), 6),
        ("staubli_tx40", "fig*/data/pos_read_data.csv", (45000, 6), 9),
    ],
)
def test_the_shipped_mappings_read_their_logs(shared_data, mapping, pattern, shape, seconds):
    (path,) = (shared_data / "joint_logs").glob(pattern)
    log = read_log(path, mapping=MAPPINGS / f"{mapping}.yaml")
    assert log.position.shape == shape
    assert log.time[-1] == pytest.approx(seconds, abs=0.01)
    if mapping == "staubli_tx40":
        np.testing.assert_allclose(log.position[0], 0, atol=1e-4)  # it starts at the URDF's zero
    elif mapping == "bam_xl330":
        assert log.time[log.powered].max() == pytest.approx(2, abs=0.05)
    else:
        assert np.corrcoef(log.command[:, 0], log.effort[:, 0])[0, 1] > 0.7

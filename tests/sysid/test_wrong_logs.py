"""Each usual mistake is named, and the lines that are printed undo it."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from audit_tools import JOINTS, NAMES, WORN, follow, record, save_table, write_arm
from typer.testing import CliRunner

import nextstate
from nextstate.cli.app import build_app
from nextstate.core.errors import InputError
from nextstate.logs.log import Origin
from nextstate.logs.reading import read_log
from nextstate.sysid.audit.auditing import causes_and_mends, refuse_wrong_logs

DEGREES = 180 / np.pi
ALL, STATES = ("position", "velocity", "command"), ("position", "velocity")


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    kinds = ("effort", "position", "velocity")
    return {kind: record(write_arm(tmp_path_factory.mktemp(kind), kind)) for kind in kinds}


def spoiled(log, signals, scale=1.0, order=slice(None)):
    return replace(log, **{name: (getattr(log, name) * scale)[:, order] for name in signals})


def mended(robot, path, cause):
    """The robot and the log after a refusal for that cause alone has been followed."""
    mapping = path.parent / "mapping.yaml"
    given = mapping if mapping.exists() else None
    causes, mends = causes_and_mends(robot, read_log(path, robot, given))
    assert re.fullmatch(cause, "; ".join(causes))
    robot = follow(mends, robot, mapping)
    log = read_log(path, robot, mapping)
    assert causes_and_mends(robot, log) == ([], [])
    return robot, log


@pytest.mark.parametrize(
    ("kind", "signals", "change", "cause"),
    [
        ("effort", STATES, {"scale": DEGREES}, "the positions of waist, .* are in degrees"),
        ("effort", ["position"], {"scale": DEGREES}, "the positions [^;]* degrees"),
        ("effort", ["velocity"], {"scale": DEGREES}, "the velocities [^;]* degrees[^;]*"),
        ("effort", ALL, {"scale": [1, -1, 1, 1]}, "shoulder is mirrored[^;]*"),
        ("effort", ALL, {"scale": [1, 1, -1, -1]}, "elbow is mirrored[^;]*; roll is mirrored[^;]*"),
        ("effort", STATES, {"scale": [1, 1, -1, 1]}, "the positions of elbow are mirrored[^;]*"),
        ("effort", ["command"], {"scale": [1, 1, 1, -1]}, "the commands of roll [^;]* sign"),
        ("effort", ALL, {"order": [0, 2, 1, 3]}, "the columns of shoulder and elbow are swa[^;]*"),
        ("effort", ["command"], {"order": [2, 0, 3, 1]}, "[^;]*: elbow, waist, roll, shoulder"),
        ("position", ALL, {"scale": DEGREES}, "the positions .* degrees; the commands .* degrees"),
        ("position", ["command"], {"scale": DEGREES}, "the commands [^;]* degrees"),
        ("position", ALL, {"scale": [1, -1, 1, 1]}, "shoulder is mirrored[^;]*"),
        ("position", ["command"], {"order": [3, 2, 1, 0]}, "[^;]*: roll, elbow, shoulder, waist"),
        ("velocity", ALL, {"scale": DEGREES}, "the positions .* degrees; the commands .* degrees"),
        ("velocity", ["command"], {"scale": [1, 1, -1, 1]}, "the commands of elbow [^;]* sign"),
    ],
)
def test_the_printed_mapping_restores_the_log(logs, tmp_path, kind, signals, change, cause):
    path = save_table(spoiled(logs[kind], signals, **change), tmp_path / "log.csv")
    _, log = mended(write_arm(tmp_path, kind), path, cause)
    for name in ALL:
        np.testing.assert_allclose(getattr(log, name), getattr(logs[kind], name), atol=1e-4)


def test_the_lines_build_on_the_mapping_that_was_given(logs, tmp_path):
    good = logs["effort"]
    wrong = spoiled(spoiled(good, ALL, [1, -1, 1, 1]), ["command"], order=[0, 1, 3, 2])
    path = save_table(replace(wrong, position=1e3 * (wrong.position - 0.2)), tmp_path / "log.csv")
    (tmp_path / "mapping.yaml").write_text(
        "joints: [roll, waist, shoulder, elbow]\nposition: {unit: mrad, offset: 0.2}"
    )
    _, log = mended(write_arm(tmp_path), path, "[^;]* elbow and roll [^;]*; shoulder is mi[^;]*")
    for name in ALL:
        np.testing.assert_allclose(getattr(log, name), getattr(good, name), atol=1e-4)


@pytest.mark.parametrize("signal", ["command", "effort"])
def test_amperes_give_the_torque_constants(tmp_path, signal):
    constants = [9.0, 12.5, 7.0, 4.0]
    log = record(write_arm(tmp_path, constants=constants), WORN[1:])
    path = save_table(replace(log, **{"command": None, signal: log.command}), tmp_path / "log.csv")
    robot, _ = mended(write_arm(tmp_path), path, "[^;]* amperes [^;]*")
    np.testing.assert_allclose(robot.torque_constant, constants, rtol=0.05)


@pytest.mark.parametrize(
    ("kind", "adds", "cause"),
    [("effort", True, "lack"), ("effort", False, "twice"), ("position", True, "lack")],
)
def test_gravity_that_is_lacking_or_counted_twice(tmp_path, kind, adds, cause):
    log = record(write_arm(tmp_path, kind, adds_gravity=adds), WORN[1:])
    path = save_table(log, tmp_path / "log.csv")
    robot = write_arm(tmp_path, kind, adds_gravity=not adds)
    robot, _ = mended(robot, path, f"the commands of shoulder[^;]* {cause}[^;]*")
    assert robot.spec.command.adds_gravity is adds


@pytest.mark.parametrize(
    ("kind", "rpy", "where"),
    [
        ("effort", [-np.pi / 2, 0, 0], "on a wall"),
        ("effort", [np.pi, 0, 0], "on the ceiling"),
        ("effort", [0.5, -0.6, 0], "at 4. degrees"),
        ("position", [0, np.pi / 2, 0], "on a wall"),
    ],
)
def test_the_mounting_is_found(tmp_path, kind, rpy, where):
    true = write_arm(tmp_path, kind, mounting={"rpy": rpy})
    path = save_table(record(true), tmp_path / "log.csv")
    robot, _ = mended(write_arm(tmp_path, kind), path, f"the arm is mounted {where}[^;]*")
    holding = true.dynamics.gravity(true.home)
    np.testing.assert_allclose(robot.dynamics.gravity(true.home), holding, atol=0.5)


def test_another_robots_log_is_refused_unless_the_mapping_vouches_for_it(tmp_path):
    other = [
        ("waist", "0 0 1", "0 0 0.1", "0 0 0.05", 4.0, 0.0),
        ("shoulder", "0 1 0", "0 0.1 0.1", "0.3 0 0", 6.0, -0.6),
        ("elbow", "0 0 1", "0.6 0 0", "0 0.2 0.1", 2.0, 0.8),
        ("roll", "0 1 0", "0 0.4 0.1", "0.12 0 0", 1.5, 0.0),
    ]
    path = save_table(record(write_arm(tmp_path / "other", joints=other)), tmp_path / "log.csv")
    robot = write_arm(tmp_path, joints=JOINTS)
    with pytest.raises(InputError, match=r"another robot(.|\n)*audit: false"):
        refuse_wrong_logs(robot, [read_log(path, robot)])
    (tmp_path / "mapping.yaml").write_text("audit: false")
    refuse_wrong_logs(robot, [read_log(path, robot, tmp_path / "mapping.yaml")])


def test_a_controllers_order_is_mended_in_the_robot_file(logs, tmp_path):
    log = replace(spoiled(logs["effort"], ["command"], order=[1, 2, 3, 0]), origin=Origin("bag"))
    robot = write_arm(tmp_path)
    robot = follow(causes_and_mends(robot, log)[1], robot, tmp_path / "mapping.yaml")
    assert list(robot.joints) == [*NAMES[1:], NAMES[0]]


@pytest.mark.parametrize("kind", ["effort", "position"])
def test_one_wrong_log_among_sound_ones_is_named(logs, tmp_path, kind):
    wrong = replace(spoiled(logs[kind], ["command"], [1, -1, 1, 1]), source="second")
    robot = write_arm(tmp_path, kind)
    with pytest.raises(InputError, match=r"^second: the commands of shoulder"):
        nextstate.train([logs[kind], wrong, logs[kind]], robot=robot.path, out=tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_a_floating_robots_log_in_degrees(tmp_path):
    log = nextstate.simulate(robot="hopper", duration=2.0, direct=True)
    with pytest.raises(InputError, match=r"positions of thigh_joint, .* are in degrees"):
        nextstate.train(spoiled(log, STATES, DEGREES), robot="hopper", out=tmp_path / "model")


def test_commands_refuse_it_and_inspect_reports_it(logs, tmp_path):
    path = save_table(spoiled(logs["effort"], ALL, [1, 1, -1, 1]), tmp_path / "log.csv")
    given = [str(path), "--robot", str(write_arm(tmp_path).path)]
    for command in ("train", "identify", "gap"):
        result = CliRunner().invoke(build_app(), [command, *given, "--out", str(tmp_path / "out")])
        assert "elbow is mirrored" in str(result.exception)
        assert "\n  position: {scale: [1, 1, -1, 1]}" in str(result.exception)
        assert not (tmp_path / "out").exists()
    found = json.loads(CliRunner().invoke(build_app(), ["inspect", *given, "--json"]).stdout)
    assert not found["trainable"] and "elbow is mirrored" in found["problems"][-1]
    assert "  command: {scale: [1, 1, -1, 1]}" in found["mends"]

"""An object's friction from pushes, against MuJoCo's and against what mechanics says."""

import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from nextstate.cli.app import build_app
from nextstate.core.errors import InputError
from nextstate.logs.log import Log
from nextstate.robot.collision.outline import turned
from nextstate.robot.robot import load_robot
from nextstate.robot.spec.scene_file import load_scene
from nextstate.sysid.pushes.from_bags import from_log
from nextstate.sysid.pushes.identification import PushedObject
from nextstate.sysid.pushes.recordings import Push

mujoco = pytest.importorskip("mujoco")

SCENE = """format_version: 2
tool: {link: flange, sphere: 0.01, position: [0, 0, 0]}
objects:
  - {name: table, box: [2, 2, 0.1], position: [0, 0, -0.05], friction: 0.2}  # steel
  - {name: block, box: [0.12, 0.08, 0.02], position: [0, 0, 0.01], mass: 1.0}
"""
WORLD = """<mujoco><option cone="elliptic" impratio="10" timestep="0.004"/>
<default><geom friction="0.35"/></default><worldbody><geom type="plane" size="1 1 1"/>
<body pos="0 0 0.01"><freejoint/><geom type="box" size="0.06 0.04 0.01"/>
  <inertial pos="0.02 0 0" mass="1" diaginertia="0.001 0.001 0.002"/></body>
<body pos="0 0 0.01"><joint type="slide" axis="1 0 0" damping="2000"/>
  <joint type="slide" axis="0 1 0" damping="2000"/><geom size="0.008" mass="1"/></body>
</worldbody></mujoco>"""
HEADER = "time,tool.x [mm],tool.y [mm],block.x,block.y,block.yaw [deg],force.x,force.y"


@pytest.fixture(scope="module")
def rows():
    """MuJoCo's pushes of a block whose centre of mass is 2 cm from where the scene has it."""
    model, rng, found = mujoco.MjModel.from_xml_string(WORLD), np.random.default_rng(0), []
    for push in range(32):
        data, side = mujoco.MjData(model), push % 4 * np.pi / 2
        near, along = (0.07, 0.03) if push % 2 == 0 else (0.05, 0.05)
        data.qpos[7:] = turned(np.array([-near, rng.uniform(-along, along)]), side)
        data.qfrc_applied[6:] = turned(np.array([40.0, 0]), side + rng.uniform(-0.4, 0.4))
        for _ in range(26):
            mujoco.mj_step(model, data, 10)
            yaw = np.degrees(2 * np.arctan2(data.qpos[6], data.qpos[3]))
            measured = [*1e3 * data.qpos[7:], *data.qpos[:2], yaw, *data.qfrc_constraint[6:]]
            found.append([10 * push + data.time, *measured])
    return np.array(found)


def identify(folder, rows, header=HEADER, name="block"):
    (folder / "cell.yaml").write_text(SCENE)
    np.savetxt(folder / "pushes.csv", rows, delimiter=",", header=header, comments="")
    words = ["identify", folder / "pushes.csv", "--scene", folder / "cell.yaml", "--object", name]
    words += ["--out", folder / "out", "--json"]
    result = CliRunner().invoke(build_app(), list(map(str, words)), catch_exceptions=False)
    return json.loads(result.stdout)


def test_friction_and_the_centre_of_mass_go_back_into_the_scene(tmp_path, rows):
    held_out = identify(tmp_path, rows)["held_out"]
    assert held_out["fitted"]["pose_error"] < held_out["described"]["pose_error"] / 2
    table, block = load_scene(tmp_path / "out" / "scene.yaml").objects
    assert table.friction == block.friction == pytest.approx(0.35, rel=0.1)
    assert block.center_of_mass == pytest.approx((0.02, 0, 0), abs=0.008)
    assert "# steel" in (tmp_path / "out" / "scene.yaml").read_text()
    assert (tmp_path / "cell.yaml").read_text() == SCENE


def test_without_a_force_no_friction_is_claimed(tmp_path, rows):
    summary = identify(tmp_path, rows[:260, :6], HEADER.partition(",force")[0])
    assert summary["friction"] is None and "friction" not in summary["changes"]["block"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"header": HEADER.replace(" [mm]", "")}, "Check the units"),
        ({"header": HEADER.replace("[deg]", "[N]")}, "accepted units: rad, deg"),
        ({"header": HEADER.replace("tool.y", "y")}, "0 of tool.y"),
        ({"name": "table"}, "free objects: .?block"),
    ],
)
def test_a_bad_table_is_refused(tmp_path, rows, change, message):
    with pytest.raises(InputError, match=message):
        identify(tmp_path, rows, **change)
    assert not (tmp_path / "out").exists()


@pytest.fixture(scope="module")
def pushed():
    robot = load_robot("push")
    return robot, PushedObject(robot.surroundings, robot.scene_folder, "block")


def test_a_push_through_the_centre_drags_with_the_full_force_and_one_beside_it_turns(pushed):
    model = replace(pushed[1].described, tool_radius=0.0)
    for y, sign in ((0.0, 0), (0.03, -1)):
        path = np.linspace([-0.065, y, 0], [-0.04, y, 0], 60)
        end, forces = model.predict(Push(np.zeros(3), np.zeros(3), path, path[:, :2]))
        assert np.sign(end[2].round(6)) == sign
        assert (end[0] == pytest.approx(0.02), np.hypot(*forces[-1]) > 0.99) == (not y, not y)


def test_the_force_in_a_robots_log_is_told_from_its_friction_and_load(pushed):
    robot, block = pushed
    time = np.arange(1000) * robot.period
    rates = np.linspace(1.0, 3.0, 7)
    position = robot.home + 0.05 * np.sin(time[:, None] * rates)
    velocity = 0.05 * rates * np.cos(time[:, None] * rates)
    is_pushing = time > 7
    force = np.c_[3.0 * is_pushing, -2.0 * is_pushing, np.full(1000, 10.0)]
    torque = np.tanh(velocity / 0.003) + [
        robot.dynamics.inverse(q, v, -(rates**2) * (q - robot.home)) + f @ robot.tool_jacobian(q)
        for q, v, f in zip(position, velocity, force, strict=True)
    ]
    poses = np.tile([2.0, 0, 0, 0, 0, 0, 1, 0], (1000, 1))
    poses[is_pushing, :3] = [robot.tool_position(each) for each in position[is_pushing]]
    log = Log("log", robot.joints, time, position, command=torque, objects={"block": poses})
    found = from_log(log, robot, "block", block.outline, block.described).force
    assert found[750:950].mean(axis=0) == pytest.approx([3.0, -2.0], abs=0.2)

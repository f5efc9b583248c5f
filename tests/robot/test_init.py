"""``nextstate init``, and that its robot files simulate."""

import json
import re
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from nextstate.cli.commands.init import register
from nextstate.core.errors import InputError
from nextstate.policy.tracking.task import Approach, random_sines
from nextstate.policy.tracking.tracker import Tracker
from nextstate.robot.robot import load_robot
from nextstate.robot.spec import robot as spec
from nextstate.sim.pybullet.fixed_base import PyBulletEngine

IIWA = "package://pybullet_data/kuka_iiwa/model.urdf"
LEVER = """<robot name="lever"><link name="base"/>
  <link name="rod"><inertial><origin xyz="0.5 0 0"/><mass value="2"/>
    <inertia ixx="0.01" iyy="0.01" izz="0.01"/></inertial></link>
  <joint name="pivot" type="revolute"><parent link="base"/><child link="rod"/><axis xyz="0 1 0"/>
    <limit lower="-2" upper="2" effort="40" velocity="5"/></joint>
</robot>"""


def run(*words):
    app = typer.Typer()
    register(app)
    result = CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture
def lever(tmp_path):
    def init(text=LEVER, *words):
        (tmp_path / "lever.urdf").write_text(text, "utf-8")
        printed = run(tmp_path / "lever.urdf", "--out", tmp_path / "lever.yaml", *words)
        return load_robot(tmp_path / "lever.yaml"), printed

    return init


def tracking_error(robot, ticks=150):
    """The worst joint's RMS error on the shipped task, as a share of how far that joint moved."""
    robot.dynamics.dry_friction[:] = 0  # sticking would judge the policy, not the file
    tracker, errors, path = Tracker(robot), [], []
    with closing(PyBulletEngine(robot)) as engine:
        task = Approach(engine.read_state(), random_sines(robot.without_collisions(), 0), robot)
        for tick in range(ticks):
            state, goal = engine.read_state(), task.at(tick * robot.period)
            errors.append(goal.position - state.position)
            path.append(goal.position)
            command = tracker.act(state, goal)
            if not robot.servo.is_identity:  # the load, as the inverse model would carry it
                load = robot.dynamics.inverse(goal.position, goal.velocity, goal.acceleration)
                moving = load + robot.servo.damping * goal.velocity * (robot.servo.stiffness > 0)
                command = command + moving / robot.servo.gain

            def motor(now, command=command):
                effort = robot.servo.effort(command, now)
                return np.clip(effort, -robot.max_effort, robot.max_effort)

            engine.step(motor)
    return (np.sqrt(np.mean(np.square(errors), axis=0)) / np.ptp(path, axis=0)).max()


@pytest.mark.parametrize("kind", ["effort", "velocity", "position"])
@pytest.mark.parametrize(
    "name", ["kuka_iiwa/model.urdf", "a1/a1.urdf", "husky/husky.urdf", "mjcf/ant.xml"]
)
def test_pybullet_s_robots_track_the_task(tmp_path, name, kind):
    run(f"package://pybullet_data/{name}", "--out", tmp_path / "r.yaml", "--command", kind)
    assert tracking_error(load_robot(tmp_path / "r.yaml")) < 0.05


@pytest.mark.parametrize(
    ("pattern", "count", "floats"),
    [
        ("robots/*/panda.urdf", 8, False),
        ("robots/*/gen3_2f85.urdf", 8, False),
        ("robots/*/urdf/ur_mocked.urdf.xacro", 6, False),
        ("robots/so101/*.urdf", 6, False),
        ("robots/so101/*.xml", 6, False),
        ("robots/*/go2.urdf", 12, True),
        ("robots/*/urdf/turtlebot3_burger.urdf", 2, True),
        ("bags/*/pr2.urdf", 34, True),
        ("joint_logs/**/acrobot.urdf", 2, False),
        ("joint_logs/**/tx40_mdh_modified.urdf", 6, False),
        ("policies/*/xmls/g1.xml", 29, True),
        ("policies/*go1/xmls/scene*.xml", 12, True),
        ("policies/*berkeley*/xmls/scene*.xml", 12, True),
    ],
)
def test_vendors_robots_track_the_task(shared_data, tmp_path, pattern, count, floats):
    [path] = shared_data.glob(pattern)
    args = ["name:=ur", "ur_type:=ur5e"] if path.suffix == ".xacro" else []
    result = json.loads(run(path, *args, "--out", tmp_path / "r.yaml", "--json"))
    robot = load_robot(tmp_path / "r.yaml")
    assert tuple(result["joints"]) == robot.joints
    assert (len(robot.commanded), robot.spec.floating_base) == (count, floats)
    assert tracking_error(robot) < 0.05


def test_a_complete_description_is_taken_as_it_is_but_for_its_speed(lever):
    robot, _ = lever()
    joint = spec.JointSpec(name="pivot", lower=-2, upper=2, max_velocity=1.5, max_effort=40)
    assert robot.spec.joints == [joint]
    assert robot.spec.command.adds_gravity is None
    assert "# adds_gravity:" in robot.path.read_text()


def test_guesses_are_named_on_the_terminal_and_in_the_file(lever):
    robot, printed = lever(re.sub("<limit.*?>", "", LEVER), "--command", "position")
    for field in ("max_effort", "max_velocity", "stiffness", "damping"):
        sentence = f"{field} is not in the description, and is a guess for: pivot."
        assert sentence in printed and f"# - {sentence}" in robot.path.read_text()
    assert robot.upper[0] == np.inf
    assert robot.spec.command.topic == "forward_position_controller/commands"
    assert tracking_error(robot) < 0.05


def test_a_weak_motor_keeps_its_limit_and_gets_a_task_that_it_can_do(lever):
    robot, printed = lever(LEVER.replace('effort="40"', 'effort="3"'))  # held level: 9.8 N m
    assert robot.max_effort[0] == 3
    assert "home was moved" in printed and robot.spec.policy.amplitude < 0.6
    assert tracking_error(robot) < 0.05


def test_only_joints_that_are_too_light_get_rotor_inertia(tmp_path):
    run(IIWA, "--out", tmp_path / "r.yaml")
    robot = load_robot(tmp_path / "r.yaml")
    assert robot.spec.description == IIWA
    assert robot.rotor_inertia[1] == 0 and robot.rotor_inertia[6] > 0


def test_the_file_loads_from_anywhere_and_moves_with_its_folder(tmp_path, monkeypatch):
    (tmp_path / "my lab" / "vendor").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "my lab")
    Path("vendor/lever.xacro").write_text(LEVER.replace("pivot", "$(arg joint)"))
    Path("bot.xacro").write_text('<robot><xacro:include filename="$(find p)/lever.xacro"/></robot>')
    run("bot.xacro", "joint:=007", "--package", "p=vendor", "--out", "config/bot.yaml")
    monkeypatch.chdir(tmp_path)
    Path("my lab").rename("moved")
    assert load_robot("moved/config/bot.yaml").joints == ("007",)


@pytest.mark.parametrize("name", ["no", "1e3", "a: b # c", "Gelenk_ä", "a&#10;rate: 1"])
def test_names_stay_text(lever, name):
    robot, printed = lever(LEVER.replace("pivot", name).replace(' effort="40"', ""))
    assert robot.joints == (name.replace("&#10;", "\n"),)
    assert robot.spec.rate == 100 and "\nrate" not in printed


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "r.yaml").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        run(IIWA, "--out", tmp_path / "r.yaml")
    assert (tmp_path / "r.yaml").read_text() == "mine"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["absent.urdf"], "absent.urdf: no such file"),
        (["package://pybullet_data/absent.urdf"], "no such file in"),
        ([IIWA, "ur_type=ur5e"], "Accepted: NAME:=VALUE"),
        ([IIWA, "--package", "vendor"], "Accepted: NAME=DIR"),
        ([IIWA, "--package", "vendor=absent"], "absent is not a folder"),
    ],
)
def test_bad_arguments_write_nothing(tmp_path, words, message):
    with pytest.raises(InputError, match=message):
        run(*words, "--out", tmp_path / "r.yaml")
    assert not any(tmp_path.iterdir())

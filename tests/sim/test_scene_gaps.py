"""What a gap does to a scene, and to the sensors that see it."""

from contextlib import closing

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from nextstate.core.errors import InputError
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps import scene_effects as fx
from nextstate.sim.gaps.effects import Payload, Push
from nextstate.sim.gaps.gap import Gap, load_gap
from nextstate.sim.gaps.target import Target

TABLE = {"name": "table", "box": [0.4, 0.4, 0.1], "position": [0.5, 0, 0.05], "rpy": [0, 0, 1]}
BALL = {"name": "ball", "sphere": 0.02, "position": [0, 1, 5], "mass": 0.1, "topic": "ball"}
TOOL = {"link": "z_link", "position": [0.1, 0, -0.09], "sphere": 0.01, "mass": 0.5}


@pytest.fixture(scope="module")
def robot(write_gantry):
    scene = {"tool": TOOL, "objects": [TABLE | {"touch": True}, BALL]}
    return write_gantry(scene, wrench_sensor={"topic": "wrench", "link": "z_link"})


def target_with(robot, *effects, engine="mujoco"):
    return closing(Target(make_engine(engine, robot), Gap().plus(*effects)))


def run(target, robot, ticks, force=(0, 0, 0)):
    for _ in range(ticks):
        target.step(robot.dynamics.gravity(robot.home) + force)


@pytest.mark.parametrize("engine", ["mujoco", "pybullet"])
def test_an_object_is_moved_while_its_effect_lasts_and_a_reset_repeats_the_run(robot, engine):
    moved = fx.ObjectError(name="table", shift=(0, 0.01, -0.005), rpy=(0.02, 0, 0), end=0.1)
    with target_with(robot, moved, engine=engine) as target:
        table, ends = target.true_objects()[0], []
        assert table[:3] == pytest.approx([0.5, 0.01, 0.045])
        normal = Rotation.from_quat(table[3:]).apply([0, 0, 1])
        assert normal == pytest.approx([0, -np.sin(0.02), np.cos(0.02)])
        assert target.objects()[0, :7] == pytest.approx(robot.object_poses[0])  # it has no topic
        for _ in range(2):
            run(target, robot, 20, (1, 0, -1))
            ends.append(np.r_[target.true_state().position, target.true_objects().ravel()])
            assert target.true_objects()[0] == pytest.approx(robot.object_poses[0])
            target.reset(0)
    assert ends[0] == pytest.approx(ends[1], abs=1e-9)


def test_a_pose_comes_late_with_its_age_offset_and_noise(robot):
    sensor = fx.PoseSensor(delay=0.05, position_offset=(0.01, 0, 0), position_noise=0.001)
    with target_with(robot, sensor) as target:
        true, seen = [], []
        for _ in range(80):
            run(target, robot, 1)
            true.append(target.true_objects()[1, :3])
            seen.append(target.objects()[1])
    errors = np.array(seen)[5:, :3] - np.array(true)[:-5]
    assert errors.mean(axis=0) == pytest.approx([0.01, 0, 0], abs=4e-4)
    assert errors.std(axis=0) == pytest.approx([0.001] * 3, rel=0.25)
    assert seen[-1][7] == pytest.approx(0.05)


def test_the_wrist_sensor_bears_the_tool_a_load_and_the_contact(robot):
    effects = Payload(mass=0.2, offset=(0, 0, 0)), fx.WrenchSensor(force_offset=(1, 0, 0))
    with target_with(robot, *effects) as target:
        assert target.sensor_wrench() == pytest.approx([1, 0, -0.7 * 9.81, 0, 0.4905, 0])
        run(target, robot, 30, (0, 0, -10))
        upwards = 10 - 0.5 * 9.81  # the load's weight goes to the table as well
        expected = [1, 0, upwards, 0, -0.1 * (upwards + 0.2 * 9.81), 0]
        assert target.sensor_wrench() == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(("link", "felt"), [("z_link", 4.0), ("x_link", 0.0)])
def test_the_wrist_sensor_feels_a_push_only_beyond_the_wrist(robot, link, felt):
    with target_with(robot, Push(force=(0, 4, 0), link=link)) as target:
        assert target.sensor_wrench()[1] == pytest.approx(felt)


@pytest.mark.parametrize(
    ("effect", "message"),
    [
        ("kind: object, name: cup, friction: 2", "no object 'cup'. Accepted: table, ball"),
        ("kind: object, name: table, mass: 2", "'table' is fixed"),
        ("kind: object, name: table", "changes nothing"),
        ("kind: object, name: table, hardness: 0.5", "hardness.*100"),
        ("kind: pose_sensor, name: table, delay: 0.1", "Give the object a topic"),
    ],
)
def test_an_effect_that_could_do_nothing_is_refused(robot, tmp_path, effect, message):
    (tmp_path / "gap.yaml").write_text(f"effects: [{{{effect}}}]")
    with pytest.raises(InputError, match=message):
        load_gap(tmp_path / "gap.yaml", robot)

"""A gripper: how init finds it, and how hard it grips."""

import numpy as np
import pytest

from nextstate.core.errors import InputError
from nextstate.policy.motion.gripper import Gripper
from nextstate.robot.drafting.robot_file import draft_robot_file
from nextstate.robot.robot import load_robot
from nextstate.runtime.trajectory_file import load_trajectory
from nextstate.sysid.online.grasps import Grasps

PANDA = "package://pybullet_data/franka_panda/panda.urdf"


def drafted(description, folder, kind="effort"):
    path = folder / "robot.yaml"
    path.write_text(draft_robot_file(str(description), path, kind=kind).text())
    return load_robot(path)


def test_init_sets_the_fingers_apart(tmp_path):
    robot = drafted(PANDA, tmp_path)
    assert len(robot.joints) == 7 and robot.gripper_joints == ("panda_finger_joint1",)
    assert robot.commanded == (*robot.joints, "panda_finger_joint1")


@pytest.mark.parametrize(
    ("description", "arm", "gripper"),
    [
        ("so101/so101_new_calib.urdf", 5, "gripper"),
        ("so101/so101_new_calib.xml", 5, "gripper"),
        ("kinova_gen3/gen3_2f85.urdf", 7, "gen3_robotiq_85_left_knuckle_joint"),
    ],
)
def test_and_those_of_real_descriptions(shared_data, tmp_path, description, arm, gripper):
    robot = drafted(shared_data / "robots" / description, tmp_path, "position")
    assert (len(robot.joints), robot.gripper_joints) == (arm, (gripper,))


@pytest.mark.parametrize("kind", ["position", "velocity", "effort"])
def test_it_closes_on_an_object_within_its_limit_and_keeps_its_grip_when_stopped(tmp_path, kind):
    robot = drafted(PANDA, tmp_path, kind)
    gripper, finger, names = Gripper(robot), robot.spec.gripper.joints[0], robot.gripper_joints
    assert gripper.command(True) is None
    position, velocity, forces = 0.04, 0.0, []
    for tick in range(300):
        gripper.measure(names, [position], [velocity])
        gripper.aim(names, [-1.0 if tick < 200 else 0.04])
        (command,) = gripper.command(may_move=tick < 200)
        pull = {
            "position": finger.stiffness * (command - position),
            "velocity": finger.damping * command,
        }
        forces.append(force := pull.get(kind, command + finger.damping * velocity))
        before, position = position, max(position + robot.period * force / finger.damping / 2, 0.02)
        velocity = (position - before) / robot.period
    assert position == 0.02
    servo = {"position": finger.stiffness * 0.02, "velocity": finger.damping * finger.max_velocity}
    limit = min(finger.max_effort, servo.get(kind, np.inf))
    assert 0.9 * limit < -forces[-1] <= 1.001 * limit
    assert forces[-1] == pytest.approx(forces[199])


@pytest.mark.parametrize("has_gripper", [True, False])
def test_a_file_to_play_may_have_the_gripper_s_column(tmp_path, has_gripper):
    robot = drafted(PANDA, tmp_path)
    names = robot.commanded if has_gripper else robot.joints
    rows = [[time, *robot.home, 0.01 * time][: len(names) + 1] for time in range(3)]
    header = ",".join(["time", *(f"{name}.position" for name in names)])
    np.savetxt(tmp_path / "close.csv", rows, delimiter=",", header=header, comments="")
    points = load_trajectory(tmp_path / "close.csv", robot)
    assert points.position.shape == (3, 7)
    assert (
        points.grip.position.tolist() == [[0], [0.01], [0.02]] if has_gripper else not points.grip
    )


def waypoints(folder, robot, *changes):
    """Three at home, a second apart, with cells changed as (row, column, text)."""
    rows = [[str(each) for each in (time, *robot.home, 0.04)] for time in range(3)]
    for row, column, text in changes:
        rows[row][column] = text
    header = ["time", *(f"{name}.position" for name in robot.commanded)]
    (folder / "way.csv").write_text("\n".join(map(",".join, [header, *rows])) + "\n")
    return folder / "way.csv"


def test_an_empty_cell_never_drops_a_waypoint(tmp_path):
    robot = drafted(PANDA, tmp_path)
    points = load_trajectory(waypoints(tmp_path, robot, (1, 1, "0.7"), (1, 8, "")), robot)
    assert (points.position[1, 0], points.grip.position.tolist()) == (0.7, [[0.04]] * 3)
    with pytest.raises(InputError, match="waypoint at 1 s has no position for panda_joint2"):
        load_trajectory(waypoints(tmp_path, robot, (1, 2, "")), robot)


def test_a_grip_in_other_units_is_refused_and_a_late_one_is_noted(tmp_path):
    robot, notes = drafted(PANDA, tmp_path), []
    with pytest.raises(InputError, match="Accepted: rad or m"):
        load_trajectory(waypoints(tmp_path, robot, (1, 8, "40")), robot)
    robot.spec.gripper.joints[0] = robot.spec.gripper.joints[0].model_copy(update={"damping": 2000})
    load_trajectory(waypoints(tmp_path, robot, (1, 8, "0.0")), robot, say=notes.append)
    assert "3.0 s late" in notes[-1]


def test_identification_expects_a_load_once_the_arm_moves_on_after_the_jaws(tmp_path):
    grasps, told = Grasps(drafted(PANDA, tmp_path)), []
    for tick in range(200):
        grasps.measure(np.array([np.interp(tick, [50, 80], [0.04, 0.025])]))
        told += [tick] * grasps.is_carried_off(arm_moves=not 40 < tick < 120)
    assert told == [120]

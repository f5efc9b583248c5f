"""The task, its way in and its way to rest, judged by another library or by plane geometry."""

from contextlib import closing

import numpy as np
import pytest
from collision_tools import IIWA, PANDA, XARM, Judge, initialised, references, rods

from nextstate.policy.tracking.task import random_sines
from nextstate.policy.tracking.workspace import workspace_of

BENT = [0, 0.4, 0, -1.0, 0, 0.5, 0]
SHELF = {"name": "shelf", "box": [0.4, 0.6, 0.02], "position": [0.7, 0, 0.45], "rpy": [0, 0, 0.3]}
POLE = {"name": "pole", "box": [0.02, 0.02, 2], "position": [0.3, 0.45, 1]}


def unchecked_task(robot, seed):
    """Poses of the same sines at the file's full amplitude."""
    sines = random_sines(robot, seed)
    room = 0.8 * np.minimum(robot.home - robot.lower, robot.upper - robot.home)
    scale = np.minimum(robot.spec.policy.amplitude, room) / sines.amplitude.sum(axis=0)
    away = np.array([sines.at(time).position for time in np.arange(0, 60, 0.1)]) - robot.home
    return robot.home + scale * away


@pytest.mark.parametrize(
    ("description", "home", "boxes", "rpy"),
    [
        (PANDA, [0, 0, 0, -0.67, 0, 0.58, 0], [], [0, 0, 0]),  # the hand is by link 5
        (XARM, [0, 0.3, -0.7, 0, 0.4, 0], [], [0, 1.5708, 0]),  # the wrist is by the wall
        (IIWA, BENT, [SHELF, POLE], [0, 0, 0]),
    ],
)
def test_a_task_that_would_collide_is_narrowed(tmp_path, description, home, boxes, rpy):
    scene, mounting = {"objects": boxes}, {"rpy": rpy}
    robot = initialised(tmp_path, description, scene=scene, home=home, mounting=mounting)
    with closing(Judge(robot, boxes)) as judge:
        assert judge.distance(unchecked_task(robot, 0)) < 0
        for seed, speed in ((0, 1.0), (1, 0.4)):
            poses, why = references(robot, seed, speed=speed, every=8)
            assert not why and judge.distance(poses) > 0
        corners = np.random.default_rng(5).choice([-1, 1], (100, len(robot.joints)))
        assert judge.distance(robot.home + corners * workspace_of(robot).amplitude) > 0
    assert workspace_of(robot).amplitude.max() > 0.55  # joints that are not to blame keep theirs


def test_a_task_that_is_clear_keeps_its_amplitude(iiwa):
    assert np.all(workspace_of(iiwa).amplitude == iiwa.spec.policy.amplitude)


def test_init_moves_a_cramped_home(tmp_path):
    robot = initialised(tmp_path, PANDA)
    assert workspace_of(robot).amplitude[:7].min() > 0.4
    with closing(Judge(robot)) as judge:
        assert judge.distance(references(robot, 3, every=8)[0]) > 0.005


def test_from_any_pose_it_goes_clear_or_stays_and_says_why(tmp_path):
    robot = initialised(tmp_path, IIWA, scene={"objects": [POLE]}, home=BENT)
    behind_the_pole = np.array([1.9, 0.9, 0, -1.0, 0, 0.5, 0])
    poses, why = references(robot, 0, behind_the_pole)
    assert "pole" in why and np.all(poses == behind_the_pole)
    starts, arrived = robot.home + np.random.default_rng(0).uniform(-1, 1, (6, 7)), 0
    with closing(Judge(robot, [POLE])) as judge:
        for seed, start in enumerate(s for s in starts if judge.distance([s]) > 0):
            poses, why = references(robot, seed, start, seconds=4.0, every=5)
            assert np.all(poses == start) if why else judge.distance(poses) > 0
            assert np.abs(np.diff(poses[:-5], axis=0)).max(initial=0) < 0.05 * 10  # the speed limit
            arrived += not why
    assert arrived >= 3


def heights(poses, pivot, direction=1):
    """Of the ends of rods."""
    return pivot + direction * 0.3 * np.cos(np.cumsum(poses, axis=1)).cumsum(axis=1)


def test_an_arm_that_lies_on_its_table_gets_up(tmp_path):
    robot = initialised(tmp_path, rods(tmp_path, pivot=0.1), home=[0, 0])
    parked = np.array([np.pi / 2, 0.27])
    assert heights(parked[None], 0.1).min() == pytest.approx(0.02, abs=1e-3)  # the rod's radius
    poses, why = references(robot, 0, parked)
    assert not why and heights(poses, 0.1).min() > 0.019 and heights(poses, 0.1)[-1].min() > 0.3


@pytest.mark.parametrize("rpy", [[0, 0, 0], [0, 1.5708, 0], [3.1416, 0, 0]])
def test_the_plane_turns_with_the_mounting(tmp_path, rpy):
    urdf = rods(tmp_path, pivot=0.1)
    robot = initialised(tmp_path, urdf, home=[0.9, 0.6], mounting={"rpy": rpy})
    assert heights(unchecked_task(robot, 0), 0.1).min() < 0
    corner = robot.home + workspace_of(robot).amplitude
    assert 0.04 < heights(corner[None], 0.1).min() < 0.08


def test_a_pendulum_hangs_freely_until_the_scene_gives_it_a_floor(tmp_path):
    urdf = rods(tmp_path, direction=-1)
    free = initialised(tmp_path, urdf)
    assert not free.home.any() and np.all(workspace_of(free).amplitude == 0.6)
    robot = initialised(tmp_path, urdf, scene={"floor": -0.5}, home=[1.1, 0])
    assert heights(unchecked_task(robot, 0), 0, -1).min() < -0.48
    assert heights(references(robot, 0, seconds=30)[0], 0, -1).min() > -0.48


def test_a_home_in_the_table_moves_nothing_unless_the_scene_takes_the_table_away(tmp_path):
    urdf, home = rods(tmp_path, pivot=0.1), [1.4, 1.5]
    poses, why = references(initialised(tmp_path, urdf, home=home), 0)
    assert "at home, rod2 collides with mounting_plane" in why and np.all(poses == home)
    for scene in ({"mounting_plane": False}, {"ignore": [["mounting_plane", "rod2"]]}):
        poses, why = references(initialised(tmp_path, urdf, scene=scene, home=home), 0)
        assert not why and np.ptp(poses[:, 1]) > 0.5


def test_a_box_around_the_whole_robot_is_not_taken_for_part_of_it(tmp_path):
    room = {"objects": [{"name": "room", "box": [5, 5, 5], "position": [0, 0, 0]}]}
    robot = initialised(tmp_path, rods(tmp_path, pivot=0.1), scene=room)
    assert "collides with room" in references(robot, 0)[1]


def test_without_shapes_it_stays_small_and_above_the_table(tmp_path):
    urdf = rods(tmp_path, pivot=0.1, shaped=False)
    robot = initialised(tmp_path, urdf, home=[0, 0])
    assert np.all(workspace_of(robot).amplitude == 0.2)
    robot = initialised(tmp_path, urdf, home=[0.9, 0.6], policy={"blind_amplitude": 0.6})
    assert heights(references(robot, 0, seconds=30)[0], 0.1).min() > 0.03


@pytest.mark.parametrize(
    ("file", "args"),
    [
        ("ur_description/urdf/ur.urdf.xacro", {"name": "ur", "ur_type": "ur5e"}),
        ("so101/so101_new_calib.xml", {}),
    ],
)
def test_vendors_arms_without_their_meshes_stay_above_the_table(shared_data, tmp_path, file, args):
    robot = initialised(tmp_path, shared_data / "robots" / file, args)
    poses, why = references(robot, 0, seconds=20, every=10)
    assert not why and 0.1 < np.abs(poses - robot.home).max() <= 0.21
    assert min(robot.dynamics.joint_frames(pose)[1:, 2, 3].min() for pose in poses) > 0.1


def test_an_mjcf_capsule_has_its_round_ends(tmp_path):
    (tmp_path / "rod.xml").write_text(
        '<mujoco><worldbody><body name="rod"><joint name="j" axis="0 1 0"/>'
        '<geom type="capsule" size="0.05" fromto="0 0 0 0 0 -0.3"/></body></worldbody></mujoco>'
    )
    robot = initialised(tmp_path, tmp_path / "rod.xml", scene={"floor": -0.4})
    assert workspace_of(robot).checker.distance(robot.home, 0) == pytest.approx(0.05, abs=1e-4)

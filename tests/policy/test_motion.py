"""A user's trajectories and set-points, through the whole loop in process."""

from contextlib import closing

import numpy as np
import pinocchio
import pytest

from nextstate.core.ticks import EpisodePlan
from nextstate.policy.motion.execution import Code, RefusalError
from nextstate.policy.motion.path import Path, Points
from nextstate.policy.motion.planning import Present, TrajectoryPlanner
from nextstate.policy.motion.profiles import MotionLimits, at_rest
from nextstate.robot.drafting.robot_file import draft_robot_file
from nextstate.robot.robot import load_robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps.gap import Gap

SIGNS = np.array([1, 0.5, -0.7, 0.8, 1, -1, 1])


def wave(robot, time):
    return robot.home + 0.3 * (1 - np.cos(np.pi * np.asarray(time)[..., None] / 2)) * SIGNS


class Arm:
    def __init__(self, robot, rig):
        self.robot, self.rig, self.commander = robot, rig, rig.planner.commander
        self.planner, self.steps = TrajectoryPlanner(robot), []
        rig.reset(0)
        rig.planner.hold()
        self.run(0.3)

    def run(self, seconds):
        self.steps += [self.rig.tick() for _ in range(round(seconds / self.robot.period))]
        assert self.rig.monitor.mode.in_control, self.rig.monitor.reason

    def send(self, points, start=None):
        execution = self.planner.follow(points, self.commander.present, start)
        self.commander.submit(execution)
        return execution

    @property
    def now(self):
        return self.steps[-1].measurement.stamp

    @property
    def state(self):
        return self.steps[-1].measurement.state

    @property
    def references(self):
        return np.array([step.reference.position for step in self.steps])

    @property
    def acceleration(self):
        """The reference's largest so far."""
        return np.abs(np.diff(self.references, 2, axis=0)).max() / self.robot.period**2


@pytest.fixture
def arm(iiwa):
    with closing(InProcessRig(iiwa, Gap())) as rig:
        yield Arm(iiwa, rig)


@pytest.mark.parametrize("fields", [1, 2, 3])
def test_a_path_has_the_spline_of_the_fields_given(iiwa, fields):
    """Linear, cubic and quintic splines reproduce polynomials of their degree."""
    polynomial = np.polynomial.Polynomial([0.1, 0.2, -0.1, 0.05, 0.02, -0.01][: 2 * fields])
    time = np.array([0.0, 1.0, 2.5])
    rows = [np.outer(polynomial.deriv(order)(time), SIGNS) for order in range(fields)]
    path = Path.through(Points(time, *rows), MotionLimits.of(iiwa))
    for at in (0.4, 1.7):
        assert path.at(at).position == pytest.approx(polynomial(at) * SIGNS)
    assert np.abs(path.at(path.end - 1e-6).velocity).max() < 1e-3  # it brakes after the last point


def test_a_planner_s_points_are_followed_to_the_end(arm, iiwa):
    time = np.arange(0, 2.01, 0.1)
    execution = arm.send(Points(time, wave(iiwa, time)))
    arm.run(2.5)
    assert execution.result == (Code.SUCCESSFUL, "")
    assert execution.tracking_rms < 2e-3
    assert arm.state.position == pytest.approx(wave(iiwa, 2.0), abs=1e-3)


def test_a_stamped_trajectory_waits_for_its_time(arm, iiwa):
    time = np.arange(0, 1.01, 0.1)
    arm.send(Points(time, wave(iiwa, time)), arm.now + 1.0)
    arm.run(0.9)
    assert np.ptp(arm.references, axis=0).max() < 5e-3
    arm.run(0.9)
    assert arm.references[-1] == pytest.approx(wave(iiwa, 0.8), abs=5e-3)


def test_a_new_trajectory_replaces_the_old_without_a_jerk(arm, iiwa):
    time = np.arange(0, 4.01, 0.1)
    first = arm.send(Points(time, wave(iiwa, time)))
    arm.run(1.0)
    second = arm.send(Points(np.array([1.5]), iiwa.home[None]))
    arm.run(2.5)
    assert "replaced" in first.result[1] and second.result[0] is Code.SUCCESSFUL
    assert arm.acceleration < 13


def test_overlapping_chunks_are_followed_and_the_last_one_is_braked(arm, iiwa):
    start, rng = arm.now, np.random.default_rng(0)
    for _ in range(4):
        time = np.arange(0, 0.6, 1 / 30)
        arm.send(Points(time, wave(iiwa, arm.now - start + time) + rng.normal(0, 0.01, 7)))
        arm.run(0.25)
    arm.run(1.0)
    assert arm.state.position == pytest.approx(wave(iiwa, 0.75 + time[-1]), abs=0.06)
    assert np.abs(arm.state.velocity).max() < 0.01 and arm.acceleration < 25


def test_cancelling_brakes(arm, iiwa):
    time = np.arange(0, 4.01, 0.1)
    execution = arm.send(Points(time, wave(iiwa, time)))
    arm.run(1.0)
    execution.is_cancelled = True
    arm.run(1.0)
    assert arm.state.position == pytest.approx(wave(iiwa, 1.0), abs=0.05)
    assert "cancelled" in execution.result[1]


def test_a_path_tolerance_that_is_broken_ends_it(arm, iiwa):
    execution = arm.send(Points(np.array([1.0]), wave(iiwa, [2.0])))
    execution.tolerances.path[0, 3] = 1e-9
    arm.run(0.5)
    assert execution.result[0] is Code.PATH_TOLERANCE_VIOLATED
    assert iiwa.joints[3] in execution.result[1]


@pytest.mark.parametrize(
    ("time", "move", "words"),
    [
        (4.0, 3.5, r"at 3\.\d+ s, lbr_iiwa_joint_1 leaves its position limits"),
        (0.15, 1.9, r"at 0\.\d+ s, lbr_iiwa_joint_1 (moves at|needs an effort|nears)"),
        (0.0, 1.0, "lbr_iiwa_joint_1 would have to jump"),
        (1.0, np.nan, "not finite"),
        (1e5, 0.1, "Accepted: 3600"),
    ],
)
def test_what_breaks_a_limit_is_refused_with_the_time_and_the_joint(iiwa, time, move, words):
    points = Points(np.array([time]), iiwa.home[None] + move * np.eye(7)[:1])
    with pytest.raises(RefusalError, match=words):
        TrajectoryPlanner(iiwa).follow(points, Present(0.0, at_rest(iiwa.home)))


@pytest.fixture(scope="module")
def beside_a_post(iiwa, tmp_path_factory):
    place = iiwa.tool_position(iiwa.home + np.eye(7)[0]).round(3).tolist()
    file = tmp_path_factory.mktemp("scene") / "scene.yaml"
    file.write_text(f"objects: [{{name: post, box: [0.1, 0.1, 0.4], position: {place}}}]")
    return iiwa.in_scene(file)


def test_a_collision_is_refused(beside_a_post, iiwa):
    points = Points(np.array([0.0, 2.0]), iiwa.home + np.outer([0, 2], np.eye(7)[0]))
    with pytest.raises(RefusalError, match=r"at 0\.\d+ s, .*post"):
        TrajectoryPlanner(beside_a_post).checked(points)


def test_a_stream_stops_short_of_a_collision_and_comes_away_again(beside_a_post, iiwa):
    with closing(InProcessRig(beside_a_post, Gap())) as rig:
        arm = Arm(beside_a_post, rig)
        arm.commander.stream(iiwa.home + 2 * np.eye(7)[0], 0.0)
        arm.run(2.0)
        assert "post" in arm.commander.obstruction
        assert 0.3 < arm.references[:, 0].max() - iiwa.home[0] < 0.95
        arm.commander.stream(iiwa.home, 0.0)
        arm.run(1.5)
        assert arm.state.position == pytest.approx(iiwa.home, abs=2e-3)


@pytest.mark.parametrize("rate", [5, 15, 500])
def test_a_jittery_stream_is_followed_smoothly_and_ends_at_rest(arm, iiwa, rate):
    sent = np.arange(0, 3, 1 / rate)
    arrivals = arm.now + sent + np.random.default_rng(0).uniform(0, 0.3 / rate, len(sent))
    first, start = len(arm.steps), arm.now
    for _ in range(380):
        for index in np.flatnonzero((arm.now < arrivals) & (arrivals <= arm.now + iiwa.period)):
            arm.commander.stream(wave(iiwa, sent[index]), arm.now + iiwa.period - arrivals[index])
        arm.run(iiwa.period)
    time = np.array([step.measurement.stamp for step in arm.steps[first : first + 300]]) - start
    lags = np.arange(0, 0.4, 0.005)
    errors = [np.std(arm.references[first:][:300] - wave(iiwa, time - lag)) for lag in lags]
    assert min(errors) < 0.01 and lags[np.argmin(errors)] < 0.08 + 1.1 / rate
    assert arm.state.position == pytest.approx(wave(iiwa, sent[-1]), abs=1e-3)
    assert arm.acceleration < 12.5


def test_a_step_beyond_a_limit_ends_just_inside_it(arm, iiwa):
    arm.commander.stream(np.array([*[np.nan] * 6, 50.0]), 0.0)
    arm.run(5.0)
    assert iiwa.upper[6] - 0.02 < arm.state.position[6] < iiwa.upper[6]
    assert arm.state.position[:6] == pytest.approx(iiwa.home[:6], abs=2e-3)


@pytest.mark.parametrize("shift", [(-0.1, 0.15, -0.1), (2.0, 0.0, 0.0)])
def test_a_pose_is_reached_or_else_stretched_for(arm, iiwa, shift):
    link = arm.commander.poses.link
    pose = iiwa.dynamics.link_pose(iiwa.home, link)[0].copy()
    target = pinocchio.SE3(pose.rotation, pose.translation + shift)
    arm.commander.stream(target, 0.0)
    arm.run(3.0)
    missed = iiwa.dynamics.link_pose(arm.state.position, link)[0].translation - target.translation
    assert np.linalg.norm(missed) < (1e-3 if shift[0] < 1 else 1.9)
    assert np.abs(arm.state.velocity).max() < 0.05 and arm.acceleration < 12.5


def test_nothing_is_followed_during_an_episode_nor_kept_for_later(arm, iiwa):
    arm.rig.planner.begin(EpisodePlan(0, 0.3))
    arm.commander.stream(iiwa.home + 1.0, 0.0)
    arm.run(2.0)
    assert not arm.commander.is_active
    assert np.abs(arm.state.position - iiwa.home).max() < 0.5


def test_steps_of_a_pose_stop_no_arm_whose_wrist_is_weak_and_whose_speed_limit_is_low(tmp_path):
    path = tmp_path / "panda.yaml"
    path.write_text(
        draft_robot_file("package://pybullet_data/franka_panda/panda.urdf", path).text()
    )
    with closing(InProcessRig(robot := load_robot(path), Gap())) as rig:
        arm = Arm(robot, rig)
        arm.send(Points(np.array([2.0]), np.array([[0, -0.3, 0, -2, 0, 1.8, 0.7]])))
        arm.run(2.2)
        for x in (0.45, 0.65, 1.5, 0.45):
            pose = arm.commander.poses.target(np.array([x, 0, 0.4]), np.array([1.0, 0, 0, 0]), "")
            arm.commander.stream(pose, 0.0)
            arm.run(2.5)
            assert not arm.commander.obstruction
        assert not rig.monitor.take_alarms()


def test_a_point_that_is_due_at_once_is_checked_from_where_the_arm_is(iiwa):
    near = iiwa.home + (iiwa.upper[0] - 0.05) * np.eye(7)[0]
    beyond = Points(np.array([0.05]), near[None] + 0.2 * np.eye(7)[0])
    with pytest.raises(RefusalError, match="leaves its position limits"):
        TrajectoryPlanner(iiwa).follow(beyond, Present(0.0, at_rest(near)))


def test_a_jump_between_two_checked_samples_is_refused(iiwa):
    poses = iiwa.home + np.outer([0, 0, 1, 1], np.eye(7)[0])
    with pytest.raises(RefusalError, match=r"at 1\.00 s"):
        TrajectoryPlanner(iiwa).checked(Points(np.array([0, 1.003, 1.004, 2]), poses))


def test_a_last_point_too_fast_to_brake_is_refused(iiwa):
    with pytest.raises(RefusalError, match="beyond its max_velocity"):
        TrajectoryPlanner(iiwa).checked(Points(np.ones(1), iiwa.home[None], np.full((1, 7), 1e6)))


def test_a_gripper_waits_for_its_first_point(iiwa):
    points = Points(np.array([3.0]), iiwa.home[None], grip=Points(np.array([3.0]), np.ones((1, 1))))
    execution = TrajectoryPlanner(iiwa).follow(points, Present(0.0, at_rest(iiwa.home)))
    assert execution.grip_at(2.9) is None and execution.grip_at(3.0) == 1


def test_a_stream_that_comes_back_far_away_is_joined_gently(arm, iiwa):
    arm.commander.stream(iiwa.home, 0.0)
    arm.run(1.0)
    arm.commander.stream(iiwa.home + 2 * np.eye(7)[0], 0.0)
    arm.run(1.5)
    fastest = np.abs(np.diff(arm.references, axis=0)).max() / iiwa.period
    assert 0.2 < fastest / iiwa.max_velocity[0] < 0.35

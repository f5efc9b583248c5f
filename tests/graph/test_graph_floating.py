"""A floating robot through the graph, every node a process."""

from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
import pytest
from geometry_msgs.msg import Twist, TwistStamped
from rich.console import Console

from nextstate.core.ticks import DIRECT, Base, EpisodePlan, Imu, Outcome
from nextstate.runtime.dashboard import Dashboard, NodeReport
from nextstate.runtime.in_process import InProcessRig
from nextstate.runtime.parts import make_identifier
from nextstate.runtime.preflight.base import check_base
from nextstate.runtime.preflight.survey import Sensor, Survey
from nextstate.runtime.ros_support import start_simulated_rig
from nextstate.sim.gaps.effects import Push, SensorNoise
from nextstate.sim.gaps.gap import Gap
from nextstate_ros import base_wire, topics
from nextstate_ros.hardware import check_for_hardware

GAP = Gap(effects=[SensorNoise(position=1e-4), Push(force=(0, 90, 0), start=1.5)])
LEAN = 0.2  # rad of command for each m/s or rad/s


@pytest.fixture(scope="module")
def rig(stool, domain, tmp_path_factory):
    gap = tmp_path_factory.mktemp("gap") / "gap.yaml"
    gap.write_text(GAP.to_yaml())
    with closing(start_simulated_rig(stool.path, gap, "")) as started:
        yield started


@contextmanager
def steering(rig, message):
    client = rig._client
    publisher = client.node.create_publisher(type(message), "cmd_vel", 1)
    timer = client.node.create_timer(0.02, lambda: publisher.publish(message))
    assert client.wait_until(publisher.get_subscription_count, 120)
    client.pause(0.2)
    yield
    client.node.destroy_timer(timer)
    client.node.destroy_publisher(publisher)


def test_an_episode_that_ends_in_a_fall_is_the_same_bit_for_bit(rig, stool, tmp_path):
    plan = EpisodePlan(seed=3, duration=4.0, exploration=1.0, velocity=(0.5, 0.0, -0.3))
    alarms = []
    rig._client.listen(topics.ALARM, lambda message: alarms.append(message.data))
    with closing(InProcessRig(stool, GAP)) as in_process:
        ours, theirs = (r.run_episode(plan, tmp_path / r.transport) for r in (rig, in_process))
    assert ours.outcome is theirs.outcome is Outcome.INTERRUPTED
    for signal in ("time", "position", "command", "base", "imu"):
        np.testing.assert_array_equal(getattr(ours.log, signal), getattr(theirs.log, signal))
    assert ours.log.time[-1] > 1.5
    np.testing.assert_array_equal(ours.log.command[-1], ours.log.position[-1])
    assert rig._client.wait_until(lambda: any("fallen" in alarm for alarm in alarms), 120)


def test_odometry_is_published_and_an_estimating_stack_does_not_listen(rig):
    node = rig._client.node
    assert rig._client.wait_until(lambda: node.count_subscribers("imu"), 120)
    assert (node.count_publishers("odom"), node.count_subscribers("odom")) == (1, 0)


@pytest.mark.parametrize("kind", [Twist, TwistStamped])
def test_cmd_vel_steers_within_the_tasks_ranges(rig, kind, tmp_path):
    message = kind()
    twist = getattr(message, "twist", message)
    twist.linear.x, twist.linear.y, twist.angular.z = 0.7, -9.0, 0.4
    with steering(rig, message):
        log = rig.run_episode(EpisodePlan(duration=0.4, layers=DIRECT), tmp_path / "bag").log
    assert np.isclose(log.command[:, :3], LEAN * np.array([0.7, -0.5, 0.4])).all(axis=1).any()


def test_after_the_driver_has_left_a_new_episode_has_its_own_command(rig, tmp_path):
    rig._client.pause(1.0)
    plan = EpisodePlan(duration=0.2, layers=DIRECT, velocity=(0.3, 0.0, 0.0))
    log = rig.run_episode(plan, tmp_path / "bag").log
    np.testing.assert_allclose(log.command[5, :3], [LEAN * 0.3, 0, 0])


def test_odometry_has_its_twist_in_the_bases_frame(stool):
    facing_y = np.array([1, 2, 0.3, 0, 0, 0.5**0.5, 0.5**0.5, 0, 1.5, 0, 0, 0, 0.2])
    message = base_wire.odom_message(stool, 1.0, Base.of(facing_y))
    assert (message.twist.twist.linear.x, message.child_frame_id) == (pytest.approx(1.5), "seat")
    np.testing.assert_allclose(base_wire.base_of(message).row(), facing_y, atol=1e-12)


def test_an_imu_without_an_orientation_is_unusable(stool):
    level = np.array([0, 0, 0, 1, 0, 0, 0, 0, 0, 9.81])
    message = base_wire.imu_message("base", 1.0, Imu.of(level))
    np.testing.assert_array_equal(base_wire.imu_of(message).row(), level)
    message.orientation_covariance[0] = -1
    assert base_wire.imu_of(message) is None
    for broken in (0 * level, level + np.nan):
        assert base_wire.imu_of(base_wire.imu_message("base", 1.0, Imu.of(broken))) is None


def test_hardware_takes_a_floating_robot_with_a_policy(stool):
    check_for_hardware(stool)


@pytest.mark.parametrize(
    ("imu", "height", "every", "failing"),
    [
        ([0, 0, 0, 1, 0, 0, 0, 0, 0, 9.8], 0.28, 1, []),
        ([0, 0, 0, 1, 0, 0, 0, 0, 0, 1.0], 0.28, 1, ["imu_acceleration"]),
        (
            [1, 0, 0, 0, 0, 0, 0, 0, 0, 9.8],
            0.28,
            1,
            ["imu_orientation", "imu_acceleration", "odom_pose"],
        ),
        ([0, 0, 0, 1, 0, 0, 0, 0, 0, 9.8], 0.0, 1, ["odom_pose"]),
        ([0, 0, 0, 1, 0, 0, 0, 0, 0, 9.8], 0.28, 2, ["imu", "odom"]),
    ],
    ids=["good", "in g", "wxyz", "planar odometry", "slow"],
)
def test_check_judges_the_bases_sensors(write_stool, imu, height, every, failing):
    times = np.arange(0, 1, 0.02)[::every]
    heard = Sensor("/imu", times, [np.array(imu, float)] * len(times))
    odom = replace(heard, rows=[Base.upright(height).row()] * len(times))
    survey = Survey("0", "/", "", "", "", ended=1.0, imu=heard, odom=odom)
    findings = check_base(write_stool(base={"state": "odom"}), survey)
    assert [each.check for each in findings if each.status == "fail"] == failing
    assert "does not balance" in findings[-1].detail


def test_watch_shows_a_floating_robots_parameters(stool):
    with closing(make_identifier(stool)) as identifier:
        names, estimate = identifier.names, identifier.estimate(0)
    board, console = Dashboard(""), Console(width=80)
    board.on_report(
        "/sysid", NodeReport(0.0, 0, "", {"model": "none", "delay_s": "0", "lag_s": "0"})
    )
    board.on_estimate(names, estimate.values, estimate.deviations)
    with console.capture() as screen:
        console.print(board.render(0.0))
    assert names[0] in screen.get()

"""A user's motion over ROS, on a stand-in with a gripper behind one controller. One graph."""

import json
import subprocess
import time

import numpy as np
import pytest
from builtin_interfaces.msg import Duration
from geometry_msgs.msg import PoseStamped
from graph_tools import Command, write_robot
from sensor_msgs.msg import JointState
from stand_in_tools import Operator, nextstate, stand_in
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from nextstate.logs.reading import read_log
from nextstate.robot.robot import load_robot
from nextstate.runtime.trajectory_file import load_trajectory
from nextstate_bringup.viewing import MotionWatcher
from nextstate_ros import topics

JAW = """<link name="jaw"><inertial><mass value="0.05"/>
  <inertia ixx="1e-4" iyy="1e-4" izz="1e-4" ixy="0" ixz="0" iyz="0"/></inertial></link>
  <joint name="gripper" type="revolute"><parent link="lower"/><child link="jaw"/>
  <origin xyz="0 0 -0.4"/><axis xyz="0 0 1"/>
  <limit lower="-0.5" upper="1" effort="20" velocity="30"/></joint></robot>"""
GRIP, STIFFNESS = 8.0, 100.0


@pytest.fixture(scope="module")
def robot(tmp_path_factory):
    """The file lets the jaw close further than it can, as on an object."""
    safety = {"max_input_age": 1.5, "stop_action": {"kind": "trigger", "service": "brake"}}
    robot = write_robot(tmp_path_factory.mktemp("arm"), "position", safety=safety)
    urdf = robot.description.path
    urdf.write_text(urdf.read_text().replace("</robot>", JAW))
    jaw = {"name": "gripper", "lower": -2, "upper": 1, "max_velocity": 3, "max_effort": GRIP}
    gripper = {"joints": [jaw | {"stiffness": STIFFNESS, "damping": 10}]}
    robot.path.write_text(f"{robot.path.read_text()}gripper: {json.dumps(gripper)}\n")
    return load_robot(robot.path)


@pytest.fixture(scope="module")
def graph(domain, robot):
    options = ("--rotors", 0.7, 1.4, "--pose", 0.3, -0.3, 0.0, "--payload", 0.2)
    bag = robot.path.with_name("bag")
    with (
        stand_in(robot.with_gripper_as_joints(), *options),
        Command("hardware", robot=robot.path, layout="single", record=bag) as command,
    ):
        yield command.wait_until_up()


@pytest.fixture(scope="module")
def operator(graph):
    with Operator() as operator:
        operator.arm()
        yield operator


def send(operator, topic, message):
    publisher = operator.node.create_publisher(topic.type, topic.name, 10)
    operator.until(publisher.get_subscription_count)
    operator.pause(0.3)  # the other side has to find the publisher too
    publisher.publish(message)
    return publisher


def trajectory(names, *points):
    rows = [JointTrajectoryPoint(positions=q, time_from_start=Duration(sec=t)) for t, q in points]
    return JointTrajectory(joint_names=names, points=rows)


def arrives(operator, pose):
    operator.until(lambda: np.allclose(operator.truth[-1].position[: len(pose)], pose, atol=0.02))


def test_a_trajectory_in_any_joint_order(operator):
    send(operator, topics.JOINT_TRAJECTORY, trajectory(["elbow", "shoulder"], (1, [0.2, 0.6])))
    arrives(operator, [0.6, 0.2])


def test_a_bad_one_is_refused_with_its_reason(graph, operator):
    send(operator, topics.JOINT_TRAJECTORY, trajectory(["elbow", "shoulder"], (9, [40.0, 0.0])))
    operator.until(lambda: "elbow leaves its position limits" in graph.output)
    assert operator.in_control


def test_set_points_for_joints_and_for_the_tool(operator, robot):
    send(operator, topics.TARGET_JOINT, JointState(position=[0.2, 0.4]))
    arrives(operator, [0.2, 0.4])
    wanted, message = robot.dynamics.link_pose(np.array([0.5, 0.1]), "lower")[0], PoseStamped()
    place, turn = message.pose.position, message.pose.orientation
    place.x, place.y, place.z = wanted.translation.tolist()
    turn.y, turn.w = np.sin(0.3), np.cos(0.3)
    send(operator, topics.TARGET_POSE, message)
    arrives(operator, [0.5, 0.1])


def test_the_gripper_stalls_at_its_limit_and_the_arm_goes_on(operator):
    send(operator, topics.TARGET_JOINT, JointState(name=["gripper"], position=[-2.0]))
    operator.until(lambda: operator.truth[-1].position[2] < -0.49)
    operator.until_at_rest()
    last = operator.truth[-1]
    assert STIFFNESS * (last.position[2] - last.effort[2]) == pytest.approx(GRIP, rel=0.1)
    assert operator.in_control


def test_play_goes_to_the_start_and_follows_with_the_gripper(operator, robot, tmp_path):
    file = tmp_path / "waypoints.csv"
    file.write_text(
        "time,gripper.position,elbow.position,shoulder.position\n0,0,0,0.3\n1,0.4,-0.3,0\n"
    )
    with nextstate("play", file, "--robot", robot.path, "--json", stdout=subprocess.PIPE) as play:
        operator.until(lambda: play.poll() is not None)
        result = json.load(play.stdout)
    assert result["stopped"] is None and result["tracking_rms"] < 0.1
    arrives(operator, [0.0, -0.3, 0.4])


def test_the_bag_has_the_grasp_and_reads_as_the_arm_s_alone(operator, robot):
    operator.pause(1.0)
    bag = robot.path.with_name("bag")
    both, arm = read_log(bag, robot.with_gripper_as_joints()), read_log(bag, robot)
    closed = min(each.position[2] for each in operator.truth)
    assert np.nanmin(both.position[:, 2]) == pytest.approx(closed, abs=0.05)
    assert arm.position.shape[1] == 2 and np.isfinite(arm.command[-1]).all()
    assert load_trajectory(bag, robot).grip.position.min() == pytest.approx(-2.0)


def test_the_viewer_is_fed(operator, robot):
    watcher, deadline = MotionWatcher(robot, ""), time.monotonic() + 60
    while not (
        (now := watcher.listen(0.2))
        and now.reference is not None
        and now.mode in ("running", "caution")
    ):
        assert time.monotonic() < deadline
    watcher.close()
    assert now.position == pytest.approx(now.reference, abs=0.05)


def test_the_action_succeeds_gives_feedback_refuses_and_is_cancelled(operator):
    action = pytest.importorskip("control_msgs.action").FollowJointTrajectory
    from rclpy.action import ActionClient

    client, feedback = ActionClient(operator.node, action, "follow_joint_trajectory"), []
    operator.until(client.server_is_ready)

    def answer(future):
        operator.until(future.done)
        return future.result()

    def start(*point, names=("shoulder", "elbow")):
        goal = action.Goal(trajectory=trajectory(list(names), point))
        return answer(client.send_goal_async(goal, feedback.append))

    done = answer(start(1, [0.4, 0.1]).get_result_async())
    assert (done.status, done.result.error_code) == (4, 0) and len(feedback) > 3
    refused = answer(start(1, [0.0], names=["knee"]).get_result_async())
    assert (refused.status, refused.result.error_code) == (6, -2)
    long = start(100, [3.0, 0.1])
    operator.more(feedback, 3)
    assert answer(long.cancel_goal_async()).goals_canceling
    assert answer(long.get_result_async()).status == 5
    client.destroy()


def test_a_stop_ends_a_trajectory_and_arming_does_not_resume_it(graph, operator):
    send(operator, topics.JOINT_TRAJECTORY, trajectory(["shoulder", "elbow"], (20, [-6.0, 0.0])))
    operator.until_moving()
    operator.trigger("monitor/stop")
    operator.until(lambda: "joint_trajectory has ended: the monitor" in graph.output)
    operator.until_at_rest()
    operator.arm()
    since = len(operator.truth)
    operator.more(operator.truth, 75)
    assert operator.travel(since) < 0.05

"""A quadruped that takes gains, driven by a gamepad and the command line."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from graph_tools import Command, Probe
from nextstate_msgs.srv import SelectPolicy
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import Joy
from std_msgs.msg import Float64MultiArray

from nextstate.core.ticks import Imu
from nextstate.robot.drives import joint_command
from nextstate_monitor.sender import CommandSender
from nextstate_ros import base_wire, topics, wire
from nextstate_ros.settings import Settings


def nextstate(*words):
    command = [sys.executable, "-m", "nextstate", *words, "--json"]
    return json.loads(subprocess.run(command, capture_output=True, text=True).stdout)


def test_a_gamepad_stands_walks_switches_lowers_and_damps(dog):
    with (
        Command("sim", robot=dog.path, start="passive", lockstep="true", layout="single") as graph,
        Probe() as probe,
    ):
        modes, commands = probe.collect(topics.MODE), probe.collect(wire.command_topic(dog))
        bases, pad = probe.collect(topics.BASE_ESTIMATE), Joy(axes=[0.0] * 4, buttons=[0] * 7)
        joy = probe.node.create_publisher(Joy, "joy", 10)
        graph.wait_until_up()
        probe.until(lambda: joy.get_subscription_count() == 2 and len(bases) > 5)
        probe.node.create_timer(0.02, lambda: joy.publish(pad))

        def press(button, done):
            for pad.buttons[button] in (0, 1):
                probe.pause(0.2)
            probe.until(done)
            pad.buttons[button] = 0

        assert (bases[-1].pose.pose.position.z < 0.15, commands) == (True, [])
        press(0, lambda: "posture: standing\n" in graph.output)
        press(2, lambda: modes[-1].data == "running")
        probe.until(lambda: bases[-1].pose.pose.position.z > 0.24)
        pad.axes[1] = 1.0
        probe.until(lambda: commands[-1].position[1] == pytest.approx(0.9))
        press(3, lambda: commands[-1].stiffness[0] == 45)
        assert "Accepted: default, squat" in nextstate("walk", "gallop")["reason"]
        press(0, lambda: modes[-1].data == "disarmed")
        probe.until(lambda: bases[-1].pose.pose.position.z < 0.15)

        assert not probe.call(SelectPolicy, "policy/select", SelectPolicy.Request()).success
        assert nextstate("stand") == {"ok": True, "reason": "standing up"}
        press(1, lambda: modes[-1].data == "fallback")
        probe.until(lambda: not any(commands[-1].stiffness))


def test_a_joint_command_is_read_by_name_and_only_if_it_is_sound(dog):
    message = wire.joint_command_message(dog, joint_command(dog, dog.home, dog.at_rest(), None))
    message.name, message.position = message.name[::-1], message.position[::-1]
    np.testing.assert_array_equal(wire.joint_command_of(dog, message).position, dog.home)
    for field, value in (("damping", -1.0), ("effort", np.nan)):
        getattr(message, field)[3] = value
        assert wire.joint_command_of(dog, message) is None
        getattr(message, field)[3] = 0.0
    message.velocity = []
    assert wire.joint_command_of(dog, message) is None


def test_a_live_imu_is_turned_unless_it_is_in_the_bases_frame(write_dog):
    robot = write_dog(site='<site name="imu" euler="0 0 1.5707963"/>')
    quarter = Rotation.from_euler("z", np.pi / 2).as_quat()
    rolling = Imu(quarter, np.array([0.0, -1.0, 0.0]), np.array([0.0, 0.0, 9.81]))
    level = replace(rolling, orientation=np.eye(4)[3], angular_velocity=np.eye(3)[0])
    for frame, simulated, wanted in (
        ("imu", False, level),
        ("trunk", False, rolling),
        ("imu", True, rolling),
    ):
        read = base_wire.ImuReader(robot, simulated)(base_wire.imu_message(frame, 1.0, rolling))
        np.testing.assert_allclose(read.row(), wanted.row(), atol=1e-6)


def test_a_ros2_control_robot_gets_each_field_on_its_own_controller(write_dog):
    named = {"stiffness": "kp/commands", "damping": "kd/commands", "velocity": "dq/commands"}
    robot = write_dog(command={"kind": "position", "topic": "q/commands", "gain_topics": named})
    with Probe() as probe:
        node = probe.node
        node.robot, node.settings = robot, Settings()
        node.publisher = lambda topic: node.create_publisher(topic.type, topic.name, topic.qos)
        sender = CommandSender(node)
        assert "no controller listens" in sender.problem
        heard = [
            probe.collect(topics.Topic(f"{name}/commands", Float64MultiArray, topics.QUEUED))
            for name in ("q", "kp", "kd", "dq")
        ]
        probe.until(lambda: sender.problem is None)
        command, state = robot.home + 0.1, robot.at_rest()
        sender.send(command, state, joint_command(robot, command, state, None, robot.home))
        probe.until(lambda: all(heard))
    wanted = [command, [30] * 12, [1] * 12, [0] * 12]  # the correction is folded into the position
    np.testing.assert_allclose([messages[0].data for messages in heard], wanted)

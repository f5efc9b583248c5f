"""A gripper that takes velocities on a topic of its own. The test plays its driver."""

import json

from graph_tools import Command, is_gone, write_robot
from sensor_msgs.msg import JointState
from stand_in_tools import Operator, stand_in
from std_msgs.msg import Float64MultiArray
from test_stand_in_motion import JAW, send

from nextstate.robot.robot import load_robot
from nextstate_ros import topics

SPEEDS = topics.Topic("jaw_speeds", Float64MultiArray, topics.QUEUED)


def test_it_is_driven_apart_from_the_arm_and_left_at_rest(domain, tmp_path):
    safety = {"max_input_age": 1.5, "stop_action": {"kind": "trigger", "service": "brake"}}
    arm = write_robot(tmp_path / "arm", "position", safety=safety)
    file = write_robot(tmp_path / "whole", "position", safety=safety)
    urdf = file.description.path
    urdf.write_text(urdf.read_text().replace("</robot>", JAW))
    jaw = {"name": "gripper", "lower": -0.5, "upper": 1, "max_velocity": 3, "max_effort": 8}
    gripper = {
        "joints": [jaw | {"stiffness": 100, "damping": 10}],
        "command": {"kind": "velocity", "interface": "forward", "topic": SPEEDS.name},
    }
    file.path.write_text(f"{file.path.read_text()}gripper: {json.dumps(gripper)}\n")
    options = ("--rotors", 0.7, 1.4, "--pose", 0.3, -0.3, "--payload", 0.2)
    with stand_in(arm, *options), Operator() as operator:
        speeds, states = operator.collect(SPEEDS), load_robot(file.path).spec.state_topic
        driver = operator.node.create_publisher(JointState, states, 10)

        def report_a_stalled_jaw():
            message = JointState(name=["gripper"], position=[0.5], velocity=[0.0])
            message.header.stamp = operator.node.get_clock().now().to_msg()
            driver.publish(message)

        operator.node.create_timer(0.05, report_a_stalled_jaw)
        with Command("hardware", robot=file.path, layout="single") as command:
            command.wait_until_up()
            operator.pause(1.0)
            operator.arm()
            send(operator, topics.TARGET_JOINT, JointState(name=["gripper"], position=[-0.5]))
            operator.until(lambda: speeds and speeds[-1].data[0] < -0.79)
            assert min(each.data[0] for each in speeds) > -0.801 and operator.in_control
            command.press_ctrl_c()
            operator.until(lambda: is_gone(command.process))
        operator.pause(0.3)
        assert list(speeds[-1].data) == [0.0]

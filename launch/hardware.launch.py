"""The stack on a ros2_control robot, disarmed. The same as ``nextstate up hardware``."""

from launch import LaunchDescription

from nextstate_bringup.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe("hardware", __file__)

"""The stack on a simulated robot. The same as ``nextstate up sim``."""

from launch import LaunchDescription

from nextstate_bringup.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe("sim", __file__)

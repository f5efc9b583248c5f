"""The stack on either target, with ``nextstate collect`` running rounds on it."""

from launch import LaunchDescription

from nextstate_bringup.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe("collect", __file__)

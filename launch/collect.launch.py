"""The stack on either target, with ``nextstate collect`` running rounds on it."""

from launch import LaunchDescription

from nextstate_bringup.launching import describe_collection


def generate_launch_description() -> LaunchDescription:
    return describe_collection(__file__)

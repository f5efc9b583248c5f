"""A robot in Gazebo behind gz_ros2_control, to stand in for hardware. It has not been run.

Start ``hardware.launch.py`` beside it. docs/gazebo.md says what the description needs.
"""

from pathlib import Path

import xacro
from ament_index_python.packages import get_package_share_path
from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from nextstate.core import distribution


def _start(context: LaunchContext) -> list[Action]:
    distribution.require_supported()
    given = context.launch_configurations
    urdf = xacro.process_file(str(Path(given["description"]).expanduser())).toxml()
    world = get_package_share_path("nextstate_bringup") / "config" / "gazebo" / "world.sdf"
    headless = [] if given["window"].lower() == "true" else ["-s"]
    state_publisher = {
        "robot_description": ParameterValue(urdf, value_type=str),
        "use_sim_time": True,
    }
    plugins = context.environment.get("LD_LIBRARY_PATH", "")  # where gz_ros2_control's is
    return [
        ExecuteProcess(
            cmd=["gz", "sim", "-r", *headless, str(world)],
            additional_env={"GZ_SIM_SYSTEM_PLUGIN_PATH": plugins},
            output="screen",
        ),
        Node(
            package="robot_state_publisher",
            executable="robot_state_publisher",
            parameters=[state_publisher],
        ),
        Node(package="ros_gz_sim", executable="create", arguments=["-topic", "robot_description"]),
        Node(
            package="ros_gz_bridge",
            executable="parameter_bridge",
            arguments=["/clock@rosgraph_msgs/msg/Clock[gz.msgs.Clock"],
        ),
        Node(
            package="controller_manager",
            executable="spawner",
            arguments=["joint_state_broadcaster", given["controller"]],
        ),
    ]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument("description", description="The robot's URDF or xacro file."),
            DeclareLaunchArgument(
                "controller",
                default_value="forward_effort_controller",
                description="The controller that takes nextstate's commands.",
            ),
            DeclareLaunchArgument(
                "window", default_value="true", description="Whether Gazebo shows its window."
            ),
            OpaqueFunction(function=_start),
        ]
    )

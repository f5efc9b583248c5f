"""The robot's own topics: joint states, and commands for each kind of controller."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from nextstate.core.arrays import Array
from nextstate.core.ticks import State
from nextstate.robot.robot import Robot
from nextstate.robot.spec.robot import CommandSpec
from nextstate_ros.convert import pack, time_message
from nextstate_ros.topics import NEWEST, SENSOR, Topic

_COMMAND_TYPES = {
    "forward": Float64MultiArray,
    "trajectory": JointTrajectory,
    "joint_state": JointState,
}
_POINT_FIELDS = {"position": "positions", "velocity": "velocities", "effort": "effort"}


def state_topic(robot: Robot) -> Topic:
    """Joint states as a subscriber sees them: best effort hears every kind of publisher."""
    return Topic(robot.spec.state_topic, JointState, SENSOR, drives_ticks=True)


def command_topic(robot: Robot) -> Topic:
    """Where the robot's controller listens."""
    return topic_of(robot.spec.command)


def topic_of(command: CommandSpec) -> Topic:
    """Where a controller listens."""
    return Topic(command.topic, _COMMAND_TYPES[command.interface], NEWEST, drives_ticks=True)


def joint_state_message(robot: Robot, stamp: float, state: State) -> JointState:
    """A state with its joint names."""
    position, velocity = pack(state.position), pack(state.velocity)
    message = JointState(name=list(robot.joints), position=position, velocity=velocity)
    message.header.stamp = time_message(stamp)
    return message


def command_message(robot: Robot, command: Array, stamp: float) -> Any:
    """A command, shape (J,), as the robot's controller takes it."""
    return message_for(robot.spec.command, robot.joints, command, stamp, robot.period)


def message_for(
    spec: CommandSpec, joints: Sequence[str], command: Array, stamp: float, seconds: float
) -> Any:
    """The same for any controller. A trajectory's one point is due in ``seconds``."""
    values = pack(command)
    if spec.interface == "forward":
        return Float64MultiArray(data=values)
    if spec.interface == "joint_state":
        message = JointState(name=list(joints), **{spec.kind: values})
        message.header.stamp = time_message(stamp)
        return message
    # Without a stamp the trajectory starts on arrival, so it cannot end in the past.
    period = time_message(seconds)
    point = JointTrajectoryPoint(**{_POINT_FIELDS[spec.kind]: values})
    point.time_from_start = Duration(sec=period.sec, nanosec=period.nanosec)
    return JointTrajectory(joint_names=list(joints), points=[point])


def command_of(robot: Robot, message: Any) -> Array | None:
    """The command in the robot's joint order, or None unless each joint has a finite value."""
    spec = robot.spec.command
    if spec.interface == "forward":
        names, values = robot.joints, message.data
    elif spec.interface == "joint_state":
        names, values = message.name, getattr(message, spec.kind)
    else:
        names = message.joint_names
        values = getattr(message.points[-1], _POINT_FIELDS[spec.kind]) if message.points else ()
    if len(names) != len(values):
        return None
    by_name = dict(zip(names, values, strict=True))
    command = np.array([by_name.get(joint, np.nan) for joint in robot.joints])
    return command if np.isfinite(command).all() else None

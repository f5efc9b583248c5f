"""The robot's own topics: joint states, and commands for each kind of controller."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration
from nextstate_msgs import msg
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from nextstate.core.arrays import Array
from nextstate.core.ticks import Gains, JointCommand, State
from nextstate.robot.robot import Robot
from nextstate.robot.spec.robot import CommandSpec
from nextstate_ros.convert import pack, time_message
from nextstate_ros.topics import NEWEST, SENSOR, Topic

_COMMAND_TYPES = {
    "forward": Float64MultiArray,
    "trajectory": JointTrajectory,
    "joint_state": JointState,
    "impedance": msg.JointCommand,
}
_POINT_FIELDS = {"position": "positions", "velocity": "velocities", "effort": "effort"}


def state_topic(robot: Robot) -> Topic:
    """Joint states as a subscriber sees them: best effort hears every kind of publisher."""
    return Topic(robot.spec.state_topic, JointState, SENSOR, drives_ticks=True)


def command_topic(robot: Robot, simulated: bool = False) -> Topic:
    """Where the robot's controller listens. A simulation takes gains in one message."""
    if simulated and robot.spec.command.gain_topics:
        return topic_of(CommandSpec(interface="impedance", topic="joint_command"))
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


def joint_command_message(robot: Robot, command: JointCommand) -> msg.JointCommand:
    """A command with its gains."""
    return msg.JointCommand(
        name=list(robot.joints),
        position=pack(command.position),
        velocity=pack(command.velocity),
        stiffness=pack(command.gains.stiffness),
        damping=pack(command.gains.damping),
        effort=pack(command.effort),
    )


def joint_command_of(robot: Robot, message: msg.JointCommand) -> JointCommand | None:
    """In the robot's joint order, or None unless it is whole, finite, and has no negative gain."""
    names = list(message.name)
    fields = message.position, message.velocity, message.stiffness, message.damping, message.effort
    if set(map(len, fields)) != {len(names)} or not set(robot.joints) <= set(names):
        return None
    rows = np.array(fields)[:, [names.index(joint) for joint in robot.joints]]
    if not (np.isfinite(rows).all() and rows[2:4].min() >= 0):
        return None
    return JointCommand(rows[0], rows[1], Gains(rows[2], rows[3]), rows[4])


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

"""The only code that publishes to the robot's controller."""

import math
import time

import numpy as np
from std_msgs.msg import Float64MultiArray

from nextstate.core.arrays import Array
from nextstate.core.ticks import JointCommand, State
from nextstate.robot.drives import joint_command
from nextstate.safety.limits import Limits
from nextstate_ros import convert, topics, wire
from nextstate_ros.node import StackNode

_LAST_WORDS, _BETWEEN_LAST_WORDS = 6, 0.05  # messages, s


class CommandSender:
    """In a simulation it sends only while the bridge alone publishes the joint states."""

    def __init__(self, node: StackNode) -> None:
        self._node = node
        self._robot = node.robot
        self._publisher = node.publisher(wire.command_topic(node.robot, node.settings.simulated))
        named = None if node.settings.simulated else node.robot.spec.command.gain_topics
        self._gain_publishers = {
            field: node.publisher(topics.Topic(name, Float64MultiArray, topics.NEWEST))
            for field, name in named or ()
            if name
        }
        self._state_topic = node.resolve_topic_name(node.robot.spec.state_topic)
        self._bridge = node.resolve_topic_name("sim_bridge")
        self.has_sent = False
        self._gripper = None if node.settings.simulated else node.robot.spec.gripper
        self._grip: Array | None = None  # the newest, which outlasts the policy node
        self._gripped, self._max_age = -math.inf, Limits(node.robot).max_age  # s
        command = (self._gripper.command or node.robot.spec.command) if self._gripper else None
        self._grips_by_velocity = command is not None and command.kind == "velocity"
        if self._gripper:
            node.subscribe(topics.GRIP, self._on_grip, wakes=False)
            if own := self._gripper.command:
                self._grip_publisher = node.publisher(wire.topic_of(own))

    @property
    def problem(self) -> str | None:
        """Why a command would not reach the robot."""
        for publisher in (self._publisher, *self._gain_publishers.values()):
            if not publisher.get_subscription_count():
                hint = (
                    ". Does the vendor's controller still have the robot?" * self._robot.takes_gains
                )
                return f"no controller listens on {publisher.topic_name}{hint}"
        if self._gripper and self._grip is None:
            return (
                f"no state of {', '.join(self._robot.gripper_joints)} has come. If another program "
                "commands the gripper, delete `gripper` from the robot file"
            )
        return None

    def may_send(self) -> bool:
        """False if a simulation's command could reach a real robot."""
        if not self._node.settings.simulated:
            return True
        # By name, each time: when the bridge gives way to a robot, their number stays the same.
        return set(self._node.publishers_of(self._state_topic)) == {self._bridge}

    def send(self, command: Array, state: State, drive: JointCommand | None = None) -> None:
        """Publish a command, gravity included, that was computed for this state.

        A robot that takes gains gets it as ``drive``.
        """
        if not self.may_send():
            return
        if drive is None:
            self._publish(self._robot.to_wire(command, state))
        else:
            self._publish_drive(drive)
        self.has_sent = True

    def leave(self) -> None:
        """A controller repeats its last command forever, so a velocity has to end at zero."""
        self._gripped = -math.inf
        for _ in range(_LAST_WORDS):  # a message can lose the race with its publisher's end
            if self._robot.spec.command.kind == "velocity":
                zero = np.zeros(len(self._robot.joints))
                state = State(self._robot.home, zero)
                drive = joint_command(self._robot, zero, state, None)
                self.send(zero, state, drive if self._robot.takes_gains else None)
            elif self._grips_by_velocity and self.has_sent:
                self._publish_grip()
            else:
                return
            time.sleep(_BETWEEN_LAST_WORDS)

    def _on_grip(self, message: Float64MultiArray) -> None:
        if len(message.data) == topics.GRIP_ROWS * (count := len(self._robot.gripper_joints)):
            self._grip, self._gripped = np.array(message.data[:count]), time.monotonic()

    def _publish(self, values: Array) -> None:
        robot, joints = self._robot, self._robot.joints
        if (grip := self._current_grip()) is not None and robot.commanded != joints:
            joints, values = robot.commanded, np.concatenate([values, grip])
        message = wire.message_for(robot.spec.command, joints, values, time.time(), robot.period)
        self._publisher.publish(message)
        self._publish_grip()

    def _publish_drive(self, drive: JointCommand) -> None:
        if self._gain_publishers:
            self._publish_apart(drive)
        else:
            self._publisher.publish(wire.joint_command_message(self._robot, drive))
        self._publish_grip()

    def _publish_apart(self, drive: JointCommand) -> None:
        """The controllers may take them a cycle apart, so no stiffness meets an old position."""
        position, stiffness = drive.position, drive.gains.stiffness
        if "effort" not in self._gain_publishers and stiffness.all():
            position = position + drive.effort / stiffness
        self._publisher.publish(Float64MultiArray(data=convert.pack(position)))
        fields = vars(drive) | vars(drive.gains)
        for field, publisher in self._gain_publishers.items():
            publisher.publish(Float64MultiArray(data=convert.pack(fields[field])))

    def _publish_grip(self) -> None:
        """To the gripper's own controller, if it has one."""
        robot, own = self._robot, self._gripper.command if self._gripper else None
        if own and (grip := self._current_grip()) is not None:
            message = wire.message_for(own, robot.gripper_joints, grip, time.time(), robot.period)
            self._grip_publisher.publish(message)

    def _current_grip(self) -> Array | None:
        """An old position or effort keeps the grip within its limit. An old velocity does not."""
        is_old = time.monotonic() - self._gripped > self._max_age
        if self._grip is not None and self._grips_by_velocity and is_old:
            return 0.0 * self._grip
        return self._grip

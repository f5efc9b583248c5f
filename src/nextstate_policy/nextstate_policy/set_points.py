"""Streamed set-points, from ``target_joint`` and ``target_pose``."""

import time

import numpy as np
import pinocchio
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import JointState

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.policy.motion.commander import Commander
from nextstate.policy.motion.gripper import Gripper
from nextstate_ros import topics
from nextstate_ros.node import StackNode


class SetPointReader:
    """A set-point counts from its arrival, whatever its stamp."""

    def __init__(self, node: StackNode, commander: Commander, gripper: Gripper | None) -> None:
        self._node, self._commander, self._gripper = node, commander, gripper
        self._index = {name: index for index, name in enumerate(node.robot.joints)}
        node.subscribe(topics.TARGET_JOINT, self._on_joints, wakes=False)
        node.subscribe(topics.TARGET_POSE, self._on_pose, wakes=False)

    def _on_joints(self, message: JointState) -> None:
        """Joints that it does not name keep their set-point. With no names it must have all."""
        robot = self._node.robot
        names = (
            message.name
            or (robot.joints + robot.gripper_joints)[
                : max(len(message.position), len(robot.joints))
            ]
        )
        given = zip(names, message.position, strict=False)
        ours = {self._index[name]: value for name, value in given if name in self._index}
        grips = not set(names).isdisjoint(robot.gripper_joints)
        if len(names) != len(message.position) or not (ours or grips):
            joints = ", ".join(robot.joints + robot.gripper_joints)
            self._ignore(topics.TARGET_JOINT, f"it needs a position for each name, of {joints}")
        elif not (np.abs(list(ours.values())) < 1e9).all():
            self._ignore(topics.TARGET_JOINT, "it is not finite")
        else:
            if self._gripper:
                self._gripper.aim(names, message.position)
            if ours:
                target = np.full(len(self._index), np.nan)
                target[list(ours)] = list(ours.values())
                self._stream(topics.TARGET_JOINT, target)

    def _on_pose(self, message: PoseStamped) -> None:
        place, turn = message.pose.position, message.pose.orientation
        pose = np.array([place.x, place.y, place.z]), np.array([turn.x, turn.y, turn.z, turn.w])
        try:
            target = self._commander.poses.target(*pose, message.header.frame_id)
        except InputError as error:
            self._ignore(topics.TARGET_POSE, str(error))
        else:
            self._stream(topics.TARGET_POSE, target)

    def _stream(self, topic: topics.Topic, target: Array | pinocchio.SE3) -> None:
        if self._commander.present is None:
            self._ignore(topic, "the monitor is not armed, or a client has the robot")
        self._commander.stream(target, self._age())

    def _age(self) -> float:
        """In lockstep the robot's clock is not the wall's."""
        return 0.0 if self._node.settings.lockstep else time.monotonic() - self._node.arrival()

    def _ignore(self, topic: topics.Topic, why: str) -> None:
        self._node.warn(f"{topic.name} is ignored: {why}")

"""The gripper's command, which the monitor sends on with the arm's, and its record for bags."""

import numpy as np
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray

from nextstate.core.arrays import Array
from nextstate.policy.motion.gripper import Gripper
from nextstate_ros import topics
from nextstate_ros.convert import pack
from nextstate_ros.node import StackNode


class Gripping:
    """In a simulation the gripper is locked and never measured, so that nothing is published."""

    def __init__(self, node: StackNode) -> None:
        self.gripper, self._joints = Gripper(node.robot), node.robot.gripper_joints
        self._publisher = node.publisher(topics.GRIP)

    def on_state(self, message: JointState) -> None:
        """Take any of the robot's joint states."""
        self.gripper.measure(message.name, message.position, message.velocity)

    def tick(self, planned: Array | None, may_move: bool) -> None:
        """``planned`` is where a trajectory has the gripper now."""
        if planned is not None:
            self.gripper.aim(self._joints, planned)
        if (command := self.gripper.command(may_move)) is not None:
            rows = np.concatenate([command, *self.gripper.record()])
            self._publisher.publish(Float64MultiArray(data=pack(rows)))

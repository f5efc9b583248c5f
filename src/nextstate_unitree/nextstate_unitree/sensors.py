"""Republishes a ``LowState`` as the standard messages that the stack reads."""

import math

import numpy as np
from sensor_msgs.msg import Joy

from nextstate.core.ticks import Imu, State
from nextstate_ros import base_wire, convert, topics, wire
from nextstate_ros.node import StackNode
from nextstate_unitree.low_state import LowState
from nextstate_unitree.models import Model

_PER_TICK = 2  # states; each costs every node of the stack time, and only one starts a tick
_JOY_REPEAT = 0.05  # s, as ROS's joy_node has it
_IMU_FRAME, _REMOTE_FRAME = "unitree_imu", "unitree_remote"


class SensorPublisher:
    """The robot has no clock of ours, so a state is stamped with its arrival."""

    def __init__(self, node: StackNode, model: Model) -> None:
        self._robot = robot = node.robot
        self._ours = [model.motors.index(name) for name in robot.joints]
        self._states = node.publisher(wire.state_topic(robot).published())
        self._imu = node.publisher(base_wire.imu_topic(robot).published())
        self._joy = node.publisher(topics.JOY.published())
        self._accelerations: list[list[float]] = []  # since the last state that was passed on
        self._due = self._joy_stamp = -math.inf
        self._buttons: list[int] = []

    def add(self, state: LowState, stamp: float) -> None:
        """Take each state. ``stamp`` is in s on the wall clock."""
        self._accelerations.append(state.field("accelerometer"))
        period = self._robot.period / _PER_TICK
        if 0 < self._due - stamp <= period:
            return
        self._due = self._due + period if abs(stamp - self._due) < period else stamp + period
        self._publish_imu(state, stamp)
        position, velocity, effort = (state.motors(f)[self._ours] for f in ("q", "dq", "tau_est"))
        message = wire.joint_state_message(self._robot, stamp, State(position, velocity))
        message.effort = convert.pack(effort)
        self._states.publish(message)
        self._publish_remote(state, stamp)

    def _publish_imu(self, state: LowState, stamp: float) -> None:
        """The mean acceleration, since one sample would miss or inflate a footfall."""
        felt, self._accelerations = np.mean(self._accelerations, axis=0), []
        imu = Imu(state.orientation(), np.array(state.field("gyroscope")), felt)
        self._imu.publish(base_wire.imu_message(_IMU_FRAME, stamp, imu))

    def _publish_remote(self, state: LowState, stamp: float) -> None:
        axes, buttons = state.remote()
        if buttons != self._buttons or not 0 <= stamp - self._joy_stamp < _JOY_REPEAT:
            self._buttons, self._joy_stamp = buttons, stamp
            message = Joy(axes=axes, buttons=buttons)
            message.header.stamp, message.header.frame_id = (
                convert.time_message(stamp),
                _REMOTE_FRAME,
            )
            self._joy.publish(message)

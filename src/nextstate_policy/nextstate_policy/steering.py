"""Velocity commands for a learned policy, from ``cmd_vel`` and the gamepad's sticks."""

import math
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from geometry_msgs.msg import Twist, TwistStamped
from sensor_msgs.msg import Joy

from nextstate.core.arrays import Array
from nextstate.policy.gamepad import Gamepad
from nextstate_ros import topics
from nextstate_ros.node import StackNode

_TIMEOUT = 0.5  # s, as ros2_control's drive controllers have it
_TYPES = {"geometry_msgs/msg/Twist": Twist, "geometry_msgs/msg/TwistStamped": TwistStamped}


class Steering:
    """A command counts from its arrival, whatever its stamp.

    A process can subscribe to a topic with one type only, so this follows the publishers' type.
    """

    def __init__(self, node: StackNode) -> None:
        self._node = node
        self._command: Array | None = None
        self._heard = self._deflected = -math.inf  # s: when a command came; and a stick's
        self._topic = topics.CMD_VEL
        self._cancel = node.subscribe(self._topic, self._on_message, wakes=False)
        node.every(_TIMEOUT, self._look_at_publishers)

    @property
    def velocity(self) -> Array | None:
        """Forward, sideways and turning; zero once stale, and None if nobody has steered."""
        if self._command is None or self._is_fresh:
            return self._command
        return np.zeros(3)

    def listen_to_gamepad(self, ranges: Callable[[], Array], switch: Callable[[], None]) -> None:
        """A deflected stick overrules ``cmd_vel``, and a centred one leaves the robot to it."""
        gamepad, deflected = Gamepad(self._node.robot.spec.gamepad), set[str]()  # pads

        def on_joy(message: Joy) -> None:
            pad = message.header.frame_id
            if "switch" in gamepad.presses(message.buttons, pad):
                switch()
            command, now = gamepad.velocity(message.axes, ranges()), self._node.arrival()
            if command.any() or pad in deflected:
                self._command, self._heard, self._deflected = command, now, now
            (deflected.add if command.any() else deflected.discard)(pad)

        self._node.subscribe(topics.JOY, on_joy, wakes=False)

    def forget_if_stale(self) -> None:
        """Let a new episode have its own commands, unless somebody is steering now."""
        if not self._is_fresh:
            self._command = None

    @property
    def _is_fresh(self) -> bool:
        return time.monotonic() - self._heard <= _TIMEOUT

    def _on_message(self, message: Twist | TwistStamped) -> None:
        if time.monotonic() - self._deflected <= _TIMEOUT:
            return
        twist = getattr(message, "twist", message)
        command = np.array([twist.linear.x, twist.linear.y, twist.angular.z])
        if not np.isfinite(command).all():
            self._node.warn(f"{self._topic.name} is not finite: stopping")
            command = np.zeros(3)
        self._command, self._heard = command, self._node.arrival()

    def _look_at_publishers(self) -> None:
        node = self._node
        found = node.get_publishers_info_by_topic(node.resolve_topic_name(self._topic.name))
        types = {_TYPES[each.topic_type] for each in found if each.topic_type in _TYPES}
        if len(types) > 1:
            heard = self._topic.type.__name__
            node.warn(f"{self._topic.name} has publishers of two types; only {heard} is heard")
        elif types and self._topic.type not in types:
            self._topic = replace(self._topic, type=types.pop())
            node.executor.create_task(self._subscribe_anew)  # a timer may not, under this executor

    def _subscribe_anew(self) -> None:
        if self._node.connected:
            self._cancel()
            self._cancel = self._node.subscribe(self._topic, self._on_message, wakes=False)

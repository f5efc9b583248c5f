"""The only code that publishes to the robot's controller."""

import time

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import State
from nextstate_ros import wire
from nextstate_ros.node import StackNode

_LAST_WORDS, _BETWEEN_LAST_WORDS = 6, 0.05  # messages, s


class CommandSender:
    """In a simulation it sends only while the bridge alone publishes the joint states."""

    def __init__(self, node: StackNode) -> None:
        self._node = node
        self._robot = node.robot
        self._publisher = node.publisher(wire.command_topic(node.robot))
        self._state_topic = node.resolve_topic_name(node.robot.spec.state_topic)
        self._bridge = node.resolve_topic_name("sim_bridge")
        self.has_sent = False

    @property
    def problem(self) -> str | None:
        """Why a command would not reach the robot."""
        if self._publisher.get_subscription_count():
            return None
        return f"no controller listens on {self._publisher.topic_name}"

    def may_send(self) -> bool:
        """False if a simulation's command could reach a real robot."""
        if not self._node.settings.simulated:
            return True
        # By name, each time: when the bridge gives way to a robot, their number stays the same.
        return set(self._node.publishers_of(self._state_topic)) == {self._bridge}

    def send(self, command: Array, state: State) -> None:
        """Publish a command, gravity included, that was computed for this state."""
        if self.may_send():
            on_wire = self._robot.to_wire(command, state)
            self._publisher.publish(wire.command_message(self._robot, on_wire, time.time()))
            self.has_sent = True

    def leave(self) -> None:
        """A controller repeats its last command forever, so a velocity has to end at zero."""
        if self._robot.spec.command.kind == "velocity":
            zero = np.zeros(len(self._robot.joints))
            for _ in range(_LAST_WORDS):  # a message can lose the race with its publisher's end
                self.send(zero, State(self._robot.home, zero))
                time.sleep(_BETWEEN_LAST_WORDS)

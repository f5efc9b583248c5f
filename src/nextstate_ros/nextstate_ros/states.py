"""Listening to the robot's joint states."""

import math
from collections.abc import Callable

import numpy as np
from sensor_msgs.msg import JointState

from nextstate.core.ticks import Measurement, State
from nextstate.safety.inputs.joint_states import JointStateAssembler
from nextstate_ros.convert import seconds_of
from nextstate_ros.node import StackNode


class StateReader:
    """Turns JointState messages into measurements, and notices a simulation's resets."""

    def __init__(self, node: StackNode, on_reset: Callable[[], None] = lambda: None) -> None:
        self._robot = node.robot
        self._arrival = node.arrival
        self._settings = node.settings
        self._on_reset = on_reset
        self._assembler = JointStateAssembler(self._robot)
        self.stamp = math.inf  # s, as the last message gave it

    @property
    def problem(self) -> str | None:
        """What is known about a lack of measurements, for people."""
        if self.stamp == math.inf:
            return f"nothing has arrived on {self._robot.spec.state_topic}"
        if self._assembler.take(0) is None and not self._settings.lockstep:
            return f"{self._robot.spec.state_topic} lacks {', '.join(self._assembler.missing)}"
        return None

    def read(self, message: JointState) -> Measurement | None:
        """The state that this message completes, if any. Its tick is 0."""
        previous, self.stamp = self.stamp, seconds_of(message.header.stamp)
        if self._settings.simulated and (self.stamp == 0 or self.stamp < previous - 1.0):
            self._assembler = JointStateAssembler(self._robot)
            self._on_reset()
        if self._settings.lockstep:
            return self._exactly(message)
        fields = message.name, message.position, message.velocity, message.effort
        complete = self._assembler.add(self.stamp, *fields, self._arrival())
        return self._assembler.take(0) if complete else None

    def _exactly(self, message: JointState) -> Measurement:
        """The bridge's state as the in-process loop sees it, without rounding to nanoseconds."""
        period = self._robot.period
        state = State(np.array(message.position), np.array(message.velocity))
        return Measurement(0, round(self.stamp / period) * period, state)

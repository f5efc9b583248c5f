"""A simulated robot on the wall clock that notes when each state left and each command came."""

import time
from array import array
from dataclasses import replace

import numpy as np
from std_msgs.msg import Float64MultiArray
from std_srvs.srv import Trigger

from nextstate.core.arrays import Array
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps.gap import load_gap
from nextstate.sim.gaps.target import Target
from nextstate_ros import topics, wire
from nextstate_ros.node import StackNode
from nextstate_ros.process import run_node


class TimedRobotNode(StackNode):
    """A command has no stamp, so each message is known by the sum of its values.

    That takes a gap with sensor noise, under which no two are alike.
    """

    name = "timed_robot"
    parameters = ("gap", "record", "paused")  # the file for the times; whether the brakes stay on
    urgent = True
    precedence = 30  # which by default gives the 50 of ros2_control's loop

    def load(self) -> None:
        gap = load_gap(self.settings.gap, self.robot, self.settings.seed)
        self._target = Target(make_engine(self.robot.source_engine, self.robot), gap)

    def unload(self) -> None:
        self._target.close()

    def connect(self) -> None:
        self._command: Array | None = None
        self._sent, self._answered = array("d"), array("d")  # pairs of a steady time and a sum
        self._states = self.publisher(replace(wire.state_topic(self.robot), qos=topics.QUEUED))
        self.subscribe(wire.command_topic(self.robot), self._on_command)
        self.create_service(Trigger, "brake", self._on_brake)
        self.every(self.robot.period, self.meter.around(self._on_timer))

    def disconnect(self) -> None:
        sent, received = (np.reshape(pairs, (-1, 2)) for pairs in (self._sent, self._answered))
        is_real_time = self.priority.is_real_time
        np.savez(self.settings.record, sent=sent, received=received, is_real_time=is_real_time)

    def _on_timer(self) -> None:
        self._target.step(None if self.settings.paused else self._command)
        state = self._target.measure()
        message = wire.joint_state_message(self.robot, time.time(), state)
        mark = sum(message.position)
        self._sent.extend((time.monotonic(), mark))
        self._states.publish(message)

    def _on_brake(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._target.brake()
        self._command, response.success = None, True
        return response

    def _on_command(self, message: Float64MultiArray) -> None:
        self._answered.extend((time.monotonic(), sum(message.data)))
        self._command = np.array(message.data)


if __name__ == "__main__":
    run_node(TimedRobotNode)

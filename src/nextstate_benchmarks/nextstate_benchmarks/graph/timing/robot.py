"""The bridge as a driver on the wall clock, noting when each state left and each command came."""

import time
from array import array
from dataclasses import replace
from typing import Any

import numpy as np
from std_srvs.srv import Trigger

from nextstate_ros import wire
from nextstate_ros.process import run_node
from nextstate_sim_bridge.node import SimBridgeNode


class TimedRobotNode(SimBridgeNode):
    """A command has no stamp, so each message is known by the sum of its values.

    That takes a gap with sensor noise, under which no two are alike.
    """

    name = "timed_robot"
    # The file for the times, and whether the brakes stay on.
    parameters = ("gap", "record", "paused")  # type: ignore[assignment]
    urgent = True
    precedence = 30  # which by default gives the 50 of ros2_control's loop

    def connect(self) -> None:
        self._sent, self._answered = array("d"), array("d")  # pairs of a steady time and a sum
        self._follows = not self.settings.paused
        self.settings = replace(self.settings, paused=False)  # braked, it still sends states
        self.create_service(Trigger, "brake", self._on_brake)
        super().connect()

    def disconnect(self) -> None:
        sent, received = (np.reshape(pairs, (-1, 2)) for pairs in (self._sent, self._answered))
        is_real_time = self.priority.is_real_time
        np.savez(self.settings.record, sent=sent, received=received, is_real_time=is_real_time)

    def _look_for_other_publishers(self) -> None:
        """The domain is private, and looking would delay the commands that are being timed."""

    def _publish_state(self) -> None:
        message = wire.joint_state_message(self.robot, time.time(), self._target.measure())
        mark = sum(message.position)
        self._sent.extend((time.monotonic(), mark))
        self._states.publish(message)

    def _on_command(self, message: Any) -> None:
        self._answered.extend((time.monotonic(), sum(message.data)))
        if self._follows:
            super()._on_command(message)

    def _on_brake(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._target.brake()
        self._command, response.success = None, True
        return response


if __name__ == "__main__":
    run_node(TimedRobotNode)

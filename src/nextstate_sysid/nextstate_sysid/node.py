"""The identification node: Steps in, Estimates out. In real time no other node waits for it."""

import numpy as np
from nextstate_msgs import msg
from std_msgs.msg import Float64MultiArray

from nextstate.runtime.parts import make_identifier
from nextstate.sysid.online.identifier import Identifier
from nextstate_ros import convert, topics
from nextstate_ros.diagnostics import Health
from nextstate_ros.models import ModelSlot
from nextstate_ros.node import StackNode
from nextstate_ros.process import run_node

_BATCH = 4  # Steps that are taken on each waking


class SysidNode(StackNode):
    """Follows the physics layer's parameters."""

    name = "sysid"
    parameters = ("model",)

    def load(self) -> None:
        self._slot = ModelSlot(self)

    def connect(self) -> None:
        self._identifier = make_identifier(self.robot, self._slot.model)
        self._estimates = self.publisher(topics.ESTIMATE)
        self.subscribe(topics.STEP, self.meter.around(self._on_step), wakes=False)
        if self.robot.gripper_joints:
            self.subscribe(topics.GRIP, self._on_grip, wakes=False)
        self.every(_BATCH * self.robot.period, lambda: None)
        self._slot.serve(self._identifier.load_model)

    def disconnect(self) -> None:
        self._identifier.close()

    def health(self) -> Health:
        timing = self._identifier.estimate(0).timing
        delay, lag = f"{timing.delay_time(self.robot.period):.4f}", f"{timing.lag:.4f}"
        return Health(values={"model": self._slot.id, "delay_s": delay, "lag_s": lag})

    def _on_grip(self, message: Float64MultiArray) -> None:
        count = len(self.robot.gripper_joints)
        if (
            isinstance(self._identifier, Identifier)
            and len(message.data) == topics.GRIP_ROWS * count
        ):
            self._identifier.grasps.measure(np.array(message.data[count : 2 * count]))

    def _on_step(self, message: msg.Step) -> None:
        estimate = self._identifier.on_step(convert.step_of(message))
        if estimate is not None:
            names = self._identifier.names
            self._estimates.publish(convert.estimate_message(estimate, message.tick.stamp, names))


def main() -> None:
    run_node(SysidNode)

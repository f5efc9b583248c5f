"""Puts the endurance suite's plant behind a ros2_control robot's topics, on a thread of its own.

The bridge and the stand-in cannot serve: they act on the newest command and keep to real time,
whereas this checks every command, and runs hours of robot time as fast as the graph answers.
"""

import threading
import time

import numpy as np
import rclpy
from rclpy.context import Context
from rclpy.executors import SingleThreadedExecutor
from rclpy.impl.implementation_singleton import rclpy_implementation
from std_msgs.msg import Float64MultiArray, String
from std_srvs.srv import Trigger

from nextstate.core.ticks import Mode
from nextstate.robot.robot import Robot
from nextstate_benchmarks.suites.endurance.plant import FaultyPlant
from nextstate_benchmarks.suites.endurance.testbed import BRAKE_SERVICE
from nextstate_ros import topics, wire

_DEPTH = 1000  # no command may go unseen, and no burst of states be cut short
_PATIENCE = 4  # periods that a hurried tick waits for its answer
_CALMING = 5  # ticks in real time after that, in which late answers arrive


class PlantDriver:
    """Steps in real time, except while the plant may hurry and the graph answers every state."""

    def __init__(self, robot: Robot, plant: FaultyPlant, context: Context) -> None:
        self._robot, self._plant = robot, plant
        self._node = node = rclpy.create_node(
            "plant", context=context, start_parameter_services=False, enable_rosout=False
        )
        self._states = node.create_publisher(
            wire.state_topic(robot).type, robot.spec.state_topic, _DEPTH
        )
        command_topic, mode = robot.spec.command.topic, topics.MODE
        self._commands = node.create_subscription(
            Float64MultiArray, command_topic, self._take, _DEPTH
        )
        self._modes = node.create_subscription(String, mode.name, self._on_mode, mode.qos)
        self._stop = node.create_service(Trigger, BRAKE_SERVICE, self._on_stop)
        self._wait_set = rclpy_implementation.WaitSet(2, 0, 0, 0, 1, 0, context.handle)
        self._executor = SingleThreadedExecutor(context=context)
        self._executor.add_node(node)
        self.mode = Mode.DISARMED
        self.monitor_runs = True
        self._answered = self._closing = False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def in_control(self) -> bool:
        """The mode is latched, so it outlives a monitor."""
        return self.monitor_runs and self.mode.in_control

    def check(self) -> None:
        """Raise if the plant has failed, whose thread has then printed why."""
        if not self._thread.is_alive():
            raise RuntimeError("the simulated robot has stopped")

    def close(self) -> None:
        """Stop stepping, and leave the graph."""
        self._closing = True
        self._thread.join()
        self._executor.shutdown()
        self._node.destroy_node()

    def _run(self) -> None:
        period, due, calming = self._robot.period, time.monotonic(), 0
        while not self._closing:
            self._answered = False
            for report in self._plant.advance(self.in_control):
                message = wire.joint_state_message(self._robot, report.stamp, report.state)
                self._states.publish(message)
            if self._plant.may_hurry and self.in_control and calming <= 0:
                self._listen(time.monotonic() + _PATIENCE * period, until_answered=True)
                due, calming = time.monotonic(), 0 if self._answered else _CALMING
            else:
                # After a stall of its own it does not catch up, or commands could not keep pace.
                due, calming = max(due + period, time.monotonic() + period / 2), calming - 1
                self._listen(due, until_answered=False)

    def _listen(self, deadline: float, until_answered: bool) -> None:
        """rclpy's executor takes one message a turn, and so long that commands would queue up."""
        wait_set, commands = self._wait_set, self._commands.handle
        while True:
            wait_set.clear_entities()
            wait_set.add_subscription(commands)
            wait_set.add_subscription(self._modes.handle)
            wait_set.add_service(self._stop.handle)
            wait_set.wait(max(round(1e9 * (deadline - time.monotonic())), 0))
            if wait_set.is_ready("subscription", 1) or wait_set.is_ready("service", 0):
                self._executor.spin_once(timeout_sec=0)
            while taken := commands.take_message(Float64MultiArray, False):
                self._take(taken[0])
            if (until_answered and self._answered) or time.monotonic() >= deadline:
                return

    def _take(self, message: Float64MultiArray) -> None:
        self._answered = True
        self._plant.take(np.array(message.data))

    def _on_mode(self, message: String) -> None:
        self.mode = Mode(message.data)

    def _on_stop(self, _: Trigger.Request, response: Trigger.Response) -> object:
        self._plant.brake()
        response.success = True
        return response

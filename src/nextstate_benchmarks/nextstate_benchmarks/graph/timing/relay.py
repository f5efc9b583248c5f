"""One node of the empty ring: plain rclpy, which answers each message and computes nothing.

It has the graph's topics, QoS, transport and priority. Its answer is built once, with arrays as
long as the real node's, and only the joints' positions are passed on.
"""

import gc
import os
import threading
import time
from collections.abc import Callable
from typing import Any

import rclpy
from rclpy.event_handler import PublisherEventCallbacks, SubscriptionEventCallbacks
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.signals import SignalHandlerOptions

from nextstate.core.ticks import Desired, Layers, Measurement, Proposal
from nextstate.robot.robot import Robot, load_robot
from nextstate_ros import convert, topics, wire
from nextstate_ros.parameters import declare
from nextstate_ros.priority import Priority
from nextstate_ros.supervision import READY_LINE
from nextstate_ros.topics import Topic
from nextstate_ros.transport import prefer_udp

STAGES = ("policy", "inverse_dynamics", "monitor")


def _stage(name: str, robot: Robot) -> tuple[Topic, Topic, Callable[[Any], Any]]:
    """What a stage hears, where it answers, and with what."""
    state = robot.at_rest()
    measured = Measurement(0, 0.0, state)
    desired = convert.desired_message(Desired(measured, state, state, robot.home, state, Layers()))
    proposal = convert.proposal_message(Proposal(measured, state, robot.home), desired.tick)
    command = wire.command_message(robot, robot.home, 0.0)

    def policy(message: Any) -> Any:
        desired.tick.position = message.position
        return desired

    def inverse_dynamics(message: Any) -> Any:
        proposal.tick = message.tick
        return proposal

    def monitor(message: Any) -> Any:
        command.data = message.tick.position
        return command

    route = [wire.state_topic(robot), topics.DESIRED, topics.PROPOSAL, wire.command_topic(robot)]
    place = STAGES.index(name)
    return route[place], route[place + 1], (policy, inverse_dynamics, monitor)[place]


def _spin_without_executor(subscription: Any) -> None:
    """The least that rclpy can do for a message."""
    wait_set = rclpy_implementation.WaitSet(1, 0, 0, 0, 0, 0, rclpy.get_default_context().handle)
    while True:
        wait_set.clear_entities()
        wait_set.add_subscription(subscription.handle)
        wait_set.wait(-1)
        if taken := subscription.handle.take_message(subscription.msg_type, False):
            subscription.callback(taken[0])


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1.0)
    os._exit(0)


def main() -> None:
    """The node's name says which stage it is. SIGTERM ends it."""
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    prefer_udp()
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node(STAGES[0], start_parameter_services=False)
    settings = declare(node, ("robot", "priority"))
    heard, said, answer = _stage(node.get_name(), load_robot(settings.robot))
    # Event callbacks would lengthen each wait, and the graph's nodes have none either.
    events = PublisherEventCallbacks(use_default_callbacks=False)
    publisher = node.create_publisher(said.type, said.name, said.qos, event_callbacks=events)
    subscription = node.create_subscription(
        heard.type,
        heard.name,
        lambda message: publisher.publish(answer(message)),
        heard.qos,
        event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=False),
    )
    has_executor = node.declare_parameter("executor", True).value
    while not (publisher.get_subscription_count() and node.count_publishers(heard.name)):
        time.sleep(0.1)
    gc.freeze()
    Priority().request(settings.priority)
    print(READY_LINE, flush=True)
    if has_executor:
        rclpy.spin(node)
    else:
        _spin_without_executor(subscription)


if __name__ == "__main__":
    main()

"""What the graph shows of a live robot, for ``nextstate check`` and for the monitor's own check."""

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rcl_interfaces.srv import GetParameters
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, LivelinessPolicy, QoSProfile, ReliabilityPolicy

from nextstate.robot.robot import Robot
from nextstate.runtime.preflight.survey import (
    CONTROLLER_PARAMETERS,
    Endpoint,
    Sensor,
    StateSample,
    Survey,
)
from nextstate_ros import base_wire, wire
from nextstate_ros.convert import seconds_of
from nextstate_ros.stop_check import Question, parameters_of
from nextstate_ros.topics import Topic

Heard = tuple[float, Any]  # when a message came, in s on the wall clock, and the message

_ENDLESS = 10**18  # ns
_ANSWER_TIME = 3.0  # s


def sensor_topics(robot: Robot) -> dict[str, tuple[Topic, Callable[[Any], Any]]]:
    """By their fields in a ``Survey``, and with what reads their messages."""
    if not robot.has_free_base:
        return {}
    topics: dict[str, tuple[Topic, Callable[[Any], Any]]] = {
        "imu": (base_wire.imu_topic(robot), base_wire.ImuReader(robot))
    }
    if robot.spec.base.state == "odom":
        topics["odom"] = base_wire.odom_topic(robot), base_wire.base_of
    return topics


def survey_of(
    node: Node,
    robot: Robot,
    states: Sequence[Heard],
    sensors: Mapping[str, Iterable[Heard]],
    ended: float,
) -> Survey:
    """All but the controller's parameters and the stop action, which have to be asked for."""
    reported, commands = wire.state_topic(robot), wire.command_topic(robot)
    state_topic, command_topic = map(node.resolve_topic_name, (reported.name, commands.name))
    since = states[0][0] if states else 0.0
    heard: dict[str, Any] = {
        name: _sensor(node.resolve_topic_name(topic.name), sensors[name], read, since)
        for name, (topic, read) in sensor_topics(robot).items()
    }
    return Survey(
        domain=os.environ.get("ROS_DOMAIN_ID") or "0",
        namespace=node.get_namespace(),
        state_topic=state_topic,
        command_topic=command_topic,
        command_type=f"{commands.type.__module__.split('.')[0]}/msg/{commands.type.__name__}",
        ended=ended,
        samples=[
            StateSample(at, seconds_of(m.header.stamp), m.name, m.position, m.velocity, m.effort)
            for at, m in states
        ],
        state_publishers=[
            _endpoint(each, each.qos_profile, reported.qos)
            for each in node.get_publishers_info_by_topic(state_topic)
        ],
        command_subscribers=[
            _endpoint(each, commands.qos, each.qos_profile)
            for each in node.get_subscriptions_info_by_topic(command_topic)
        ],
        command_publishers=[
            _endpoint(each, each.qos_profile, each.qos_profile)
            for each in node.get_publishers_info_by_topic(command_topic)
        ],
        topics=dict(node.get_topic_names_and_types()),
        **heard,
    )


class ControllerQuery:
    """A ros2_control controller is a node, whose parameters say what it expects.

    It never blocks: ``poll`` it while the node spins.
    """

    def __init__(self, node: Node, robot: Robot) -> None:
        self._node, self._deadline = node, time.monotonic() + _ANSWER_TIME
        topic = node.resolve_topic_name(wire.command_topic(robot).name)
        names = {_name(each) for each in node.get_subscriptions_info_by_topic(topic)}
        offered = dict(node.get_service_names_and_types())
        services = [each for name in sorted(names) if (each := f"{name}/get_parameters") in offered]
        self._clients = [node.create_client(GetParameters, service) for service in services]
        # One request for each, since a node may answer none if it lacks one name.
        self._questions = [
            [Question(client, names=[name]) for name in CONTROLLER_PARAMETERS]
            for client in self._clients
        ]

    def poll(self) -> bool:
        """Ask again what is still open, and say whether it is time to ``finish``."""
        now = time.monotonic()
        unanswered = [each for asked in self._questions for each in asked if each.answer is None]
        for question in unanswered:
            question.ask(now)
        return not unanswered or now > self._deadline

    def finish(self, survey: Survey) -> Survey:
        """The survey with the answers."""
        for client in self._clients:
            self._node.destroy_client(client)
        answers = map(parameters_of, self._questions)
        return replace(
            survey, controller=next((each for each in answers if each.get("joints")), {})
        )


def _sensor(topic: str, heard: Iterable[Heard], read: Callable[[Any], Any], since: float) -> Sensor:
    stamp, kept, unusable = 0.0, [], 0
    for received, message in heard:
        previous, stamp = stamp, seconds_of(message.header.stamp)
        if received < since or (stamp and stamp == previous):
            continue
        if (reading := read(message)) is None:
            unusable += 1
        else:
            kept.append((received, reading.row()))
    return Sensor(topic, [each[0] for each in kept], [each[1] for each in kept], unusable)


def _name(info: Any) -> str:
    return f"{info.node_namespace.rstrip('/')}/{info.node_name}"


def _endpoint(info: Any, offered: QoSProfile, asked: QoSProfile) -> Endpoint:
    compatible = _is_compatible(offered, asked)
    reliable = info.qos_profile.reliability == ReliabilityPolicy.RELIABLE
    name = _name(info)
    return Endpoint(
        "an unnamed node" if "_UNKNOWN_" in name else name, info.topic_type, compatible, reliable
    )


def _is_compatible(offered: QoSProfile, asked: QoSProfile) -> bool:
    """rclpy's own test takes a discovered endless deadline for one that the default misses."""

    def demands(qos: QoSProfile) -> list[bool]:
        return [
            qos.reliability == ReliabilityPolicy.RELIABLE,
            qos.durability == DurabilityPolicy.TRANSIENT_LOCAL,
            qos.liveliness == LivelinessPolicy.MANUAL_BY_TOPIC,
            0 < qos.deadline.nanoseconds < _ENDLESS,
            0 < qos.liveliness_lease_duration.nanoseconds < _ENDLESS,
        ]

    return all(has >= needs for has, needs in zip(demands(offered), demands(asked), strict=True))

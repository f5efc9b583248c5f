"""Looking at a live robot for ``nextstate check``. It has no publisher, so it can move nothing."""

import math
import os
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any

from rcl_interfaces.srv import GetParameters
from rclpy.qos import DurabilityPolicy, LivelinessPolicy, QoSProfile, ReliabilityPolicy

from nextstate.errors import InputError
from nextstate.loop.preflight.survey import Endpoint, Sensor, StateSample, Survey
from nextstate.robot.robot import Robot
from nextstate_bringup import arguments
from nextstate_bringup.client import GraphClient
from nextstate_ros import base_wire, wire
from nextstate_ros.convert import seconds_of
from nextstate_ros.discovery import DISCOVERY_TIME
from nextstate_ros.stop_check import StopCheck, StopServices
from nextstate_ros.topics import Topic

_FINDING_TIME = 2.0  # s for the first state, once discovery is over
_LISTENING = 2.0  # s
_ANSWER_TIME = 3.0  # s
_ENDLESS = 10**18  # ns
_EVERY_STATE = QoSProfile(depth=5000, reliability=ReliabilityPolicy.BEST_EFFORT)


def survey_robot(robot: Robot, namespace: str) -> Survey:
    """Listen in the environment's domain."""
    with closing(GraphClient(arguments.check_namespace(namespace))) as client:
        node, states, commands = client.node, wire.state_topic(robot), wire.command_topic(robot)
        state_topic, command_topic = map(node.resolve_topic_name, (states.name, commands.name))
        sensors = _sensor_listeners(client, robot)
        samples, ended = _listen(client, robot)
        since = samples[0].received if samples else 0.0
        survey = Survey(
            domain=os.environ.get("ROS_DOMAIN_ID") or "0",
            namespace=node.get_namespace(),
            state_topic=state_topic,
            command_topic=command_topic,
            command_type=f"{commands.type.__module__.split('.')[0]}/msg/{commands.type.__name__}",
            ended=ended,
            samples=samples,
            state_publishers=[
                _endpoint(each, each.qos_profile, states.qos)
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
            stop_problem=_stop_problem(client, robot),
        )
        heard: dict[str, Any] = {name: each.finish(since) for name, each in sensors.items()}
        return _with_controller(client, replace(survey, **heard))


class _SensorListener:
    """Keeps an IMU's or odometry's messages, and reads them once listening is over."""

    def __init__(self, client: GraphClient, topic: Topic, read: Callable[[Any], Any]) -> None:
        self._node, self._read = client.node, read
        self._messages: list[tuple[float, Any]] = []
        self._subscription = self._node.create_subscription(
            topic.type, topic.name, self._keep, _EVERY_STATE
        )

    def finish(self, since: float) -> Sensor:
        """What came from a time on."""
        topic, stamp, kept, unusable = self._subscription.topic_name, 0.0, [], 0
        self._node.destroy_subscription(self._subscription)
        for received, message in self._messages:
            previous, stamp = stamp, seconds_of(message.header.stamp)
            if received < since or (stamp and stamp == previous):
                continue
            if (reading := self._read(message)) is None:
                unusable += 1
            else:
                kept.append((received, reading.row()))
        return Sensor(topic, [each[0] for each in kept], [each[1] for each in kept], unusable)

    def _keep(self, message: Any, info: dict[str, Any]) -> None:
        self._messages.append((1e-9 * info["received_timestamp"] or time.time(), message))


def _sensor_listeners(client: GraphClient, robot: Robot) -> dict[str, _SensorListener]:
    if not robot.floats:
        return {}
    listeners = {"imu": _SensorListener(client, base_wire.imu_topic(robot), base_wire.imu_of)}
    if robot.spec.base.state == "odom":
        listeners["odom"] = _SensorListener(client, base_wire.odom_topic(robot), base_wire.base_of)
    return listeners


def _listen(client: GraphClient, robot: Robot) -> tuple[list[StateSample], float]:
    """The samples, and when listening ended. The middleware's own times of arrival count."""
    samples: list[StateSample] = []

    def keep(message: Any, info: dict[str, Any]) -> None:
        received = 1e-9 * info["received_timestamp"] or time.time()
        fields = message.name, message.position, message.velocity, message.effort
        samples.append(StateSample(received, seconds_of(message.header.stamp), *fields))

    topic = wire.state_topic(robot)
    subscription = client.node.create_subscription(topic.type, topic.name, keep, _EVERY_STATE)
    # The first state does not end discovery: a rival or a sensor may be in another process.
    client.pause(DISCOVERY_TIME)
    if client.wait_until(lambda: samples, _FINDING_TIME):
        early, started = samples[:], time.time()
        client.pause(max(_LISTENING, 20 * robot.period))
        ended = time.time()
        client.wait_until(lambda: samples[-1].received >= ended, _ANSWER_TIME)
        client.node.destroy_subscription(subscription)
        return [each for each in samples if each.received >= started] or early, ended
    return [], time.time()


def _endpoint(info: Any, offered: QoSProfile, asked: QoSProfile) -> Endpoint:
    compatible = _is_compatible(offered, asked)
    reliable = info.qos_profile.reliability == ReliabilityPolicy.RELIABLE
    name = f"{info.node_namespace.rstrip('/')}/{info.node_name}"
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


def _stop_problem(client: GraphClient, robot: Robot) -> str | None:
    if (action := robot.spec.safety.stop_action) is None:
        return None
    check = StopCheck(client.node, robot, StopServices(client.node, action))
    client.wait_until(check.poll, math.inf)  # it has a deadline of its own
    return check.problem


def _with_controller(client: GraphClient, survey: Survey) -> Survey:
    """A ros2_control controller is a node, whose parameters say what it expects."""
    for each in survey.command_subscribers:
        if joints := _parameter(client, each.node, "joints", "string_array_value"):
            interface = _parameter(client, each.node, "interface_name", "string_value")
            return replace(survey, controller_joints=joints, controller_interface=interface)
    return survey


def _parameter(client: GraphClient, node: str, name: str, field: str) -> Any:
    service, request = f"{node}/get_parameters", GetParameters.Request(names=[name])
    if service not in dict(client.node.get_service_names_and_types()):
        return None
    try:
        values = client.call(GetParameters, service, request, _ANSWER_TIME).values
    except InputError:
        return None
    return (getattr(values[0], field) or None) if values else None

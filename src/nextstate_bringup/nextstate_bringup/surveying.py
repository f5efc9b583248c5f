"""Looking at a live robot for ``nextstate check``. It has no publisher, so it can move nothing."""

import math
import time
from contextlib import closing
from dataclasses import replace
from typing import Any

from rclpy.qos import QoSProfile, ReliabilityPolicy

from nextstate.robot.robot import Robot
from nextstate.runtime.preflight.survey import Survey
from nextstate_bringup import arguments
from nextstate_bringup.client import GraphClient
from nextstate_ros import wire
from nextstate_ros.discovery import DISCOVERY_TIME
from nextstate_ros.stop_check import StopCheck, StopServices
from nextstate_ros.survey import ControllerQuery, Heard, sensor_topics, survey_of
from nextstate_ros.topics import Topic

_FINDING_TIME = 2.0  # s for the first state, once discovery is over
_LISTENING = 2.0  # s
_ANSWER_TIME = 3.0  # s
_EVERY_STATE = QoSProfile(depth=5000, reliability=ReliabilityPolicy.BEST_EFFORT)


def survey_robot(robot: Robot, namespace: str) -> Survey:
    """Listen in the environment's domain."""
    with closing(GraphClient(arguments.check_namespace(namespace))) as client:
        sensors = {name: _keep(client, topic) for name, (topic, _) in sensor_topics(robot).items()}
        states, ended = _listen(client, robot)
        survey = survey_of(client.node, robot, states, sensors, ended)
        query = ControllerQuery(client.node, robot)
        client.wait_until(query.poll, math.inf)  # it has a deadline of its own
        return replace(query.finish(survey), stop_problem=_stop_problem(client, robot))


def _keep(client: GraphClient, topic: Topic) -> list[Heard]:
    """A list that grows as messages come. The middleware's own times of arrival count."""
    heard: list[Heard] = []

    def keep(message: Any, info: dict[str, Any]) -> None:
        heard.append((1e-9 * info["received_timestamp"] or time.time(), message))

    client.node.create_subscription(topic.type, topic.name, keep, _EVERY_STATE)
    return heard


def _listen(client: GraphClient, robot: Robot) -> tuple[list[Heard], float]:
    """The joint states, and when listening ended."""
    heard = _keep(client, wire.state_topic(robot))
    # The first state does not end discovery: other publishers may be in another process.
    client.pause(DISCOVERY_TIME)
    if client.wait_until(lambda: heard, _FINDING_TIME):
        early, started = heard[:], time.time()
        client.pause(max(_LISTENING, 20 * robot.period))
        ended = time.time()
        client.wait_until(lambda: heard[-1][0] >= ended, _ANSWER_TIME)
        return [each for each in heard if each[0] >= started] or early, ended
    return [], time.time()


def _stop_problem(client: GraphClient, robot: Robot) -> str | None:
    if (action := robot.spec.safety.stop_action) is None:
        return None
    check = StopCheck(client.node, robot, StopServices(client.node, action))
    client.wait_until(check.poll, math.inf)  # it has a deadline of its own
    return check.problem

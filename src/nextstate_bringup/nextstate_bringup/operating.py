"""What an operator does from the command line: call a node's service, or start one more node."""

from contextlib import closing
from typing import Any

from nextstate_msgs.srv import SelectPolicy
from std_srvs.srv import Trigger

from nextstate.core.errors import InputError
from nextstate.robot.robot import Robot
from nextstate.safety.alarm import Verdict
from nextstate_bringup import arguments
from nextstate_bringup.client import GraphClient
from nextstate_bringup.graph import NodeSpec
from nextstate_ros.settings import Settings

_FINDING_TIME = 10.0  # s


def node_command(package: str, executable: str, robot: Robot, namespace: str) -> list[str]:
    """Of a node that runs beside the graph."""
    spec, settings = NodeSpec(package, executable), Settings(str(robot.path))
    return [
        spec.path(),
        "--ros-args",
        *spec.ros_arguments(settings, arguments.check_namespace(namespace)),
    ]


def trigger(service: str, namespace: str) -> Verdict:
    """In the environment's domain."""
    return _ask(Trigger, service, Trigger.Request(), namespace)


def select_policy(name: str, namespace: str) -> Verdict:
    """Likewise."""
    return _ask(SelectPolicy, "policy/select", SelectPolicy.Request(name=name), namespace)


def _ask(kind: Any, service: str, request: Any, namespace: str) -> Verdict:
    with closing(GraphClient(arguments.check_namespace(namespace))) as client:
        name = client.node.resolve_service_name(service)
        finder = client.node.create_client(kind, name)
        if not client.wait_until(finder.service_is_ready, _FINDING_TIME):
            raise InputError(
                f"nothing offers {name}. Start its node, as with `nextstate up`, or correct "
                "--namespace or ROS_DOMAIN_ID."
            )
        answer = client.call(kind, name, request)
        return Verdict(answer.success, answer.message)

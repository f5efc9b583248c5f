"""Asking a running graph's monitor to arm, stop or reset."""

from contextlib import closing

from std_srvs.srv import Trigger

from nextstate.core.errors import InputError
from nextstate.safety.alarm import Verdict
from nextstate_bringup import arguments
from nextstate_bringup.client import GraphClient

_FINDING_TIME = 10.0  # s


def ask_monitor(request: str, namespace: str) -> Verdict:
    """In the environment's domain."""
    with closing(GraphClient(arguments.check_namespace(namespace))) as client:
        name = client.node.resolve_service_name(f"monitor/{request}")
        finder = client.node.create_client(Trigger, name)
        if not client.wait_until(finder.service_is_ready, _FINDING_TIME):
            raise InputError(
                f"nothing offers {name}. Start the graph with `nextstate up`, or correct "
                "--namespace or ROS_DOMAIN_ID."
            )
        answer = client.call(Trigger, name, Trigger.Request())
        return Verdict(answer.success, answer.message)

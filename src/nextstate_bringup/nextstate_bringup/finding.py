"""Finding a running graph, and making sure that it runs the same robot."""

import os

from nextstate.core.errors import InputError
from nextstate.robot.robot import Robot
from nextstate_bringup.client import GraphClient
from nextstate_ros import topics
from nextstate_ros.identity import Identity

_FINDING_TIME = 20.0  # s


def find_graph(client: GraphClient, robot: Robot) -> Identity:
    """In the client's namespace."""
    heard: list[str] = []
    client.listen(topics.IDENTITY, lambda message: heard.append(message.data))
    namespace = client.node.get_namespace()
    if not client.wait_until(lambda: heard, _FINDING_TIME):
        raise InputError(
            f"no graph runs in namespace '{namespace}' on ROS_DOMAIN_ID "
            f"{os.environ.get('ROS_DOMAIN_ID') or 0}. Start one with `nextstate up sim` or "
            "`nextstate up hardware`."
        )
    identity = Identity.from_text(heard[-1])
    if fields := identity.differences(robot):
        raise InputError(
            f"{robot.path}: {', '.join(fields)}: not as in the file of the robot "
            f"'{identity.spec['name']}', which the graph in namespace '{namespace}' "
            "runs. Accepted: the robot that the graph was started with"
        )
    return identity

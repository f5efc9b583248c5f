"""Having a running graph follow a trajectory."""

import secrets
from contextlib import closing, suppress

from nextstate_msgs.srv import Play

from nextstate.core.errors import InputError
from nextstate.policy.motion.path import Points
from nextstate.robot.robot import Robot
from nextstate_bringup import arguments
from nextstate_bringup.client import GraphClient
from nextstate_bringup.finding import find_graph
from nextstate_ros.convert import pack

_SERVICE = "policy/play"
_POLL, _CANCELLING = 0.1, 0.5  # s


def play_trajectory(robot: Robot, points: Points, namespace: str) -> tuple[float, str]:
    """The tracking error, and why it ended early if it did."""
    with closing(GraphClient(arguments.check_namespace(namespace))) as client:
        find_graph(client, robot)
        number = 1 + secrets.randbelow(2**32 - 1)
        arrays = {name: pack(getattr(points, name)) for name in ("time", "position", "velocity")}
        if points.grip:
            arrays |= {"grip_time": pack(points.grip.time), "grip": pack(points.grip.position)}
        try:
            answer = client.call(Play, _SERVICE, Play.Request(id=number, **arrays))
            while not answer.is_over:
                client.pause(_POLL)
                answer = client.call(Play, _SERVICE, Play.Request(id=number))
        except BaseException:  # Ctrl-C above all: the arm must not move on until the lease ends
            with suppress(Exception):
                client.call(Play, _SERVICE, Play.Request(id=number, cancel=True), _CANCELLING)
            raise
    if answer.is_refused:
        raise InputError(answer.message)
    return answer.tracking_rms, answer.message

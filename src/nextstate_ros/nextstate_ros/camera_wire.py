"""A camera's topics, and what a process needs that handles images beside a control loop."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import psutil
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from nextstate.robot.spec.camera import CameraSpec
from nextstate_ros.topics import Topic

SOCKET_BUFFER = 1 << 24  # bytes; a few large images
_LOWEST = 19  # of the nice values


def camera_topics(camera: CameraSpec, depth: int = 1, raw: bool = False) -> tuple[Topic, Topic]:
    """Its images and its calibration, as a subscriber sees them. It hears every kind of driver."""
    qos = QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)
    kind = CompressedImage if camera.is_compressed else Image
    images = Topic(camera.image_topic, kind, qos, drives_ticks=True, raw=raw)
    return images, replace(images, name=camera.info_topic, type=CameraInfo)


@contextmanager
def then_giving_way(is_wanted: bool) -> Iterator[None]:
    """After the block, this thread and those that it started have the lowest priority.

    The middleware's threads are older, and keep theirs, since they have to empty the sockets.
    """
    others = {each.id for each in psutil.Process().threads()} - {threading.get_native_id()}
    yield
    for thread in psutil.Process().threads():
        if is_wanted and thread.id not in others:
            with suppress(ProcessLookupError):
                os.setpriority(os.PRIO_PROCESS, thread.id, _LOWEST)


def widen_sockets() -> int:
    """Returns how many bytes of a burst this process can now take.

    An image comes as a burst of datagrams, and is lost with any one that overflows the socket's
    buffer. Linux's default holds a quarter of a 640 x 480 image, and ROS has no call to change it.
    """
    process = psutil.Process()
    listing = getattr(process, "net_connections", None) or process.connections  # psutil before 6
    for each in listing("udp"):
        with suppress(OSError), socket.socket(fileno=os.dup(each.fd)) as same:
            same.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, SOCKET_BUFFER)
    with suppress(OSError, ValueError):
        return min(int(Path("/proc/sys/net/core/rmem_max").read_text()), SOCKET_BUFFER)
    return SOCKET_BUFFER

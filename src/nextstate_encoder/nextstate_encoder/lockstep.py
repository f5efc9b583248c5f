"""Gathers all that belongs to one tick of a lockstep simulation."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from sensor_msgs.msg import JointState

from nextstate.robot.cameras import Mount
from nextstate_ros import camera_wire, wire
from nextstate_ros.convert import seconds_of
from nextstate_ros.node import StackNode

Deliver = Callable[[JointState, list[tuple[Mount, Any]]], None]
_DEPTH = 10  # images that may come on one tick, when a delay ends


class InStep:
    """Each tick has a joint state, and from each camera a CameraInfo with its newest image's stamp.

    The tick is delivered once those images have come too.
    """

    def __init__(self, node: StackNode, mounts: Sequence[Mount], deliver: Deliver) -> None:
        self._mounts, self._deliver = mounts, deliver
        self._states = self._queue(node, wire.state_topic(node.robot))
        topics = [camera_wire.camera_topics(mount.spec, _DEPTH) for mount in mounts]
        self._images, self._infos = ([self._queue(node, t[i]) for t in topics] for i in (0, 1))
        self._stamps: list[Any] = [None] * len(mounts)

    def _queue(self, node: StackNode, topic: Any) -> deque[Any]:
        node.subscribe(topic, partial(self._on_message, queue := deque[Any]()))
        return queue

    def _on_message(self, queue: deque[Any], message: Any) -> None:
        queue.append(message)
        if not (self._states and all(self._infos)):
            return
        if seconds_of(self._states[0].header.stamp) == 0:  # a new run
            self._stamps = [None] * len(self._mounts)
        stamps = [infos[0].header.stamp for infos in self._infos]
        for stamp, last, images in zip(stamps, self._stamps, self._images, strict=True):
            if stamp != last and not (images and images[-1].header.stamp == stamp):
                return
        self._stamps = stamps
        arrived = [(m, i) for m, each in zip(self._mounts, self._images, strict=True) for i in each]
        for images, infos in zip(self._images, self._infos, strict=True):
            images.clear()
            infos.popleft()
        self._deliver(self._states.popleft(), arrived)

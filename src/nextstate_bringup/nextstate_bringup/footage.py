"""The cameras' messages that wait for the next Step, to go into a bag with it."""

import math
import time
from collections import deque
from functools import partial

from nextstate.robot.cameras import mounts_of
from nextstate_ros import camera_wire
from nextstate_ros.node import StackNode

_DEPTH = 10  # messages of each topic


class Footage:
    """They stay serialised. A real camera's are thinned to the ``rate`` in its file."""

    def __init__(self, node: StackNode, is_wanted: bool) -> None:
        cameras = [each.spec for each in mounts_of(node.robot) if each.spec.record and is_wanted]
        self._waiting: deque[tuple[str, bytes]] = deque(maxlen=2 * _DEPTH * len(cameras))
        self._last: dict[str, tuple[int, bytes]] = {}  # each topic's period's number, and stamp
        self._is_simulated = node.settings.simulated
        if cameras:
            camera_wire.widen_sockets()
        for camera in cameras:
            for topic in camera_wire.camera_topics(camera, _DEPTH, raw=True):
                node.subscribe(topic, partial(self._on_message, topic.name, camera.rate))

    def take(self) -> list[tuple[str, bytes]]:
        """Each with its topic."""
        taken = list(self._waiting)
        self._waiting.clear()
        return taken

    def _on_message(self, topic: str, rate: float, message: bytes) -> None:
        period, stamp = math.floor(time.monotonic() * rate), message[4:12]
        last_period, last_stamp = self._last.get(topic, (-1, b""))
        # In lockstep the calibration is repeated on every tick.
        if stamp != last_stamp if self._is_simulated else period != last_period:
            self._last[topic] = period, stamp
            self._waiting.append((topic, message))

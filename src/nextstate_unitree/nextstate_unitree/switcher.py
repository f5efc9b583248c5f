"""Unitree's motion switcher, which says whether the vendor's controller has the robot."""

import json
import time
from contextlib import suppress

from unitree_api.msg import Request, Response

from nextstate_ros import topics
from nextstate_ros.node import StackNode

_REQUEST = topics.Topic("/api/motion_switcher/request", Request, topics.QUEUED)
_RESPONSE = topics.Topic("/api/motion_switcher/response", Response, topics.SENSOR)
_CHECK_MODE, _RELEASE_MODE = 1001, 1003


class MotionSwitcher:
    """Asks again and again, since the vendor's app can bring its controller back."""

    def __init__(self, node: StackNode) -> None:
        self._requests = node.publisher(_REQUEST)
        self.controller: str | None = None  # its name: empty for none, and None until it answers
        node.subscribe(_RESPONSE, self._on_response, wakes=False)
        node.every(0.5, lambda: self._ask(_CHECK_MODE))

    @property
    def exists(self) -> bool:
        """Simulators have none."""
        return bool(self._requests.get_subscription_count())

    def release(self) -> None:
        """The motors then go limp."""
        self._ask(_RELEASE_MODE)

    def _ask(self, api_id: int) -> None:
        request = Request()
        request.header.identity.id, request.header.identity.api_id = time.monotonic_ns(), api_id
        self._requests.publish(request)

    def _on_response(self, response: Response) -> None:
        if response.header.identity.api_id == _CHECK_MODE and not response.header.status.code:
            with suppress(ValueError, KeyError, TypeError):  # no answer, then
                self.controller = str(json.loads(response.data)["name"])

"""Passing a tick's messages between the nodes of one process, without the middleware."""

from collections import defaultdict, deque
from collections.abc import Callable
from functools import cache
from typing import Any

from rclpy.publisher import Publisher

from nextstate.robot.robot import load_robot


class Inbox:
    """Stands where a subscription would. Readers share each message, and must not change it."""

    def __init__(self, callback: Callable[[Any], None], depth: int) -> None:
        self._callback = callback
        self.messages: deque[Any] = deque(maxlen=depth)

    def empty(self) -> None:
        """Handle the messages that are waiting."""
        while self.messages:
            self._callback(self.messages.popleft())


class Handoff:
    """What the nodes of one process share."""

    def __init__(self) -> None:
        self.inboxes: defaultdict[str, list[Inbox]] = defaultdict(list)  # by topic
        self.load_robot = cache(load_robot)  # with one robot, they label each transition once


class HandoffPublisher:
    """Fills the inboxes, and also publishes if another process listens."""

    def __init__(self, inboxes: list[Inbox], publisher: Publisher) -> None:
        self._inboxes, self._publisher = inboxes, publisher

    def publish(self, message: Any) -> None:
        """The message must not be used again."""
        for inbox in self._inboxes:
            inbox.messages.append(message)
        if self._publisher.get_subscription_count():
            self._publisher.publish(message)

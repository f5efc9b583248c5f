"""Passing a tick's messages between the nodes of one process, without the middleware."""

from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

from rclpy.publisher import Publisher


class Inbox:
    """Stands where a subscription would. Any thread may fill it. Readers share each message."""

    def __init__(
        self, callback: Callable[[Any], None], depth: int, wake: Callable[[], None] | None
    ) -> None:
        self._callback, self._depth, self._wake = callback, depth, wake
        self._messages: deque[Any] = deque(maxlen=depth)

    def put(self, message: Any) -> None:
        """A full inbox loses its oldest message."""
        self._messages.append(message)
        if self._wake:
            self._wake()

    def empty(self) -> None:
        """Handle the messages that are there now."""
        for _ in range(len(self._messages)):
            self._callback(self._messages.popleft())


class Handoff:
    """The inboxes of a process, by topic."""

    def __init__(self) -> None:
        self._inboxes: defaultdict[str, tuple[Inbox, ...]] = defaultdict(tuple)

    def add(self, topic: str, inbox: Inbox) -> None:
        """Start filling an inbox."""
        self._inboxes[topic] += (inbox,)

    def remove(self, topic: str, inbox: Inbox) -> None:
        """Stop filling it."""
        self._inboxes[topic] = tuple(each for each in self._inboxes[topic] if each is not inbox)

    def deliver(self, topic: str, message: Any) -> None:
        """To every inbox of a topic."""
        for inbox in self._inboxes[topic]:
            inbox.put(message)


class HandoffPublisher:
    """Publishes for real only while another process listens, as ``ros2 topic echo`` does."""

    def __init__(self, handoff: Handoff, topic: str, publisher: Publisher) -> None:
        self._handoff, self._topic, self._publisher = handoff, topic, publisher

    def get_subscription_count(self) -> int:
        """Of other processes."""
        return int(self._publisher.get_subscription_count())

    def publish(self, message: Any) -> None:
        """Hand the message over, and do not use it again."""
        if self.get_subscription_count():
            self._publisher.publish(message)
        self._handoff.deliver(self._topic, message)

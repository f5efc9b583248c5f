"""Talking to a running graph from an ordinary, blocking program."""

import os
import time
from collections.abc import Callable
from typing import Any

import rclpy
from rclpy.context import Context
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from nextstate.core.errors import InputError
from nextstate_ros.topics import Topic

_ANSWER_TIME = 60.0  # s
_RESEND = 2.0  # s; a request or its answer is lost if discovery has not finished on both sides


class GraphClient:
    """A node in a context of its own, which spins only while a method waits."""

    def __init__(self, namespace: str = "", check: Callable[[], None] = lambda: None) -> None:
        """``check`` is called while waiting, and raises if waiting has become pointless."""
        self._check = check
        self._context = Context()
        rclpy.init(
            args=["--ros-args", "--disable-external-lib-logs"],
            context=self._context,
            signal_handler_options=SignalHandlerOptions.NO,
        )
        self.node = rclpy.create_node(
            f"nextstate_client_{os.getpid()}",
            namespace=namespace or "/",
            context=self._context,
            start_parameter_services=False,
        )
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self._clients: dict[str, Any] = {}

    def listen(self, topic: Topic, callback: Callable[[Any], None]) -> None:
        """Subscribe."""
        self.node.create_subscription(topic.type, topic.name, callback, topic.qos)

    def wait_until(self, condition: Callable[[], object], seconds: float) -> bool:
        """Spin until a condition holds, and say whether it did in time."""
        deadline = time.monotonic() + seconds
        while not condition():
            self._check()
            if (left := deadline - time.monotonic()) <= 0:
                return False
            self._executor.spin_once(timeout_sec=min(left, 0.1))
        return True

    def pause(self, seconds: float) -> None:
        """Spin for a while."""
        self.wait_until(lambda: False, seconds)

    def call(self, kind: Any, name: str, request: Any, seconds: float = _ANSWER_TIME) -> Any:
        """Call a service for which a repeated request does no harm, and return its answer."""
        if name not in self._clients:
            self._clients[name] = self.node.create_client(kind, name)
        client, futures, deadline = self._clients[name], [], time.monotonic() + seconds
        try:
            while time.monotonic() < deadline:
                if client.service_is_ready():
                    futures.append(client.call_async(request))
                patience = _RESEND if futures else 0.02
                if self.wait_until(lambda: any(f.done() for f in futures), patience):
                    return next(future.result() for future in futures if future.done())
        finally:
            for future in futures:
                client.remove_pending_request(future)
        full_name = self.node.resolve_service_name(name)
        raise InputError(f"{full_name} did not answer within {seconds:g} s. Is its node running?")

    def close(self) -> None:
        """Leave the graph. Closing twice does nothing."""
        if self._context.ok():
            self._executor.shutdown()
            self.node.destroy_node()
            self._context.shutdown()

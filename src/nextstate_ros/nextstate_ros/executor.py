"""An executor whose cost for each message is small beside a control tick."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from rclpy.executors import SingleThreadedExecutor, TimeoutException
from rclpy.guard_condition import GuardCondition
from rclpy.impl.implementation_singleton import rclpy_implementation

from nextstate_ros.node import StackNode


class LoopExecutor(SingleThreadedExecutor):
    """Calls subscriptions and then timers directly, and leaves everything else to rclpy.

    rclpy builds two wait sets and a coroutine for each message, which takes longer than a node's
    own work. This keeps one wait set. So those two kinds of callback must be plain functions, and
    must not create or destroy entities. Services may do both.
    """

    def __init__(self) -> None:
        super().__init__()
        # rclpy's own wait would use up a trigger of its guard that another thread has just set.
        self._woken = GuardCondition(None, None, context=self.context)
        self._wait_set: Any = None

    def wake(self) -> None:
        """From any thread: end the present wait, and resume tasks."""
        self._woken.trigger()

    def turn(self, timeout: float | None = None) -> None:
        """Wait for work, for some seconds at most, and do all that is ready."""
        if self._wait_set is None:
            self._gather()
        wait_set = self._wait_set
        wait_set.clear_entities()
        for add, handle in self._additions:
            add(handle)
        wait_set.wait(-1 if timeout is None else round(timeout * 1e9))
        ready = wait_set.get_ready_entities
        pointers = ready("subscription")
        for pointer, empty in self._subscriptions:
            if pointer is None or pointer in pointers:
                empty()
        self._catch_up()
        for timer, callback in self._timers:
            if timer.is_timer_ready():
                timer.call_timer()
                callback()
        if ready("guard_condition") or ready("service") or ready("client"):
            self._wait_set = None
            self._do_the_rest()
            self._catch_up()

    def _catch_up(self) -> None:
        for node in self._stack_nodes:
            if node.connected:
                node.caught_up()

    def _do_the_rest(self) -> None:
        with suppress(TimeoutException):
            while True:
                handler, _, _ = self.wait_for_ready_callbacks(timeout_sec=0)
                handler()
                if (error := handler.exception()) is not None:
                    raise error

    def _gather(self) -> None:
        subscriptions, timers, clients, services = (
            [entity for node in self.get_nodes() for entity in getattr(node, kind)]
            for kind in ("subscriptions", "timers", "clients", "services")
        )
        self._stack_nodes: list[StackNode] = self.get_nodes()
        quiet = [each for node in self._stack_nodes for each in node.quiet_subscriptions]
        waking = [each for each in subscriptions if each not in quiet]
        groups = (waking, [self._guard, self._woken], timers, clients, services)
        wait_set = rclpy_implementation.WaitSet(*map(len, groups), 0, self.context.handle)
        kinds = ("subscription", "guard_condition", "timer", "client", "service")
        self._additions = [
            (getattr(wait_set, f"add_{kind}"), entity.handle)
            for kind, group in zip(kinds, groups, strict=True)
            for entity in group
        ]
        self._subscriptions = [
            (None if each in quiet else each.handle.pointer, _emptier(each))
            for each in subscriptions
        ]
        self._timers = [(each.handle, each.callback) for each in timers]
        self._wait_set = wait_set


def _emptier(subscription: Any) -> Callable[[], None]:
    """Takes at most one queue's length, so that a flood cannot keep the timers from running."""
    take, kind = subscription.handle.take_message, subscription.msg_type
    callback, depth = subscription.callback, subscription.qos_profile.depth

    def empty() -> None:
        for _ in range(depth):
            if (taken := take(kind, False)) is None:
                return
            callback(*taken)

    return empty

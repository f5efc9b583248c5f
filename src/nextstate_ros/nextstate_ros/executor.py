"""An executor whose cost for each message is small beside a control tick."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from rclpy.executors import SingleThreadedExecutor, TimeoutException
from rclpy.guard_condition import GuardCondition
from rclpy.impl.implementation_singleton import rclpy_implementation

from nextstate_ros.handoff import Inbox
from nextstate_ros.node import StackNode

_CHORE_DELAY = 0.25  # s that a timer which does not wake waits for a tick to follow


class LoopExecutor(SingleThreadedExecutor):
    """Calls subscriptions and then timers directly, and leaves everything else to rclpy.

    rclpy builds two wait sets and a coroutine for each message, which takes longer than a node's
    own work. This keeps one wait set. So those two kinds of callback must be plain functions, and
    must not create or destroy entities. Services may do both.

    Nodes are served in order, so one turn carries a tick through all of them.
    """

    def __init__(self) -> None:
        super().__init__()
        # rclpy's own wait would use up a trigger of its guard that another thread has just set.
        self._woken = GuardCondition(None, None, context=self.context)
        self._wait_set: Any = None
        self.nodes: list[StackNode] = []
        self.serving: StackNode | None = None  # whose callback ran last, if that is known

    def wake(self) -> None:
        """From any thread: end the present wait, and resume tasks."""
        self._woken.trigger()

    def take_on(self, node: StackNode) -> None:
        """Serve a node, after those that came before."""
        self.nodes.append(node)
        self.add_node(node)

    def drop(self, node: StackNode) -> None:
        """Stop serving a node."""
        self.nodes.remove(node)
        self.remove_node(node)
        self._wait_set = None

    def turn(self, timeout: float = _CHORE_DELAY) -> None:
        """Wait for work, for some seconds at most, and do all that is ready."""
        if self._wait_set is None:
            self._gather()
        wait_set = self._wait_set
        wait_set.clear_entities()
        for add, handle in self._additions:
            add(handle)
        wait_set.wait(round(timeout * 1e9))
        ready = wait_set.get_ready_entities
        meter = self.nodes[-1].meter
        last_run = meter.last_run
        self._take_messages(ready("subscription"))
        for node, timer, callback in self._timers:
            if timer.is_timer_ready():
                self.serving = node
                timer.call_timer()
                callback()
        self._do_a_chore(_CHORE_DELAY if meter.last_run == last_run else 0.0)
        if ready("guard_condition") or ready("service") or ready("client"):
            self._wait_set = None
            self._do_the_rest()
            self._gather()
            for node in self.nodes:
                self._catch_up(node)
        for node, inbox in self._inboxes:  # now, so that a Step does not delay the next tick
            self.serving = node
            inbox.empty()

    def _take_messages(self, pointers: list[int]) -> None:
        """Later nodes try every subscription, since more may have come while the first worked."""
        for place, (node, subscriptions) in enumerate(self._subscriptions):
            self.serving = node
            for pointer, empty in subscriptions:
                if pointer is None or place > 0 or pointer in pointers:
                    empty()
            self._catch_up(node)

    def _catch_up(self, node: StackNode) -> None:
        if node.connected:
            self.serving = node
            node.caught_up()

    def _do_a_chore(self, overdue: float) -> None:
        """Just after a tick, the next one is as far away as it gets."""
        for node, timer, callback in self._chores:
            if timer.time_until_next_call() <= -1e9 * overdue:
                self.serving = node
                timer.call_timer()
                callback()
                return

    def _do_the_rest(self) -> None:
        with suppress(TimeoutException):
            while True:
                handler, _, self.serving = self.wait_for_ready_callbacks(timeout_sec=0)
                handler()
                if (error := handler.exception()) is not None:
                    raise error

    def _gather(self) -> None:
        quiet = [each for node in self.nodes for each in node.quiet]
        subscriptions, timers, clients, services = (
            [each for node in self.nodes for each in getattr(node, kind) if each not in quiet]
            for kind in ("subscriptions", "timers", "clients", "services")
        )
        groups = (subscriptions, [self._guard, self._woken], timers, clients, services)
        wait_set = rclpy_implementation.WaitSet(*map(len, groups), 0, self.context.handle)
        kinds = ("subscription", "guard_condition", "timer", "client", "service")
        self._additions = [
            (getattr(wait_set, f"add_{kind}"), entity.handle)
            for kind, group in zip(kinds, groups, strict=True)
            for entity in group
        ]
        self._subscriptions = [
            (node, [_taker(each, each in quiet) for each in node.sources]) for node in self.nodes
        ]
        sources = [(node, each) for node in self.nodes for each in node.sources]
        self._inboxes = [(node, each) for node, each in sources if isinstance(each, Inbox)]
        owned = [(node, timer) for node in self.nodes for timer in node.timers]
        self._timers, self._chores = (
            [(node, t.handle, t.callback) for node, t in owned if (t in quiet) == is_chore]
            for is_chore in (False, True)
        )
        self._wait_set = wait_set


def _taker(subscription: Any, is_quiet: bool) -> tuple[int | None, Callable[[], None]]:
    """How the wait set names a subscription, and what takes its messages.

    That takes at most one queue's length, so that a flood cannot keep the timers from running.
    """
    if isinstance(subscription, Inbox):
        return None, subscription.empty
    take, kind = subscription.handle.take_message, subscription.msg_type
    callback, depth = subscription.callback, subscription.qos_profile.depth

    def empty() -> None:
        for _ in range(depth):
            if (taken := take(kind, subscription.raw)) is None:
                return
            callback(*taken)

    return None if is_quiet else subscription.handle.pointer, empty

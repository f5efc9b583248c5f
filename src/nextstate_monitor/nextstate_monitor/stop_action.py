"""Calling the robot file's stop action, until it is seen to have worked."""

import math
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.task import Future

from nextstate.runtime.preflight.switching import Switch, remaining_switch
from nextstate_ros.node import StackNode
from nextstate_ros.stop_check import StopCheck, StopServices

_RETRY = 0.5  # s between calls
_AWAITED = 10  # requests to one service whose late answers still count


class StopCaller:
    """Calls until one call succeeds, then not until it is rearmed, and never from a simulation.

    Only the constructor creates entities, and nothing blocks.
    """

    def __init__(self, node: StackNode) -> None:
        self._node, self._log = node, node.get_logger()
        action = None if node.settings.simulated else node.robot.spec.safety.stop_action
        self._services = None if action is None else StopServices(node, action)
        self._check: StopCheck | None = None
        self._stop: _Trigger | _ControllerSwitch | None = None
        self._called = -math.inf
        self.has_succeeded = False  # since the last ``rearm``
        self.failure: str | None = None  # why a stop that was wanted has not happened
        if self._services is None:
            return
        if self._services.stop is None:
            self._log.warning(str(self.problem))
        else:
            kind = _Trigger if self._services.action.kind == "trigger" else _ControllerSwitch
            self._stop = kind(self._services, self._report)

    @property
    def problem(self) -> str | None:
        """Why the robot file's stop action would not secure the robot.

        That is what the last ``verify`` found, or else a service that is not there now.
        """
        if self._check is not None:
            self._check.poll()
            if self._check.problem:
                return self._check.problem
        return None if self._services is None else self._services.problem

    @property
    def is_verifying(self) -> bool:
        """Whether ``verify`` still waits for answers. Reading this repeats lost requests."""
        return self._check is not None and not self._check.poll()

    @property
    def is_unfinished(self) -> bool:
        """Whether a call has gone out, and none has succeeded yet."""
        return self._called > -math.inf and not self.has_succeeded

    def verify(self) -> None:
        """Start to look afresh at all that the stop action needs, without calling it."""
        if self._check is not None:
            self._check.drop()
        if self._services is not None:
            self._check = StopCheck(self._node, self._node.robot, self._services)

    def call(self, why: str) -> None:
        """Start the call. Repeat this for as long as it is wanted: that is what retries it."""
        now = time.monotonic()
        if self._services is None or self.has_succeeded or now - self._called < _RETRY:
            return
        # What a verification found does not hold it back: the call may work all the same.
        if (problem := self._services.problem) or self._stop is None:
            self._report(f"{why}, and {problem}")
            return
        if not self.is_unfinished:
            self._log.warning(f"{why}: calling {self._services.name}")
        self._called = now
        self._stop.attempt()

    def rearm(self) -> None:
        """Forget the calls so far, and allow another."""
        if self._stop is not None:
            self._stop.forget()
        self.failure, self.has_succeeded, self._called = None, False, -math.inf

    def _report(self, reason: str | None) -> None:
        """How an attempt went: why it failed, or None."""
        if self.has_succeeded:
            return
        if reason is None:
            self.failure, self.has_succeeded = None, True
            if self._stop is not None:
                self._stop.forget()
            self._log.info("the stop action succeeded")
        elif (failure := f"the stop action FAILED: {reason}") != self.failure:
            self.failure = failure
            self._log.error(failure)


class _Requests:
    """The last few requests to one service. An answer to any of them counts."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._futures: deque[Future] = deque(maxlen=_AWAITED)

    @property
    def is_waiting(self) -> bool:
        return bool(self._futures) and not self._futures[-1].done()

    def send(self, on_answer: Callable[[Any], None], **fields: object) -> None:
        def deliver(future: Future) -> None:
            if future in self._futures:
                on_answer(future.result())

        if len(self._futures) == _AWAITED:
            self._client.remove_pending_request(self._futures[0])
        self._futures.append(self._client.call_async(self._client.srv_type.Request(**fields)))
        self._futures[-1].add_done_callback(deliver)

    def forget(self) -> None:
        while self._futures:
            self._client.remove_pending_request(self._futures.pop())


class _Trigger:
    """A brake service, whose answer is all that can be known."""

    def __init__(self, services: StopServices, report: Callable[[str | None], None]) -> None:
        self._calls, self._report = _Requests(services.stop), report

    def attempt(self) -> None:
        if self._calls.is_waiting:
            self._report("no answer yet")
        self._calls.send(self._on_answer)

    def forget(self) -> None:
        self._calls.forget()

    def _on_answer(self, answer: Any) -> None:
        self._report(None if answer.success else answer.message or "it was refused")


class _ControllerSwitch:
    """A switch, which only ``list_controllers`` can confirm.

    It is strict, since a best-effort one takes our controller away even if nothing replaces it,
    and then answers ok. A strict one is refused when part of it is already done, so each listing
    narrows the next request to what is left.
    """

    def __init__(self, services: StopServices, report: Callable[[str | None], None]) -> None:
        self._action, self._report = services.action, report
        self._strict = services.stop.srv_type.Request.STRICT
        self._switches, self._listings = _Requests(services.stop), _Requests(services.controllers)
        self._whole = self._left = Switch(self._action.activate, self._action.deactivate)

    def attempt(self) -> None:
        if self._switches.is_waiting:
            self._report("no answer yet")
            self._list(self._left, "no answer yet")  # it may be only the answer that was lost
        elif self._listings.is_waiting:
            self._report("list_controllers does not answer, so the switch is not confirmed")
        self._switch()

    def forget(self) -> None:
        self._switches.forget()
        self._listings.forget()
        self._left = self._whole

    def _switch(self) -> None:
        self._switches.send(
            partial(self._on_switched, self._left),
            activate_controllers=self._left.activate,
            deactivate_controllers=self._left.deactivate,
            strictness=self._strict,
        )

    def _on_switched(self, asked: Switch, answer: Any) -> None:
        refusal = " ".join(getattr(answer, "message", "").split())  # early Jazzy has no message
        self._list(asked, "the switch answered ok" if answer.ok else refusal or "it was refused")

    def _list(self, asked: Switch, outcome: str) -> None:
        self._listings.send(partial(self._on_listed, asked, outcome))

    def _on_listed(self, asked: Switch, outcome: str, answer: Any) -> None:
        active = [each.name for each in answer.controller if each.state == "active"]
        left = remaining_switch(self._action, active)
        if left.is_empty:
            self._report(None)
            return
        self._left = left
        if left != asked:
            self._switch()
        elif left.activate:
            self._report(f"{left.activate[0]} is not active ({outcome})")
        else:
            self._report(f"{left.deactivate[0]} is still active ({outcome})")

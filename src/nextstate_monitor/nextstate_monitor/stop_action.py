"""Calling the robot file's stop action."""

import importlib
import math
import time
from collections import deque
from typing import Any

from rclpy.task import Future
from std_srvs.srv import Trigger

from nextstate.robot.safety_spec import StopAction
from nextstate_ros.node import StackNode

_BEST_EFFORT = 1  # SwitchController's strictness under which a second, equal switch is no error
_RETRY = 0.5  # s between calls
_AWAITED = 10  # calls whose late answers still count


class StopCaller:
    """Calls until one call succeeds, then not until it is rearmed, and never from a simulation."""

    def __init__(self, node: StackNode) -> None:
        self._log = node.get_logger()
        self._action = None if node.settings.simulated else node.robot.spec.safety.stop_action
        self._client: Any = None
        self._futures: deque[Future] = deque(maxlen=_AWAITED)
        self._called, self._succeeded = -math.inf, False
        self.failure: str | None = None  # why a stop that was wanted has not happened
        if self._action is None:
            return
        try:
            kind, self._request = _request_for(self._action)
        except ImportError:
            self._log.warning(str(self.problem))
        else:
            self._client = node.create_client(kind, self._action.service)

    @property
    def problem(self) -> str | None:
        """Why a stop action that the robot file names could not be called now."""
        if self._action is None:
            return None
        if self._client is None:
            return (
                "the stop action cannot be called, since controller_manager_msgs is not installed "
                "(sudo apt install ros-jazzy-controller-manager-msgs)"
            )
        if not self._client.service_is_ready():
            return f"nothing offers the stop action's service, {self._action.service}"
        return None

    @property
    def is_unfinished(self) -> bool:
        """Whether a call has gone out, and none has succeeded yet."""
        return bool(self._futures) and not self._succeeded

    def call(self, why: str) -> None:
        """Start the call. Repeat this for as long as it is wanted: that is what retries it."""
        now = time.monotonic()
        if self._action is None or self._succeeded or now - self._called < _RETRY:
            return
        if problem := self.problem:
            self._fail(f"{why}, and {problem}")
            return
        if not self._futures:
            self._log.warning(f"{why}: calling {self._action.service}")
        elif not self._futures[-1].done():
            self._fail("no answer yet")
        if len(self._futures) == self._futures.maxlen:
            self._client.remove_pending_request(self._futures[0])
        self._called = now
        self._futures.append(self._client.call_async(self._request))
        self._futures[-1].add_done_callback(self._report)

    def rearm(self) -> None:
        """Forget the calls so far, and allow another."""
        while self._futures:
            self._client.remove_pending_request(self._futures.pop())
        self.failure, self._succeeded, self._called = None, False, -math.inf

    def _report(self, future: Future) -> None:
        if self._succeeded or future not in self._futures:
            return
        answer = future.result()
        if getattr(answer, "success", False) or getattr(answer, "ok", False):
            self.failure, self._succeeded = None, True
            self._log.info("the stop action succeeded")
        else:
            self._fail(getattr(answer, "message", "") or "it was refused")

    def _fail(self, reason: str) -> None:
        if (failure := f"the stop action FAILED: {reason}") != self.failure:
            self.failure = failure
            self._log.error(failure)


def _request_for(action: StopAction) -> tuple[Any, Any]:
    if action.kind == "trigger":
        return Trigger, Trigger.Request()
    switch = importlib.import_module("controller_manager_msgs.srv").SwitchController
    return switch, switch.Request(
        activate_controllers=action.activate,
        deactivate_controllers=action.deactivate,
        strictness=_BEST_EFFORT,
    )

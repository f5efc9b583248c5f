"""Calling the robot file's stop action."""

import importlib
from typing import Any

from rclpy.task import Future
from std_srvs.srv import Trigger

from nextstate.robot.safety_spec import StopAction
from nextstate_ros.node import StackNode

_BEST_EFFORT = 1  # SwitchController's strictness under which a second, equal switch is no error


class StopCaller:
    """Calls at most once until it is rearmed, and never from a simulation."""

    def __init__(self, node: StackNode) -> None:
        self._log = node.get_logger()
        self._action = None if node.settings.simulated else node.robot.spec.safety.stop_action
        self._client: Any = None
        self._future: Future | None = None
        self._called = False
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
    def is_waiting(self) -> bool:
        """Whether a call has not been answered yet."""
        return self._future is not None and not self._future.done()

    def call(self, why: str) -> None:
        """Start the call. If its service is absent, the next ``call`` tries again."""
        if self._action is None or self._future is not None:
            return
        if problem := self.problem:
            if not self._called:
                self._log.error(f"{why}, and {problem}")
        else:
            self._future = self._client.call_async(self._request)
            self._future.add_done_callback(self._report)
            self._log.warning(f"{why}: calling {self._action.service}")
        self._called = True

    def rearm(self) -> None:
        """Allow another call."""
        self._future, self._called = None, False

    def _report(self, future: Future) -> None:
        answer = future.result()
        if getattr(answer, "success", False) or getattr(answer, "ok", False):
            self._log.info("the stop action succeeded")
        else:
            self._log.error(f"the stop action FAILED: {getattr(answer, 'message', '')}")


def _request_for(action: StopAction) -> tuple[Any, Any]:
    if action.kind == "trigger":
        return Trigger, Trigger.Request()
    switch = importlib.import_module("controller_manager_msgs.srv").SwitchController
    return switch, switch.Request(
        activate_controllers=action.activate,
        deactivate_controllers=action.deactivate,
        strictness=_BEST_EFFORT,
    )

"""Verifying the stop action without calling it, for the monitor and for ``nextstate check``."""

import importlib
import math
import posixpath
import time
from collections.abc import Sequence
from typing import Any

from rcl_interfaces.srv import GetParameters
from rclpy.node import Node
from rclpy.parameter import parameter_value_to_python
from rclpy.task import Future
from std_srvs.srv import Trigger

from nextstate.robot.robot import Robot
from nextstate.robot.spec.safety import StopAction
from nextstate.runtime.preflight.switching import (
    ListedController,
    Listing,
    holding_parameters,
    switch_problem,
)

_ANSWER_TIME = 3.0  # s for a whole verification
_RESEND = 0.5  # s; a request or its answer is lost if discovery has not finished on both sides
_TYPES = {
    "trigger": "std_srvs/srv/Trigger",
    "switch_controller": "controller_manager_msgs/srv/SwitchController",
}


class StopServices:
    """The clients that a stop action needs. Creating them is all that this does."""

    def __init__(self, node: Node, action: StopAction) -> None:
        self._node, self.action = node, action
        self.name = node.resolve_service_name(action.service)
        self.manager = posixpath.dirname(self.name)
        self.stop: Any = None  # stays None without the messages
        if action.kind == "trigger":
            self.stop = node.create_client(Trigger, action.service)
            return
        try:
            kinds = importlib.import_module("controller_manager_msgs.srv")
        except ImportError:
            return
        self.stop = node.create_client(kinds.SwitchController, action.service)
        self.controllers = node.create_client(
            kinds.ListControllers, posixpath.join(self.manager, "list_controllers")
        )
        self.interfaces = node.create_client(
            kinds.ListHardwareInterfaces, posixpath.join(self.manager, "list_hardware_interfaces")
        )
        self.parameters = {
            name: node.create_client(GetParameters, f"{self.node_of(name)}/get_parameters")
            for name in action.activate
        }

    def node_of(self, controller: str) -> str:
        """A controller is a node in its manager's namespace."""
        return posixpath.join(posixpath.dirname(self.manager), controller)

    @property
    def problem(self) -> str | None:
        """Why the stop action could not be called now."""
        if self.stop is None:
            return (
                "the stop action cannot be called, since controller_manager_msgs is not installed "
                "(sudo apt install ros-jazzy-controller-manager-msgs)"
            )
        if not self.stop.service_is_ready():
            return f"nothing offers the stop action's service, {self.name}"
        return None

    @property
    def hint(self) -> str:
        """Where the service may be instead, or nothing."""
        kind, offered = _TYPES[self.action.kind], self._node.get_service_names_and_types()
        others = [name for name, types in offered if kind in types and name != self.name][:6]
        return f". Services of the type {kind}: {', '.join(others)}" if others else ""


class Question:
    """A request that changes nothing, and so is repeated until it is answered."""

    def __init__(self, client: Any, **fields: object) -> None:
        self.client, self.request = client, client.srv_type.Request(**fields)
        self._futures: list[Future] = []
        self._asked = -math.inf

    @property
    def answer(self) -> Any:
        return next((future.result() for future in self._futures if future.done()), None)

    def ask(self, now: float) -> None:
        if self.answer is None and now - self._asked > _RESEND and self.client.service_is_ready():
            self._asked = now
            self._futures.append(self.client.call_async(self.request))

    def drop(self) -> None:
        for future in self._futures:
            self.client.remove_pending_request(future)


class StopCheck:
    """One verification. It starts at once and never blocks: ``poll`` it while the node spins."""

    def __init__(self, node: Node, robot: Robot, services: StopServices) -> None:
        self._node, self._robot, self._services = node, robot, services
        self._deadline = time.monotonic() + _ANSWER_TIME
        self._lists: list[Question] = []
        self._parameters: dict[str, list[Question]] = {}
        self._is_over = False
        self.problem: str | None = "the stop action is still being verified"
        if services.stop is not None and services.action.kind == "switch_controller":
            self._lists = [Question(services.controllers), Question(services.interfaces)]
            # One request for each group, since a node may answer none if it lacks one name.
            self._parameters = {
                name: [Question(client, names=each) for each in holding_parameters(robot.joints)]
                for name, client in services.parameters.items()
            }
        self.poll()

    def poll(self) -> bool:
        """Ask again what is still open, and say whether ``problem`` is final."""
        if self._is_over:
            return True
        now, services = time.monotonic(), self._services
        unanswered = [each for each in self._awaited() if each.answer is None]
        may_come = services.stop is not None and (unanswered or services.problem)
        if may_come and now < self._deadline:
            for question in unanswered:
                question.ask(now)
            return False
        self.problem, self._is_over = self._verdict(unanswered), True
        self.drop()
        return True

    def drop(self) -> None:
        """Wait for no more answers."""
        for questions in (self._lists, *self._parameters.values()):
            for question in questions:
                question.drop()

    def _awaited(self) -> list[Question]:
        """A controller that is not loaded has no node to ask."""
        listed = self._lists[0].answer if self._lists else None
        names = self._parameters if listed is None else [each.name for each in listed.controller]
        return [*self._lists, *(each for name in names for each in self._parameters.get(name, ()))]

    def _verdict(self, unanswered: Sequence[Question]) -> str | None:
        services = self._services
        if problem := services.problem:
            return problem + services.hint
        if unanswered:
            silent = unanswered[0].client.srv_name
            return f"the stop action cannot be verified, since {silent} does not answer"
        if not self._lists:
            return None
        return switch_problem(services.action, self._robot.joints, self._listing())

    def _listing(self) -> Listing:
        listed, hardware = (question.answer for question in self._lists)
        controllers = {
            row.name: ListedController(
                row.type, row.state, row.required_command_interfaces, row.required_state_interfaces
            )
            for row in listed.controller
        }
        listeners = self._listeners()
        return Listing(
            controllers,
            commands={each.name for each in hardware.command_interfaces if each.is_available},
            states={each.name for each in hardware.state_interfaces if each.is_available},
            commanded=[name for name in controllers if self._services.node_of(name) in listeners],
            parameters={name: parameters_of(asked) for name, asked in self._parameters.items()},
        )

    def _listeners(self) -> set[str]:
        """The node that the command topic is named after, and those that a remapping adds."""
        topic = self._node.resolve_topic_name(self._robot.spec.command.topic)
        found = self._node.get_subscriptions_info_by_topic(topic)
        nodes = {posixpath.join(each.node_namespace, each.node_name) for each in found}
        return {posixpath.dirname(topic), *nodes}


def parameters_of(questions: Sequence[Question]) -> dict[str, object]:
    """The parameters that are set."""
    values = {
        name: parameter_value_to_python(value)
        for question in questions
        if question.answer is not None
        for name, value in zip(question.request.names, question.answer.values, strict=False)
    }
    return {name: value for name, value in values.items() if value is not None}

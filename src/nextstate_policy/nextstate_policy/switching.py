"""Choosing among a legged robot's policies, by service or by gamepad."""

from nextstate_msgs.srv import SelectPolicy

from nextstate.core.errors import InputError
from nextstate.policy.repertoire import OWN
from nextstate.policy.runners import LearnedRunner
from nextstate_ros.node import StackNode


class Switching:
    """A choice holds until the policy next loses the robot."""

    def __init__(self, node: StackNode, runner: LearnedRunner) -> None:
        self._log, self._repertoire = node.get_logger(), runner.repertoire
        node.serve(SelectPolicy, "select", self._on_request)

    @property
    def selected(self) -> str:
        """The name of the policy that acts, or will."""
        return self._repertoire.selected if self._repertoire else OWN

    def select(self, name: str = "") -> None:
        """By name, or else the next in turn."""
        if self._repertoire:
            self._repertoire.select(name)
        elif name not in ("", OWN):
            raise InputError(f"policy: got '{name}', and the robot file lists no policies")
        self._log.info(f"policy: {self.selected}")

    def _on_request(self, request: SelectPolicy.Request, response: SelectPolicy.Response) -> object:
        try:
            self.select(request.name)
            response.success, response.message = True, f"the policy is '{self.selected}'"
        except InputError as error:
            response.message = str(error)
        return response

"""Choosing among a legged robot's policies, by service or by gamepad."""

from contextlib import suppress

from nextstate_msgs.srv import SelectPolicy

from nextstate.core.errors import InputError
from nextstate.policy.learned_runner import LearnedRunner
from nextstate.policy.repertoire import OWN
from nextstate_ros.node import StackNode


class Switching:
    """Only a policy that has the robot can be replaced, so no choice lies in wait."""

    def __init__(self, node: StackNode, runner: LearnedRunner) -> None:
        self._log, self._runner = node.get_logger(), runner
        node.serve(SelectPolicy, "select", self._on_request)

    @property
    def selected(self) -> str:
        """The name of the policy that acts, or will."""
        repertoire = self._runner.acting_repertoire
        return repertoire.selected if repertoire else OWN

    def select_next(self) -> None:
        """In turn, if the robot is walking."""
        with suppress(InputError):
            self._select("")

    def _select(self, name: str) -> None:
        if repertoire := self._runner.acting_repertoire:
            repertoire.select(name)
            self._log.info(f"policy: {self.selected}")
        elif name != OWN:
            why = (
                "the robot is not walking"
                if self._runner.repertoire
                else "its file lists no policies"
            )
            raise InputError(f"cannot switch: {why}")

    def _on_request(self, request: SelectPolicy.Request, response: SelectPolicy.Response) -> object:
        try:
            self._select(request.name)
            response.success, response.message = True, f"the policy is '{self.selected}'"
        except InputError as error:
            response.message = str(error)
        return response

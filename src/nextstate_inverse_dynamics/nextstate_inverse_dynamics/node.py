"""The inverse dynamics node: Desired in, Proposal out."""

from nextstate_msgs import msg

from nextstate.runtime.parts import make_controller
from nextstate_ros import convert, topics
from nextstate_ros.diagnostics import WARN, Health
from nextstate_ros.models import ModelSlot
from nextstate_ros.node import StackNode
from nextstate_ros.process import run_node
from nextstate_ros.turns import Turn, Turns

_BACKING_OFF = "backing off"


class InverseDynamicsNode(StackNode):
    """Runs the layered inverse model."""

    name = "inverse_dynamics"
    parameters = ("model", "cpus")
    urgent = True

    def load(self) -> None:
        self._slot = ModelSlot(self)

    def connect(self) -> None:
        self._controller = make_controller(self.robot, self._slot.model)
        self._familiarity = 1.0
        self._proposals = self.publisher(topics.PROPOSAL)
        turns = Turns(self.settings.lockstep)
        self.subscribe(topics.STEP, turns.take(Turn.STEP, self._on_step))
        self.subscribe(topics.ESTIMATE, turns.take(Turn.ESTIMATE, self._on_estimate))
        self.subscribe(topics.DESIRED, turns.take(Turn.INPUT, self.meter.around(self._on_desired)))
        self._slot.serve(self._controller.load_model)

    def disconnect(self) -> None:
        self._controller.close()

    def health(self) -> Health:
        values = {"model": self._slot.id, "familiarity": f"{self._familiarity:.2f}"}
        values |= self._controller.status()
        adaptation = values.get("adaptation", "")
        problem = self._slot.problem or (adaptation if adaptation.startswith(_BACKING_OFF) else "")
        return Health(WARN, problem, values) if problem else Health(values=values)

    def _on_desired(self, message: msg.Desired) -> None:
        proposal = self._controller.propose(convert.desired_of(message))
        self._proposals.publish(convert.proposal_message(proposal, message.tick))
        self._familiarity = proposal.familiarity

    def _on_step(self, message: msg.Step) -> None:
        self._controller.on_step(convert.step_of(message))

    def _on_estimate(self, message: msg.Estimate) -> None:
        self._slot.estimated = message.model_id
        self._controller.on_estimate(convert.estimate_of(message))


def main() -> None:
    run_node(InverseDynamicsNode)

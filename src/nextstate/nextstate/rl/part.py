"""How a method plugs into the trainer."""

from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.schema import Schema

if TYPE_CHECKING:
    import onnx

    from nextstate.rl.actors import Actor
    from nextstate.rl.job import Job
    from nextstate.rl.learner import Learner, LearnerDesign
    from nextstate.rl.world import World


class Method(Schema):
    """A line in a recipe's ``methods``."""

    kind: str
    needs_logs: ClassVar[bool] = False
    needs_ranges: ClassVar[bool] = False
    # Methods that share a role cannot be in one recipe.
    roles: ClassVar[tuple[str, ...]] = ()

    def part(self, job: "Job") -> "Part[Any]":
        """The part that carries it out."""
        raise NotImplementedError


MethodT = TypeVar("MethodT", bound=Method)


class Part(Generic[MethodT]):
    """The trainer calls these in the order in which they stand. Each does nothing by default."""

    steps = 0  # of the recipe's budget that this part spends outside PPO

    def __init__(self, method: MethodT, job: "Job") -> None:
        self.method, self.job = method, job

    @property
    def reads_logs(self) -> bool:
        """Whether it learns from the job's logs."""
        return self.method.needs_logs

    def check(self) -> None:
        """Refuse what cannot work, before any time is spent."""

    def prepare(self) -> None:
        """Change the job's simulator or ranges."""

    def equip(self, world: "World") -> None:
        """Change each world, those that score a policy included."""

    def design(self, design: "LearnerDesign") -> None:
        """Change the algorithm, the networks or their input."""

    def attach(self, learner: "Learner") -> None:
        """Meet the learner, before a checkpoint is restored."""

    def start(self, learner: "Learner") -> None:
        """Act before the first rollout, unless the run is resumed."""

    def before_step(self, learner: "Learner") -> None:
        """Act on the training world."""

    def after_step(self, learner: "Learner", reward: Array) -> None:
        """See what a step did."""

    def before_update(self, learner: "Learner", buffer: Any) -> None:
        """Change the rollout's advantages, shape (horizon, robots), or learn from it."""

    def finish(self, learner: "Learner", actor: "Actor") -> "Actor":
        """Go on from the trained policy."""
        return actor

    def complete(self, model: "onnx.ModelProto") -> "onnx.ModelProto":
        """Change an export."""
        return model

    def publish(self) -> None:
        """Add to the finished run's folder."""

    def state(self) -> dict[str, Any]:
        """Tensors and plain data for a checkpoint."""
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        """The reverse of ``state``."""

    def refusal(self, reason: str) -> InputError:
        """An error that names this line of the recipe."""
        return InputError(f"{self.job.source}: methods: {self.method.kind}: {reason}")

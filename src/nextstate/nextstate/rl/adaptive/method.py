"""How an agent's method plugs into the trainer, and the file in which a run leaves its agent."""

import hashlib
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from pydantic import Field

from nextstate.rl.actors import Actor, Memoryless
from nextstate.rl.adaptive.agent import Agent, Layout
from nextstate.rl.adaptive.episodes import LONGEST
from nextstate.rl.adaptive.practice import Practice
from nextstate.rl.part import Method, Part
from nextstate.rl.robot_files import POLICY_FILE
from nextstate.rl.run_folder import save_tensors

if TYPE_CHECKING:
    from nextstate.rl.job import Job
    from nextstate.rl.learner import Learner

AGENT_FILE, FORMAT_VERSION = "agent.pt", 1
ROBOTS = 32  # that practise together


class AdaptiveMethod(Method):
    """PPO trains a first policy. The method goes on from it, and ``policy adapt`` from there."""

    share: float = Field(0.5, gt=0.0, lt=1.0)  # of the recipe's steps, for the method's own stage
    noise: float = Field(0.1, gt=0.0, le=10.0)  # of the action, while it explores a robot
    least_batches: ClassVar[int] = 2  # of episodes, that its own stage needs
    roles = ("the network",)

    def agent(self, layout: Layout) -> Agent:
        """An untrained one."""
        raise NotImplementedError


MethodT = TypeVar("MethodT", bound=AdaptiveMethod)


class AdaptivePart(Part[MethodT], Generic[MethodT]):
    """Its own stage follows PPO, and starts over if the run is resumed."""

    def __init__(self, method: MethodT, job: "Job") -> None:
        super().__init__(method, job)
        spec = job.robot.spec
        ticks = round(spec.task.duration * spec.rate / spec.policy.decimation)
        self.batch = ROBOTS * min(max(ticks, 1), LONGEST)
        self.steps = int(method.share * job.recipe.steps) // self.batch * self.batch
        self.least_steps = method.least_batches * self.batch

    def check(self) -> None:
        if self.job.recipe.has("residual"):
            raise self.refusal("it goes on from a plain network. Accepted: fine_tune, not residual")
        if self.steps < self.least_steps:
            raise self.refusal(
                f"its share of the steps is {self.method.share * self.job.recipe.steps:.0f}. "
                f"Accepted: {self.least_steps} or more"
            )

    def finish(self, learner: "Learner", actor: Actor) -> Actor:
        job = self.job
        if not isinstance(actor, Memoryless):
            raise self.refusal("it goes on from a plain network")
        self._agent = self.method.agent(Layout.of(job.robot, job.recipe.ppo))
        self._agent.start_from(actor)
        self.first = actor  # PPO's policy

        def report(done: float, **values: float) -> None:
            for name, value in values.items():
                learner.logger.record(f"{self.method.kind}/{name}", value)
            learner.logger.dump(learner.steps + round(done * self.steps))
            said = ", ".join(f"{name.replace('_', ' ')} {x:.4g}" for name, x in values.items())
            job.progress(f"{self.method.kind}, {done:.0%}: {said}")

        with closing(job.new_world(ROBOTS, job.recipe.seed + 1)) as world:
            practice = Practice(world, self.steps, job.recipe.seed, learner.world.draw)
            self.pretrain(self._agent, practice, report)
        return self._agent

    def pretrain(self, agent: Any, practice: Practice, report: Callable[..., None]) -> None:
        """The method's own stage. ``report`` takes the share that is done, and named figures."""
        raise NotImplementedError

    def publish(self) -> None:
        save_agent(self._agent, self.job)


def save_agent(agent: Agent, job: "Job", adapted: int = 0) -> None:
    """Beside its export, with the recipe whose reward it goes on learning, and how often it has."""
    stored = {
        "format_version": FORMAT_VERSION,
        "recipe": job.recipe.model_dump(mode="json"),
        "recipe_file": str(job.source.absolute()),
        "policy": policy_digest(job.folder / POLICY_FILE),
        "adapted": adapted,
        "layout": vars(agent.layout),
        "weights": agent.state_dict(),
    }
    save_tensors(job.folder / AGENT_FILE, stored)


def policy_digest(path: Path) -> str:
    """What ties an agent to its export."""
    return hashlib.sha256(path.read_bytes()).hexdigest()

"""Going on learning on the robot itself, through its running graph and behind the monitor."""

from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt
from stable_baselines3.common.buffers import RolloutBuffer

from nextstate.core.arrays import Array
from nextstate.rl.actors import Actor, as_tensor
from nextstate.rl.experience import Experience
from nextstate.rl.learner import Learner, standardise
from nextstate.rl.part import Method, Part
from nextstate.rl.visit import Trial, Visit
from nextstate.runtime.rig import Rig

if TYPE_CHECKING:
    from nextstate.rl.job import Job

_BATCHES = 4  # in an epoch


class OnRobot(Method):
    """It follows the recipe's steps in simulation. The result is kept only if a trial is better."""

    kind: Literal["on_robot"] = "on_robot"
    rounds: PositiveInt = 10  # of two exploring episodes and an update
    duration: float | None = Field(None, ge=1.0, le=3600.0)  # s; None is the task's
    noise: float = Field(0.1, gt=0.0)  # of the action
    roles = ("the network",)

    def part(self, job: "Job") -> Part[Any]:
        return _OnRobotPart(self, job)


@dataclass
class _Progress:
    steps: int = 0  # in simulation, behind the policy that the rounds started from
    rounds: int = 0
    samples: int = 0
    before: float | None = None  # the reward per tick in the first trial
    completed_before: bool = False
    snapshot: dict[str, Any] | None = None


class _OnRobotPart(Part[OnRobot]):
    def __init__(self, method: OnRobot, job: "Job") -> None:
        super().__init__(method, job)
        self._progress = _Progress()
        self._duration = method.duration or job.robot.spec.task.duration

    def check(self) -> None:
        job = self.job
        if not (job.recipe.has("residual") or job.recipe.has("fine_tune")):
            raise self.refusal("it improves the robot's own policy. Add residual or fine_tune")

    def prepare(self) -> None:
        """A missing graph shows now, and not after the steps in simulation."""
        self._connect().close()

    def finish(self, learner: Learner, actor: Actor) -> Actor:
        if self._progress.steps != learner.steps:  # it has trained on, so this is another policy
            self._progress = _Progress(learner.steps, samples=self._progress.samples)
        job, progress, untouched = self.job, self._progress, learner.snapshot()
        with closing(self._connect()) as rig:
            visit = Visit(job, rig, self._count, "run the same command to resume")
            if progress.before is None:
                first = visit.trial(actor, self._duration)
                progress.before, progress.completed_before = first.reward, first.completed
            if progress.snapshot is not None:
                learner.restore(progress.snapshot)
            learner.ppo.policy.log_std.data.fill_(np.log(self.method.noise))
            learner.ppo.policy.log_std.requires_grad_(False)  # the user chose what is safe
            while progress.rounds < self.method.rounds:
                self._explore(visit, learner)
                progress.rounds, progress.snapshot = progress.rounds + 1, learner.snapshot()
                job.save()
            last = visit.trial(learner.actor(), self._duration)
        job.target_samples += progress.samples
        after, is_better = (
            last.reward,
            last.beats(Trial(progress.before, progress.completed_before)),
        )
        job.report["on_robot"] = {"before": progress.before, "after": after, "kept": is_better}
        fault = "no better" if last.completed else "ended early"
        verdict = "kept" if is_better else f"{fault}, so left out"
        job.progress(f"reward per tick {progress.before:.4g}, then {after:.4g}: {verdict}")
        if not is_better:
            learner.restore(untouched)
        return learner.actor()

    def state(self) -> dict[str, Any]:
        return vars(self._progress)

    def restore(self, state: dict[str, Any]) -> None:
        self._progress = _Progress(**state)

    def _connect(self) -> Rig:
        if self.job.connect is None:
            raise self.refusal("it needs a running graph")
        return self.job.connect()

    def _count(self, ticks: int) -> None:
        self._progress.samples += ticks

    def _explore(self, visit: Visit, learner: Learner) -> None:
        number = self._progress.rounds + 1
        pair = visit.mirrored(learner.actor(), number, self._duration, self.method.noise)
        if pair := [(lived, noise) for lived, noise in pair if len(lived.rewards) >= _BATCHES]:
            _update(learner, pair)
            reward = np.concatenate([lived.rewards for lived, _ in pair]).mean()
            learner.logger.record("robot/reward", reward)
            learner.logger.dump(learner.steps + self._progress.samples)
            self.job.progress(f"round {number}: reward per tick {reward:.4g}")


def _update(learner: Learner, episodes: list[tuple[Experience, Array]]) -> None:
    """One PPO update on episodes and their noise."""
    ppo, parts = learner.ppo, [_buffer(learner, *each) for each in episodes]
    buffer, simulated = parts[0], (ppo.rollout_buffer, ppo.batch_size)
    for name in ("observations", "actions", "values", "log_probs", "advantages", "returns"):
        setattr(buffer, name, np.concatenate([getattr(part, name) for part in parts]))
    buffer.buffer_size, buffer.full = len(buffer.returns), True
    standardise(buffer.advantages)
    ppo.rollout_buffer, ppo.batch_size = buffer, -(-buffer.buffer_size // _BATCHES)
    ppo.train()
    ppo.rollout_buffer, ppo.batch_size = simulated
    learner.adapt_rate()


def _buffer(learner: Learner, lived: Experience, noise: Array) -> Any:
    ppo, environment, count = learner.ppo, learner.environment, len(lived.rewards)
    seen = torch.as_tensor(environment.normalize_obs(lived.observations), device=ppo.device)
    with torch.no_grad():
        distribution, values = ppo.policy.get_distribution(seen), ppo.policy.predict_values(seen)
        drawn = np.vstack([noise, np.zeros((len(seen), noise.shape[1]))])[: len(seen)]
        actions = distribution.mode() + as_tensor(drawn).to(ppo.device)
        likelihoods = distribution.log_prob(actions)
    buffer = RolloutBuffer(
        count, ppo.observation_space, ppo.action_space, ppo.device, ppo.gae_lambda, ppo.gamma
    )
    buffer.observations[:, 0], buffer.actions[:, 0], buffer.values[:], buffer.log_probs[:, 0] = (
        each[:count].cpu().numpy() for each in (seen, actions, values, likelihoods)
    )
    buffer.rewards[:, 0] = environment.normalize_reward(lived.rewards)
    buffer.compute_returns_and_advantage(values[count], np.array([lived.fell]))
    return buffer

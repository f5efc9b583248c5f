"""Going on learning on the robot itself, through its running graph and behind the monitor."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt
from stable_baselines3.common.buffers import RolloutBuffer
from torch import Tensor

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.ticks import DIRECT, EpisodePlan, Outcome
from nextstate.rl.actors import Actor, as_tensor
from nextstate.rl.experience import Experience, experience_of
from nextstate.rl.export import export
from nextstate.rl.learner import Learner, standardise
from nextstate.rl.part import Method, Part
from nextstate.rl.run_folder import write_bytes
from nextstate.runtime.rig import Rig

if TYPE_CHECKING:
    from nextstate.rl.job import Job

_BATCHES = 4  # in an epoch
_TRIAL_SEED = 1


class OnRobot(Method):
    """It follows the recipe's steps in simulation. The result is kept only if a trial is better."""

    kind: Literal["on_robot"] = "on_robot"
    rounds: PositiveInt = 10  # of two exploring episodes and an update
    duration: float | None = Field(None, ge=1.0, le=3600.0)  # s; None is the task's
    noise: float = Field(0.1, gt=0.0)  # of the action
    roles = ("the network",)

    def part(self, job: "Job") -> Part[Any]:
        return _OnRobotPart(self, job)


class _Exploring(Actor):
    """Adds noise that was drawn beforehand, so that the learner knows what each action was."""

    memory_size = 1  # the tick
    noise: Tensor

    def __init__(self, actor: Actor, noise: Array) -> None:
        super().__init__()
        self.actor = actor
        self.register_buffer("noise", as_tensor(np.vstack([noise, 0 * noise[:1]])))

    def forward(self, observation: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        tick = memory[:, 0].clamp(max=len(self.noise) - 1).long()
        return self.actor(observation, memory[:, :0])[0] + self.noise[tick], memory + 1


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
            if progress.before is None:
                progress.before, progress.completed_before = self._trial(rig, actor)
            if progress.snapshot is not None:
                learner.restore(progress.snapshot)
            learner.ppo.policy.log_std.data.fill_(np.log(self.method.noise))
            learner.ppo.policy.log_std.requires_grad_(False)  # the user chose what is safe
            while progress.rounds < self.method.rounds:
                self._explore(rig, learner)
                progress.rounds, progress.snapshot = progress.rounds + 1, learner.snapshot()
                job.save()
            after, completed = self._trial(rig, learner.actor())
        job.target_samples += progress.samples
        # Where the reward is a cost, a trial that was stopped early has had no time to run it up.
        is_better = after > progress.before and (completed or not progress.completed_before)
        job.report["on_robot"] = {"before": progress.before, "after": after, "kept": is_better}
        fault = "no better" if completed else "ended early"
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

    def _trial(self, rig: Rig, actor: Actor) -> tuple[float, bool]:
        """The reward per tick, and whether it ran to the end. A lost tick counts as its worst."""
        lived = self._run(rig, actor, _TRIAL_SEED, "trial")
        rewards = lived.rewards
        if not len(rewards):  # it would score zero, which beats any task that is a cost
            raise self.refusal(
                "a trial ended before the policy was in control. See why the monitor stopped it, "
                "then run the same command to resume"
            )
        lost = max(round(self._duration / self.job.robot.period) - len(rewards), 0)
        total = rewards.sum() + lost * rewards.min(initial=0.0)
        return float(total / (len(rewards) + lost)), lived.completed

    def _explore(self, rig: Rig, learner: Learner) -> None:
        """The two episodes have the same goals and opposite noise, so that luck cancels."""
        job, number = self.job, self._progress.rounds + 1
        rng = np.random.default_rng([job.recipe.seed, 0x0B, number])
        shape = (round(self._duration / job.robot.period) + 1, learner.world.actions.size)
        noise = self.method.noise * rng.standard_normal(shape)
        seed = 2 * int(rng.integers(1, 2**30)) + 1  # odd, unlike any scoring seed
        actor, pair = learner.actor(), []
        for name, drawn in (("a", noise), ("b", -noise)):
            lived = self._run(rig, _Exploring(actor, drawn), seed, f"round{number:03d}{name}")
            pair += [(lived, drawn)] if len(lived.rewards) >= _BATCHES else []
        if pair:
            _update(learner, pair)
            reward = np.concatenate([lived.rewards for lived, _ in pair]).mean()
            learner.logger.record("robot/reward", reward)
            learner.logger.dump(learner.steps + self._progress.samples)
            job.progress(f"round {number}: reward per tick {reward:.4g}")

    def _run(self, rig: Rig, actor: Actor, seed: int, name: str) -> Experience:
        job = self.job
        bag = _unused(job.folder.resolve() / "bags", name)
        policy = bag.with_suffix(".onnx")
        write_bytes(policy, export(actor, job))
        # With no layer of the inverse model, the policy sees the very states that are recorded.
        plan = EpisodePlan(
            seed,
            self._duration,
            stop_on_stray=not rig.resettable,
            layers=DIRECT,
            policy=str(policy),
        )
        episode = rig.run_episode(plan, bag)
        self._progress.samples += len(episode.log.time)
        if episode.outcome is Outcome.STRAYED:
            job.save()
            raise InputError(
                f"{bag}: the robot strayed from what the simulator expects, and now holds still. "
                "Look for a collision or a snag, then run the same command to resume"
            )
        return experience_of(episode, plan, job.given, job.reward, rig.resettable)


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


def _unused(folder: Path, name: str) -> Path:
    """A bag that a killed run left behind is kept."""
    path, attempt = folder / name, 1
    while path.exists():
        attempt += 1
        path = folder / f"{name}_{attempt}"
    return path

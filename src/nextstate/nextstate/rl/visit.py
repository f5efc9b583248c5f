"""Episodes on the robot itself, through its running graph and behind the monitor."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.ticks import DIRECT, EpisodePlan, Layers, Outcome
from nextstate.policy.learned.interface import Actions
from nextstate.rl.actors import Actor, as_tensor
from nextstate.rl.experience import Experience, experience_of
from nextstate.rl.export import export
from nextstate.rl.job import Job
from nextstate.rl.run_folder import write_bytes
from nextstate.runtime.rig import Rig

_TRIAL_SEED = 1


class Exploring(Actor):
    """Adds noise that was drawn beforehand, so that the learner knows what each action was."""

    noise: Tensor

    def __init__(self, actor: Actor, noise: Array) -> None:
        super().__init__()
        self.actor, self.memory_size = actor, 1 + actor.memory_size  # the tick comes first
        self.register_buffer("noise", as_tensor(np.vstack([noise, 0 * noise[:1]])))

    def forward(self, observation: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        tick = memory[:, 0].clamp(max=len(self.noise) - 1).long()
        action, kept = self.actor.explore(observation, memory[:, 1:], self.noise[tick])
        return action, torch.cat([memory[:, :1] + 1, kept], dim=1)


@dataclass(frozen=True)
class Trial:
    """An episode without noise, always with the same goals."""

    reward: float  # for each tick; one that was lost counts as the worst
    completed: bool

    def beats(self, other: "Trial") -> bool:
        """One that was stopped never does, since it had no time to run up a cost."""
        return self.completed and (self.reward > other.reward or not other.completed)


class Visit:
    """Records each episode in the job's folder. ``count`` is told its ticks."""

    def __init__(self, job: Job, rig: Rig, count: Callable[[int], None], advice: str) -> None:
        """``advice`` says how to go on after an error."""
        self._job, self._rig, self._count, self._advice = job, rig, count, advice
        self.stops = 0  # episodes that ended early

    def trial(self, actor: Actor | Path, duration: float) -> Trial:
        """How well an actor does alone, or a policy file with what corrections the graph allows."""
        lived = self.run(actor, _TRIAL_SEED, duration, "trial")
        rewards = lived.rewards
        if not len(rewards):  # it would score zero, which beats any task that is a cost
            raise InputError(
                "a trial ended before the policy was in control. See why the monitor stopped it, "
                f"then {self._advice}"
            )
        lost = max(round(duration / self._job.robot.period) - len(rewards), 0)
        total = rewards.sum() + lost * rewards.min(initial=0.0)
        return Trial(float(total / (len(rewards) + lost)), lived.completed)

    def mirrored(
        self, actor: Actor, number: int, duration: float, deviation: float
    ) -> list[tuple[Experience, Array]]:
        """A round's two episodes, with the same goals and opposite noise, so that luck cancels."""
        job = self._job
        rng = np.random.default_rng([job.recipe.seed, 0x0B, number])
        shape = (round(duration / job.robot.period) + 1, Actions(job.robot).size)
        noise = deviation * rng.standard_normal(shape)
        seed = 2 * int(rng.integers(1, 2**30)) + 1  # odd, unlike any scoring seed
        return [
            (self.run(Exploring(actor, drawn), seed, duration, f"round{number:03d}{name}"), drawn)
            for name, drawn in (("a", noise), ("b", -noise))
        ]

    def run(self, actor: Actor | Path, seed: int, duration: float, name: str) -> Experience:
        """The policy node loads the actor's export, which stays beside the bag."""
        job, rig = self._job, self._rig
        bag = _unused(job.folder.resolve() / "bags", name)
        policy = bag.with_suffix(".onnx")
        write_bytes(policy, actor.read_bytes() if isinstance(actor, Path) else export(actor, job))
        # With no layer of the inverse model, the policy sees the very states that are recorded.
        layers = Layers() if isinstance(actor, Path) else DIRECT
        plan = EpisodePlan(
            seed, duration, stop_on_stray=not rig.resettable, layers=layers, policy=str(policy)
        )
        episode = rig.run_episode(plan, bag)
        self._count(len(episode.log.time))
        if episode.outcome is Outcome.STRAYED:
            job.save()
            raise InputError(
                f"{bag}: the robot strayed from what the simulator expects, and now holds still. "
                f"Look for a collision or a snag, then {self._advice}"
            )
        if episode.outcome is not Outcome.COMPLETED:
            self.stops += 1
            alarms = [text for _, kind, text in episode.log.events if kind == "alarm"]
            cause = episode.obstruction or (alarms[-1] if alarms else "the graph's log says why")
            seconds = len(episode.log.time) * job.robot.period
            job.progress(f"{bag.name} was stopped after {seconds:.1f} of {duration:g} s: {cause}")
        return experience_of(episode, plan, job.given, job.reward, rig.resettable)


def _unused(folder: Path, name: str) -> Path:
    """A bag that a killed run left behind is kept."""
    path, attempt = folder / name, 1
    while path.exists():
        attempt += 1
        path = folder / f"{name}_{attempt}"
    return path

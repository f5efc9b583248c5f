"""Pessimistic pretraining on stored transitions, and then off-policy fine-tuning on the robot.

The critics are conservative (CQL, Kumar et al. 2020). On the robot half of each batch is its own
data, with many updates for each tick (RLPD, Ball et al. 2023). The critics are told which half is
which, so that the simulator's transitions lend their shape and not their load.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import torch
from pydantic import Field
from torch import Tensor

from nextstate.rl.adaptive.agent import Agent, Layout
from nextstate.rl.adaptive.episodes import Episodes, logged_episodes
from nextstate.rl.adaptive.method import AdaptiveMethod, AdaptivePart
from nextstate.rl.adaptive.off_policy import BATCH, OffPolicy, Transitions, Updates
from nextstate.rl.adaptive.practice import Practice
from nextstate.rl.experience import ONLY_JOINTS, is_told_by_joints
from nextstate.rl.part import Part

if TYPE_CHECKING:
    from nextstate.rl.job import Job

_STEPS_PER_UPDATE, _WAIT = 24, 0.5
_KEPT = 16_384  # simulated transitions that go along to the robot
_DOUBTED, _RIVALS, _RIVAL_NOISE = 32, 4, 5.0  # states of a batch, and other actions for each


class OfflineToOnline(AdaptiveMethod):
    """Logs on the command line join the simulator's transitions."""

    kind: Literal["offline_to_online"] = "offline_to_online"
    pessimism: float = Field(0.02, ge=0.0, le=100.0)

    def part(self, job: "Job") -> Part[Any]:
        return _OfflinePart(self, job)

    def agent(self, layout: Layout) -> Agent:
        return OfflineAgent(layout, self)


class OfflineAgent(OffPolicy):
    """The code is 1 for the robot, for which the actor always learns."""

    def __init__(self, layout: Layout, method: OfflineToOnline) -> None:
        super().__init__(layout, method.noise, code=1, told=0)
        self._pessimism, size = method.pessimism, self.state_size
        for name, shape in zip(
            Transitions._fields, ((size,), (layout.actions,), (), (size,), ()), strict=True
        ):
            self.register_buffer(f"kept_{name}", torch.zeros(_KEPT, *shape))

    @property
    def kept(self) -> Transitions:
        """From the simulator."""
        return Transitions(*(self.get_buffer(f"kept_{name}") for name in Transitions._fields))

    def decide(
        self, state: Tensor, cause: Tensor, change: Tensor, started: Tensor, kept: Tensor
    ) -> tuple[Tensor, Tensor]:
        return self.act(state, kept), kept

    def train_on(self, simulated: Transitions, real: Transitions | None, updates: Updates) -> float:
        """Gives the last loss."""
        while updates.done < updates.count:
            batch, code = simulated.drawn(BATCH), torch.zeros(BATCH, 1)
            if real is not None:
                for ours, theirs in zip(batch, real.drawn(BATCH // 2), strict=True):
                    ours[::2] = theirs
                code[::2] = 1.0
            loss = self.critic_loss(batch, code) + self._pessimism * self._optimism(batch, code)
            updates.step(loss, batch.state, torch.ones_like(code))
        return loss.item()

    def learn(self, episodes: Episodes) -> None:
        self.train_on(self.kept, self.usable(episodes), Updates.on_robot(self))

    def _optimism(self, batch: Transitions, code: Tensor) -> Tensor:
        """By how much the critics prefer other actions to those that were taken."""
        state, taken, code = batch.state[:_DOUBTED], batch.action[:_DOUBTED], code[:_DOUBTED]
        noise = _RIVAL_NOISE * self.noise * torch.randn(_RIVALS, *taken.shape)
        noise[0] = 0.0
        actions = torch.cat([taken[None], self.clipped(self.act(state, code).detach() + noise)])
        count = len(actions)
        values = self.critics(state.repeat(count, 1), actions.flatten(0, 1), code.repeat(count, 1))
        values = values.unflatten(1, (count, -1))
        optimism: Tensor = (values.logsumexp(1) - values[:, 0]).mean()
        return optimism


class _OfflinePart(AdaptivePart[OfflineToOnline]):
    @property
    def reads_logs(self) -> bool:
        return bool(self.job.logs)

    def check(self) -> None:
        super().check()
        if self.job.logs and not is_told_by_joints(self.job.robot):
            raise self.refusal(f"with logs it learns {ONLY_JOINTS}")

    def pretrain(
        self, agent: OfflineAgent, practice: Practice, report: Callable[..., None]
    ) -> None:
        job, real = self.job, None
        runs = [practice.varied(agent, self.method.noise) for _ in range(practice.batches)]
        agent.scale_rewards(episodes := Episodes.joined(runs))
        simulated = agent.usable(episodes)
        for ours, theirs in zip(agent.kept, simulated.drawn(_KEPT), strict=True):
            ours[:] = theirs
        if job.logs:
            real = agent.usable(logged_episodes(job.segments, job.robot, job.reward, practice.rng))
        updates = Updates(agent, max(self.steps // _STEPS_PER_UPDATE, 1), _WAIT)
        report(1.0, critic_loss=agent.train_on(simulated, real, updates))

"""PEARL (Rakelly et al. 2019): a posterior over a latent task, inferred from recent transitions.

Each transition gives a Gaussian factor, and the posterior is their product with the prior. The
encoder learns from the critics' loss, behind an information bottleneck, and all of it off-policy.
"""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from nextstate.rl.adaptive.agent import Agent, Layout, perceptron
from nextstate.rl.adaptive.episodes import Episodes
from nextstate.rl.adaptive.method import AdaptiveMethod, AdaptivePart
from nextstate.rl.adaptive.off_policy import BATCH, OffPolicy, Updates
from nextstate.rl.adaptive.practice import Practice
from nextstate.rl.part import Part

if TYPE_CHECKING:
    from nextstate.rl.job import Job

_TASKS, _CONTEXT = 32, 16  # in a batch, and the transitions that stand for each one's context
_BOTTLENECK = 2e-4  # the weight of the divergence from the prior
_STEPS_PER_UPDATE, _ROUNDS, _WAIT = 16, 4, 0.25
_WIDTH = 48  # of the encoder


class Pearl(AdaptiveMethod):
    """The export infers as it runs. ``policy adapt`` sets its first belief, and trains on."""

    kind: Literal["pearl"] = "pearl"
    latent: int = Field(4, ge=1, le=256)
    history: float = Field(2.0, gt=0.0, le=60.0)  # s in which a transition fades to a third
    needs_ranges = True

    def part(self, job: "Job") -> Part[Any]:
        return _PearlPart(self, job)

    def agent(self, layout: Layout) -> Agent:
        return PearlAgent(layout, self)


class PearlAgent(OffPolicy):
    """*Evidence* is a sum of factors: their precisions, and then those times their means."""

    first_evidence: Tensor
    change_scale: Tensor
    sensed: Tensor

    def __init__(self, layout: Layout, method: Pearl) -> None:
        super().__init__(layout, method.noise, method.latent, method.latent, 2 * method.latent)
        self._latent, self._kept = method.latent, math.exp(-layout.period / method.history)
        self.span = 1 / (1 - self._kept)  # the most transitions that count
        inputs = self.state_size + layout.actions + layout.observed
        self.encoder = perceptron([inputs, _WIDTH, _WIDTH, 2 * method.latent])
        self.register_buffer("first_evidence", torch.zeros(2 * method.latent))
        self.register_buffer("change_scale", torch.ones(layout.observed))
        # Goals say nothing of the robot, and a new one would pass for a jolt.
        self.register_buffer("sensed", 1.0 * torch.tensor(layout.sensed))

    def factors(self, cause: Tensor, change: Tensor) -> Tensor:
        """The evidence of single transitions."""
        observed, scaled = self.layout.observed, (change * self.change_scale).clamp(-5.0, 5.0)
        parts = cause[..., :observed] * self.sensed, 3 * cause[..., observed:], scaled * self.sensed
        output = self.encoder(torch.cat(parts, dim=-1))
        precision = nn.functional.softplus(output[..., : self._latent])
        return torch.cat([precision, precision * output[..., self._latent :]], dim=-1)

    def posterior(self, evidence: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the variance, with the prior of a unit Gaussian."""
        variance = 1 / (1 + evidence[..., : self._latent])
        return variance * evidence[..., self._latent :], variance

    def decide(
        self, state: Tensor, cause: Tensor, change: Tensor, started: Tensor, kept: Tensor
    ) -> tuple[Tensor, Tensor]:
        """A robot acts on the posterior's mean. Draws would jolt it."""
        evidence = self._kept * kept + self.factors(cause, change)
        started = started * float(self.follows)
        evidence = started * evidence + (1 - started) * self.first_evidence
        return self.act(state, self.posterior(evidence)[0]), evidence

    def contexts(self, episodes: Episodes) -> tuple[Tensor, Tensor]:
        """The causes and changes of all ticks, shape (N, T, ...)."""
        states = self.states(episodes)
        change = states.diff(dim=1)[..., : self.layout.observed]
        return torch.cat([states[:, :-1], episodes.actions], dim=-1), change

    def learn(self, episodes: Episodes) -> None:
        with torch.no_grad():
            factors = self.factors(*self.contexts(episodes))[episodes.followed]
        self.first_evidence[:] = min(len(factors), self.span) * factors.mean(0)
        mean, variance = self.posterior(self.first_evidence)
        stored, updates = self.usable(episodes), Updates.on_robot(self)
        while updates.done < updates.count:
            batch, code = (
                stored.drawn(BATCH),
                mean + variance.sqrt() * torch.randn(BATCH, len(mean)),
            )
            updates.step(self.critic_loss(batch, code), batch.state, code)


class _PearlPart(AdaptivePart[Pearl]):
    def pretrain(self, agent: PearlAgent, practice: Practice, report: Callable[..., None]) -> None:
        """Two neighbouring episodes share a task, and each is the other's context."""
        count, rounds = self.steps // _STEPS_PER_UPDATE, min(_ROUNDS, practice.batches)
        updates = Updates(agent, count, _WAIT, more=agent.encoder.parameters())
        runs: list[Episodes] = []
        for number in range(1, rounds + 1):
            due = practice.batches * number // rounds - len(runs)
            runs += [practice.varied(agent, self.method.noise, 2) for _ in range(due)]
            episodes = Episodes.joined(runs)
            (stored, usable), (causes, changes) = (
                agent.transitions(episodes),
                agent.contexts(episodes),
            )
            if number == 1:
                agent.scale_rewards(episodes)
                agent.change_scale[:] = 1 / (changes[episodes.followed].std(0) + 1e-3)
                stored = agent.transitions(episodes)[0]
            while updates.done < count * number // rounds:
                rows = torch.randint(len(episodes), (_TASKS, 1))
                context = rows ^ 1, _ticks(episodes.followed[rows[:, 0] ^ 1], _CONTEXT)
                counted = agent.span * (1.3 * torch.rand(_TASKS, 1) - 0.1).clamp(0.0, 1.0)
                evidence = counted * agent.factors(causes[context], changes[context]).mean(1)
                mean, variance = agent.posterior(evidence)
                divergence = (mean.square() + variance - variance.log() - 1).sum(1).mean() / 2
                ticks = _ticks(usable[rows[:, 0]], BATCH // _TASKS)
                batch = stored.at(rows.expand_as(ticks).flatten(), ticks.flatten())
                code = mean + variance.sqrt() * torch.randn_like(mean)
                code = code.repeat_interleave(ticks.shape[1], dim=0)
                loss = agent.critic_loss(batch, code)
                updates.step(loss + _BOTTLENECK * divergence, batch.state, code)
            report(number / rounds, critic_loss=loss.item(), nats_about_the_task=divergence.item())


def _ticks(allowed: Tensor, count: int) -> Tensor:
    """So many for each row, whose allowed ticks come first."""
    return (torch.rand(len(allowed), count) * allowed.sum(1, keepdim=True)).long()

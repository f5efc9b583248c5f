"""MAML (Finn et al. 2017): a policy that is good after a few gradient steps on a robot's episodes.

The meta-gradient goes through the inner step. Its objective is clipped, as in ProMP (Rothfuss et
al. 2019), and each weight's step size is learned too, as in Meta-SGD (Li et al. 2017).
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import torch
from torch import Tensor, nn

from nextstate.rl.actors import Actor
from nextstate.rl.adaptive.agent import Agent, Layout, activations, weights_of
from nextstate.rl.adaptive.episodes import Episodes
from nextstate.rl.adaptive.method import AdaptiveMethod, AdaptivePart
from nextstate.rl.adaptive.policy_gradient import advantages, standardised
from nextstate.rl.adaptive.practice import Practice
from nextstate.rl.part import Part

if TYPE_CHECKING:
    from nextstate.rl.job import Job

_ROBOTS_PER_TASK = 2
_EPOCHS, _CLIP = 6, 0.2
_WEIGHT_RATE, _STEP_SIZE_RATE = 3e-4, 0.03
_FIRST_STEP, _LONGEST_STEP = 1.0, 2.0  # of the noise: the rms change of the action


class Maml(AdaptiveMethod):
    """It is trained for one step, and each further one on the robot is shorter."""

    kind: Literal["maml"] = "maml"
    needs_ranges = True
    least_batches = 4

    def part(self, job: "Job") -> Part[Any]:
        return _MamlPart(self, job)

    def agent(self, layout: Layout) -> Agent:
        return MamlAgent(layout, self.noise)


class Samples(NamedTuple):
    """The ticks of B tasks, shape (B, n, ...)."""

    seen: Tensor  # normalised
    mean: Tensor  # the action without the noise
    noise: Tensor
    advantage: Tensor
    free: Tensor  # 0 for an action beyond its clip, whose noise did nothing


class MamlAgent(Agent):
    """``step_sizes`` are logarithms."""

    on_policy = True

    def __init__(self, layout: Layout, noise: float) -> None:
        super().__init__(layout)
        self._noise, self._steps = noise, 0
        self.step_sizes = nn.ParameterList(map(torch.zeros_like, weights_of(self.base)))

    def forward(self, observation: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        return self.base(self.normaliser(observation)), memory

    def samples(self, episodes: Episodes, weights: Sequence[Tensor], tasks: int) -> Samples:
        """From mirrored episodes under those weights, in which a task's robots are neighbours."""

        def by_task(values: Tensor) -> Tensor:
            return torch.unflatten(values, 0, (2, tasks, -1)).transpose(0, 1).flatten(1, 3)

        seen = by_task(self.normaliser(episodes.seen[:, :-1]))
        advantage = standardised(by_task(advantages(episodes, self.layout.discount)))
        mean = activations(weights, seen)[-1].detach()
        return Samples(seen, mean, by_task(episodes.noise), advantage, self.is_free(mean))

    def adapted(self, samples: Samples) -> list[Tensor]:
        """Each task's weights after a step of policy gradient, as a function of the start."""
        start = [each.expand(len(samples.seen), -1, -1) for each in weights_of(self.base)]
        gain = (self._ratio(start, samples) * samples.advantage).mean(1).sum()
        slopes = torch.autograd.grad(gain, start, create_graph=True)
        parts = zip(start, self.step_sizes, slopes, strict=True)
        return [weight + size.exp() * slope for weight, size, slope in parts]

    def meta_loss(self, before: Samples, after: Samples) -> Tensor:
        """Less the advantage that the adapted policies have on their own episodes."""
        ratio = self._ratio(self.adapted(before), after)
        cut = ratio.clamp(1 - _CLIP, 1 + _CLIP)
        return -torch.minimum(ratio * after.advantage, cut * after.advantage).mean()

    def choose_step_sizes(self, samples: Samples) -> None:
        """Where meta-training starts. The change is measured with a step too short to bend."""
        for size in self.step_sizes:
            size.data.fill_(-8.0)
        growth = _FIRST_STEP / self._moved(self.adapted(samples), samples)
        for size in self.step_sizes:
            size.data += growth.log()

    def learn(self, episodes: Episodes) -> None:
        start, self._steps = weights_of(self.base), self._steps + 1
        adapted = self.adapted(samples := self.samples(episodes, start, 1))
        share = min(self._steps**-0.5, float(_LONGEST_STEP / self._moved(adapted, samples)))
        for weight, goal in zip(start, adapted, strict=True):
            weight.data.lerp_(goal.detach(), share)

    def _moved(self, weights: Sequence[Tensor], samples: Samples) -> Tensor:
        change = (activations(weights, samples.seen)[-1].detach() - samples.mean) * samples.free
        return change.square().mean().sqrt() / self._noise + 1e-9

    def _ratio(self, weights: Sequence[Tensor], samples: Samples) -> Tensor:
        """Of each action's likelihood under the weights to that with which it was drawn."""
        shift = (activations(weights, samples.seen)[-1] - samples.mean) * samples.free
        return ((shift * (samples.noise - shift / 2)).sum(-1) / self._noise**2).clamp(max=5).exp()


class _ByTask(Actor):
    def __init__(self, agent: Agent, weights: Sequence[Tensor]) -> None:
        super().__init__()
        self._normaliser, self._weights = agent.normaliser, weights

    def forward(self, observation: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        seen = self._normaliser(observation).unflatten(0, (len(self._weights[0]), -1))
        return activations(self._weights, seen)[-1].flatten(0, 1), memory


class _MamlPart(AdaptivePart[Maml]):
    def pretrain(self, agent: MamlAgent, practice: Practice, report: Callable[..., None]) -> None:
        optimiser = torch.optim.Adam(agent.base.parameters(), _WEIGHT_RATE)
        optimiser.add_param_group({"params": list(agent.step_sizes), "lr": _STEP_SIZE_RATE})
        count, rounds = practice.size // _ROBOTS_PER_TASK, practice.batches // 4
        for number in range(rounds):
            tasks, noise = practice.tasks(_ROBOTS_PER_TASK), self.method.noise
            first = practice.mirrored(agent, tasks, noise)
            before = agent.samples(first, weights_of(agent.base), count)
            if number == 0:
                agent.choose_step_sizes(before)
            weights = [each.detach() for each in agent.adapted(before)]
            second = practice.mirrored(_ByTask(agent, weights), tasks, noise)
            after = agent.samples(second, weights, count)
            for _ in range(_EPOCHS):
                optimiser.zero_grad()
                torch.autograd.backward(agent.meta_loss(before, after))
                optimiser.step()
            plain, adapted = (float(each.rewards.sum(1).mean()) for each in (first, second))
            report((number + 1) / rounds, return_before_a_step=plain, return_after_it=adapted)

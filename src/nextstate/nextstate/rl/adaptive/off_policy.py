"""An actor and twin critics that learn from stored transitions."""

import copy
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from nextstate.rl.adaptive.agent import BOUND, Layout, Remembering, perceptron
from nextstate.rl.adaptive.episodes import Episodes

BATCH = 256
_CRITIC_RATE, _ACTOR_RATE, _TRAILING = 3e-3, 1e-3, 0.05
_ACTOR_EVERY = 2  # updates of the critics
_OFFSET_COST = 1e-3  # of one as large as the noise, so that there is none where critics are unsure
_LEAST_WIDTH = 64
_ROBOT_UPDATES, _ROBOT_WAIT, _ROBOT_RATE = 400, 0.3, 0.5


class Transitions(NamedTuple):
    """With any leading dimensions."""

    state: Tensor
    action: Tensor
    reward: Tensor
    following: Tensor  # the next state
    goes_on: Tensor  # 0 after a fall

    def at(self, *index: Tensor) -> "Transitions":
        """Some of them."""
        return Transitions(*(each[index] for each in self))

    def drawn(self, count: int) -> "Transitions":
        """From one row of them, with replacement."""
        return self.at(torch.randint(len(self.reward), (count,)))


class _Critics(nn.Module):
    """Two, in one batch. Normalised layers keep their values bounded away from the data."""

    def __init__(self, inputs: int, width: int, unused: int) -> None:
        super().__init__()
        pairs = list(pairwise([inputs, width, width, 1]))
        self.matrices = nn.ParameterList(torch.randn(2, a, b) / (3 * a) ** 0.5 for a, b in pairs)
        self.biases = nn.ParameterList(torch.randn(2, 1, b) / (3 * a) ** 0.5 for a, b in pairs)
        self.matrices[0].data[:, inputs - unused :] = 0.0

    def forward(self, *inputs: Tensor) -> Tensor:
        """Shape (2, n)."""
        values, (*hidden, last) = torch.cat(inputs, 1), zip(self.matrices, self.biases, strict=True)
        values = values.expand(2, -1, -1)
        for matrix, bias in hidden:
            values = torch.baddbmm(bias, values, matrix)
            values = nn.functional.silu(nn.functional.layer_norm(values, values.shape[-1:]))
        return torch.baddbmm(last[1], values, last[0])[..., 0]


class OffPolicy(Remembering):
    """Soft actor-critic with a fixed noise, at which the entropy is a constant and drops out.

    The actor is a bounded offset to PPO's policy. A free one follows the critics' errors, far from
    the goal, until it runs away.

    The critics also take a *code* that says on which robot a transition happened. The actor takes
    its first ``told`` values.
    """

    reward_scale: Tensor

    def __init__(self, layout: Layout, noise: float, code: int, told: int, kept: int = 0) -> None:
        super().__init__(layout, kept)
        size = self.state_size
        width = max(*layout.layers, _LEAST_WIDTH)
        self.critics = _Critics(size + layout.actions + code, width, code - told)
        self.trailing = copy.deepcopy(self.critics).requires_grad_(False)
        self.register_buffer("reward_scale", torch.ones(()))
        self.actor = perceptron([size + told, *layout.layers, layout.actions])
        for each in self.actor[-1].parameters():
            each.data.zero_()
        self.noise, self._told = noise, told

    def offset(self, state: Tensor, code: Tensor) -> Tensor:
        """What it adds to PPO's action."""
        wanted = self.actor(torch.cat([state, code[:, : self._told]], dim=1))
        return BOUND * self.noise * torch.tanh(wanted)

    def act(self, state: Tensor, code: Tensor) -> Tensor:
        """The mean action."""
        return self.offset_action(state, self.offset(state, code))

    def scale_rewards(self, episodes: Episodes) -> None:
        """So that values are of the order of one."""
        spread = episodes.rewards[episodes.valid].std() + 1e-6
        self.reward_scale.fill_(3 * (1 - self.layout.discount) / spread)

    def transitions(self, episodes: Episodes) -> tuple[Transitions, Tensor]:
        """Of shape (N, T), and which of them can be learned from."""
        states, rewards = self.states(episodes), self.reward_scale * episodes.rewards
        parts = states[:, :-1], episodes.actions, rewards, states[:, 1:], 1.0 * ~episodes.fell
        return Transitions(*parts), episodes.followed | episodes.fell

    def usable(self, episodes: Episodes) -> Transitions:
        """Those alone, in one row."""
        stored, usable = self.transitions(episodes)
        return stored.at(usable)

    def critic_loss(self, batch: Transitions, code: Tensor) -> Tensor:
        """Their error against the lower of the trailing critics, one tick on."""
        with torch.no_grad():
            action = self.act(batch.following, code)
            action = self.clipped(action + self.noise * torch.randn_like(action))
            future = self.trailing(batch.following, action, code).min(0).values
            wanted = batch.reward + self.layout.discount * batch.goes_on * future
        values = self.critics(batch.state, batch.action, code)
        return nn.functional.smooth_l1_loss(values, wanted.expand(2, -1), beta=0.1)

    def actor_loss(self, state: Tensor, code: Tensor) -> Tensor:
        """Less the value of its own noisy action."""
        offset = self.offset(state, code)
        action = self.offset_action(state, offset + self.noise * torch.randn_like(offset))
        cost = _OFFSET_COST * (offset / self.noise).square().mean()
        loss: Tensor = cost - self.critics(state, action, code).mean()
        return loss


class Updates:
    """A number of them, at rates that fade. The actor waits for the first share of them."""

    def __init__(
        self,
        agent: OffPolicy,
        count: int,
        wait: float,
        rate: float = 1.0,
        more: Iterable[Tensor] = (),
    ) -> None:
        self._agent, self.count, self._wait, self._rate, self.done = agent, count, wait, rate, 0
        self._critics = torch.optim.Adam([*agent.critics.parameters(), *more], fused=True)
        self._actor = torch.optim.Adam(agent.actor.parameters(), fused=True)

    @classmethod
    def on_robot(cls, agent: OffPolicy) -> "Updates":
        """Those of one round."""
        return cls(agent, _ROBOT_UPDATES, _ROBOT_WAIT, _ROBOT_RATE)

    def step(self, loss: Tensor, state: Tensor, code: Tensor) -> None:
        """The critics descend their ``loss``, and then the actor its own in those states."""
        agent, self.done = self._agent, self.done + 1
        self._descend(self._critics, loss, _CRITIC_RATE)
        for slow, fast in zip(agent.trailing.parameters(), agent.critics.parameters(), strict=True):
            slow.lerp_(fast.detach(), _TRAILING)
        if self.done > self._wait * self.count and self.done % _ACTOR_EVERY == 0:
            self._descend(self._actor, agent.actor_loss(state, code.detach()), _ACTOR_RATE)

    def _descend(self, optimiser: torch.optim.Optimizer, loss: Tensor, rate: float) -> None:
        (group,) = optimiser.param_groups
        group["lr"] = self._rate * rate * min(1.0, 0.05 + 2 * (1 - self.done / self.count))
        optimiser.zero_grad()
        torch.autograd.backward(loss, inputs=group["params"])
        optimiser.step()

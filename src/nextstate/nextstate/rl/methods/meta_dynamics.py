"""A dynamics model that adapts online, with a planner on it (GrBAL, Nagabandi et al. 2019).

On every tick the model takes one gradient step from its meta-trained weights, on the last moments.
It is trained so that this step predicts the next ones. The planner is MPPI. Its candidates are
offsets to PPO's policy, so that few are needed. The reward is learned too, so that it exports.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from nextstate.learning.descent import minimise
from nextstate.rl.actors import CLIP
from nextstate.rl.adaptive.agent import (
    BOUND,
    Agent,
    Layout,
    Remembering,
    activations,
    perceptron,
    weights_of,
)
from nextstate.rl.adaptive.episodes import Episodes
from nextstate.rl.adaptive.method import AdaptiveMethod, AdaptivePart
from nextstate.rl.adaptive.practice import Practice
from nextstate.rl.part import Part

if TYPE_CHECKING:
    from nextstate.rl.job import Job

_WINDOWS, _PREDICTED = 24, 8  # in a batch, and the ticks after each
_STEPS_PER_UPDATE, _RATE = 32, 5e-3
_ROBOT_UPDATES, _ROBOT_RATE = 150, 1e-3
_FIRST_STEP_SIZE, _LARGEST_ERROR = -3.0, 2.0  # a logarithm; standard deviations of a change
_LEAST_WIDTH = 48
_KNOTS, _GREED, _CARRIED = 3, 4.0, 0.9


class MetaDynamics(AdaptiveMethod):
    """``policy adapt`` meta-trains on, on the robot's own transitions."""

    kind: Literal["meta_dynamics"] = "meta_dynamics"
    window: int = Field(16, ge=1, le=256)  # ticks that it adapts on
    horizon: int = Field(12, ge=2, le=100)  # ticks that it plans ahead
    candidates: int = Field(32, ge=4, le=4096)
    needs_ranges = True

    def part(self, job: "Job") -> Part[Any]:
        return _MetaDynamicsPart(self, job)

    def agent(self, layout: Layout) -> Agent:
        return Planning(layout, self)


class Planning(Remembering):
    """It keeps its last plan, and then the window, newest first.

    A *row* of that is a state and an action, the scaled change that followed, and a one.
    """

    change_scale: Tensor
    reward_scale: Tensor
    sensed: Tensor
    offsets: Tensor

    def __init__(self, layout: Layout, method: MetaDynamics) -> None:
        self._method, self._inputs = method, self.state_size_of(layout) + layout.actions
        self._row, self._planned = (
            self._inputs + layout.observed + 1,
            method.horizon * layout.actions,
        )
        super().__init__(layout, kept=self._planned + method.window * self._row)
        width = max(*layout.layers, _LEAST_WIDTH)
        self.model = perceptron([self._inputs, width, width, layout.observed])
        sizes = (torch.full_like(each, _FIRST_STEP_SIZE) for each in weights_of(self.model))
        self.step_sizes = nn.ParameterList(sizes)  # logarithms
        # From an action and the state that it led to: the reward, and the odds of a fall.
        self.outcome = perceptron([self.state_size, width, width, 2])
        self.register_buffer("change_scale", torch.ones(layout.observed))
        self.register_buffer("reward_scale", torch.ones(()))
        self.register_buffer("sensed", 1.0 * torch.tensor(layout.sensed))
        self.register_buffer("offsets", _smooth_offsets(method, layout.actions))

    def adapted(self, rows: Tensor) -> list[Tensor]:
        """The model's weights after a gradient step on each window, from shape (B, M, row).

        ONNX has no gradients, so the backward pass is written out. A new goal is no error.
        """
        weights = weights_of(self.model)
        *inputs, predicted = activations(weights, rows[..., : self._inputs])
        error = (predicted - rows[..., self._inputs : -1]).clamp(-_LARGEST_ERROR, _LARGEST_ERROR)
        error = error * self.sensed * rows[..., -1:] / self._method.window
        slopes: list[Tensor] = []
        for depth in reversed(range(len(inputs))):
            slopes[:0] = inputs[depth].transpose(1, 2) @ error, error.sum(1, keepdim=True)
            if depth:
                error = error @ weights[2 * depth].transpose(1, 2)
                error = error * (inputs[depth] + 1).clamp(max=1.0)  # the ELU's slope
        parts = zip(weights, self.step_sizes, slopes, strict=True)
        return [weight - size.exp() * slope for weight, size, slope in parts]

    def decide(
        self, state: Tensor, cause: Tensor, change: Tensor, started: Tensor, kept: Tensor
    ) -> tuple[Tensor, Tensor]:
        method, actions = self._method, self.layout.actions
        newest = started * torch.cat([cause, change * self.change_scale, started], dim=1)
        window = torch.cat([newest, kept[:, self._planned : -self._row]], dim=1)
        weights = self.adapted(window.reshape(-1, method.window, self._row) * float(self.follows))
        # On a robot beyond the ranges the model can be wrong enough to plan a runaway.
        most = BOUND * method.noise
        plans = (kept[:, None, : self._planned] + self.offsets).clamp(-most, most)
        returns = self._returns(weights, state, plans)
        spread = (returns - returns.mean(1, keepdim=True)).abs().mean(1, keepdim=True)
        plan = (torch.softmax(_GREED * returns / (spread + 1e-6), 1)[..., None] * plans).sum(1)
        action = self.offset_action(state, plan[:, :actions])
        return action, torch.cat(
            [_CARRIED * plan[:, actions:], plan[:, -actions:] * _CARRIED, window], 1
        )

    def rows(self, episodes: Episodes) -> Tensor:
        """Shape (N, T, row), and zero where the outcome is not known."""
        states, known = self.states(episodes), 1.0 * episodes.followed[..., None]
        change = states.diff(dim=1)[..., : self.layout.observed] * self.change_scale
        return known * torch.cat([states[:, :-1], episodes.actions, change, known], dim=-1)

    def meta_train(self, episodes: Episodes, updates: int, rate: float) -> float:
        """Gives the error that is left after the step, in standard deviations of a change."""
        window, starts = self._method.window, episodes.followed.nonzero()
        rows = nn.functional.pad(self.rows(episodes), (0, 0, window, _PREDICTED))
        span = torch.arange(window + _PREDICTED)

        def loss() -> Tensor:
            episode, tick = starts[torch.randint(len(starts), (_WINDOWS,))].T[..., None]
            past, future = rows[episode, tick + span].split([window, _PREDICTED], dim=1)
            predicted = activations(self.adapted(past), future[..., : self._inputs])[-1]
            wanted = future[..., self._inputs : -1]
            errors = nn.functional.smooth_l1_loss(predicted, wanted, reduction="none", beta=0.1)
            return torch.sum(errors.mean(-1) * future[..., -1] / future[..., -1].sum())

        return minimise(loss, [*self.model.parameters(), *self.step_sizes], updates, rate)

    def learn_outcomes(self, episodes: Episodes, updates: int) -> float:
        """A fall's own state is not known, so the one before stands for it."""
        states, known = self.states(episodes), episodes.followed | episodes.fell
        reached = torch.where(episodes.fell[..., None], states[:, :-1], states[:, 1:])[known]
        rewards, fell = episodes.rewards[known], 1.0 * episodes.fell[known]
        self.reward_scale.fill_(1 / (rewards.std() + 1e-6))

        def loss() -> Tensor:
            batch = torch.randint(len(reached), (256,))
            outcomes: Tensor = self.outcome(reached[batch])
            reward, odds = outcomes[:, 0], outcomes[:, 1]
            error = nn.functional.smooth_l1_loss(
                reward, self.reward_scale * rewards[batch], beta=0.05
            )
            return error + nn.functional.binary_cross_entropy_with_logits(odds, fell[batch])

        return minimise(loss, self.outcome.parameters(), updates, 2 * _RATE)

    def learn(self, episodes: Episodes) -> None:
        self.meta_train(episodes, _ROBOT_UPDATES, _ROBOT_RATE)

    def _returns(self, weights: Sequence[Tensor], state: Tensor, plans: Tensor) -> Tensor:
        """Of plans of shape (B, K, horizon x A), from states (B, S)."""
        layout, reached = self.layout, []
        state = state[:, None].expand(-1, self._method.candidates, -1)
        for offset in plans.split(layout.actions, dim=2):
            seen = state[..., : layout.observed]
            action = self.offset_action(state, offset)
            change = activations(weights, torch.cat([state, action], dim=2))[-1]
            seen = (seen + change / self.change_scale).clamp(-CLIP, CLIP)
            reached.append(state := self.next_state(state, action, seen))
        outcomes = self.outcome(torch.stack(reached, dim=2))
        standing = (-nn.functional.softplus(outcomes[..., 1])).cumsum(2).exp()
        returns: Tensor = (standing * outcomes[..., 0]).sum(2)
        return returns


def _smooth_offsets(method: MetaDynamics, actions: int) -> Tensor:
    """Drawn once, since an export has no noise: opposite pairs, of many sizes, and none at all."""
    count = (method.candidates - 1) // 2
    knots = torch.randn(count, actions, _KNOTS) * torch.logspace(-1, 0.3, count)[:, None, None]
    curves = nn.functional.interpolate(knots, method.horizon, mode="linear", align_corners=True)
    half = method.noise * curves.transpose(1, 2).flatten(1)
    return torch.cat([half, -half, torch.zeros(method.candidates - 2 * count, half.shape[1])])


class _MetaDynamicsPart(AdaptivePart[MetaDynamics]):
    def pretrain(self, agent: Planning, practice: Practice, report: Callable[..., None]) -> None:
        runs = [practice.varied(self.first, self.method.noise) for _ in range(practice.batches)]
        episodes, updates = Episodes.joined(runs), max(self.steps // _STEPS_PER_UPDATE, 1)
        changes = agent.normaliser(episodes.seen).diff(dim=1)[episodes.followed]
        agent.change_scale[:] = 1 / (changes.std(0) + 1e-3)
        report(0.2, reward_error=agent.learn_outcomes(episodes, updates))
        report(1.0, prediction_error=agent.meta_train(episodes, updates, _RATE))

"""A policy together with all that it needs to go on learning."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from nextstate.policy.learned.goals import Goal
from nextstate.policy.learned.interface import Actions, Observations
from nextstate.rl.actors import Actor, Memoryless, Normaliser
from nextstate.rl.adaptive.episodes import Episodes
from nextstate.rl.settings import PpoSettings
from nextstate.robot.robot import Robot

REMEMBERED = 4  # actions that belong to the state, as they may not have reached the motors yet
BOUND = 5.0  # times a method's noise: the most that it adds to PPO's action


@dataclass(frozen=True)
class Layout:
    """What an agent's networks are built for."""

    observed: int
    actions: int
    layers: list[int]
    clip: tuple[float, float]  # of an action
    discount: float
    period: float  # s from one action to the next
    sensed: list[bool]  # which values of an observation do not jump with a new goal

    @classmethod
    def of(cls, robot: Robot, settings: PpoSettings) -> "Layout":
        """Two goals show which values depend on them."""
        actions, policy = Actions(robot), robot.spec.policy
        state, last = robot.at_rest(robot.home + 0.1), np.zeros(actions.size)
        first, second = (
            Observations(robot, actions).observe(state, Goal(0.0, goal, goal), last)
            for goal in (np.zeros(3), np.array([0.3, 0.2, 0.5]))
        )
        clip, period = policy.action.clip or (-100.0, 100.0), robot.period * policy.decimation
        sizes = len(first), actions.size, settings.layers
        return cls(*sizes, clip, settings.discount, period, (first == second).tolist())


class Agent(Actor):
    """It starts as the policy that PPO trained, whose layers are ``base``."""

    on_policy: ClassVar[bool] = False  # whether it learns only from its own, mirrored, episodes
    follows = True  # whether one that infers as it runs does so; a benchmark's baseline does not

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        self.normaliser = Normaliser(np.zeros(layout.observed), np.ones(layout.observed))
        self.base = perceptron([layout.observed, *layout.layers, layout.actions])

    def start_from(self, actor: Memoryless) -> None:
        """Copy its normaliser and its layers."""
        self.normaliser.load_state_dict(actor.normaliser.state_dict())
        for ours, theirs in zip(linear_layers(self.base), linear_layers(actor.head), strict=True):
            ours.load_state_dict(theirs.state_dict())

    def restore(self, weights: dict[str, Any]) -> None:
        """The reverse of ``state_dict``."""
        self.load_state_dict(weights)

    def meet_robot(self) -> None:
        """Get ready for the first round on a robot."""

    def learn(self, episodes: Episodes) -> None:
        """One round, from the last episodes if it is ``on_policy``, and else from all so far."""
        raise NotImplementedError

    def clipped(self, action: Tensor) -> Tensor:
        """The action as it counts."""
        return action.clamp(*self.layout.clip)

    def is_free(self, action: Tensor) -> Tensor:
        """1 within the clip, and 0 beyond."""
        return 1.0 * (action == self.clipped(action))


class Remembering(Agent):
    """Its *state* is the normalised observation and then the last actions, newest first.

    Its memory is the last state and action, a one, and then ``kept`` values of its own.
    """

    def __init__(self, layout: Layout, kept: int = 0) -> None:
        super().__init__(layout)
        self.state_size = self.state_size_of(layout)
        self.memory_size = self.state_size + layout.actions + 1 + kept

    @staticmethod
    def state_size_of(layout: Layout) -> int:
        """Before it is built."""
        return layout.observed + REMEMBERED * layout.actions

    def forward(self, observation: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        return self.explore(observation, memory, torch.zeros(1, self.layout.actions))

    def explore(self, observation: Tensor, memory: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        size, end = self.state_size, self.state_size + self.layout.actions
        before, last, started = memory[:, :size], memory[:, size:end], memory[:, end : end + 1]
        state = self.next_state(before, last, self.normaliser(observation))
        change = (state - before)[:, : self.layout.observed]
        action, kept = self.decide(state, memory[:, :end], change, started, memory[:, end + 1 :])
        action = self.clipped(action + noise)
        return action, torch.cat([state, action, torch.ones_like(started), kept], dim=1)

    def decide(
        self, state: Tensor, cause: Tensor, change: Tensor, started: Tensor, kept: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The action, and what to keep.

        Unless ``started`` is zero, the last state and action, ``cause``, made that ``change``.
        """
        raise NotImplementedError

    def offset_action(self, state: Tensor, offset: Tensor) -> Tensor:
        """PPO's, which stays frozen, plus an offset."""
        with torch.no_grad():
            action = self.clipped(self.base(state[..., : self.layout.observed]))
        return self.clipped(action + offset)

    def next_state(self, state: Tensor, action: Tensor, seen: Tensor) -> Tensor:
        """After an action that led to a normalised observation."""
        older = state[..., self.layout.observed : self.state_size - self.layout.actions]
        return torch.cat([seen, action, older], dim=-1)

    def states(self, episodes: Episodes) -> Tensor:
        """As it would have had them, shape (N, T + 1, S)."""
        actions, ticks = episodes.actions, episodes.seen.shape[1]
        padded = nn.functional.pad(actions, (0, 0, REMEMBERED, 0))
        earlier = [padded[:, first : first + ticks] for first in reversed(range(REMEMBERED))]
        return torch.cat([self.normaliser(episodes.seen), *earlier], dim=-1)


def perceptron(sizes: Sequence[int]) -> nn.Sequential:
    """With PPO's activation."""
    layers = [each for pair in pairwise(sizes) for each in (nn.Linear(*pair), nn.ELU())]
    return nn.Sequential(*layers[:-1])


def linear_layers(network: nn.Module) -> list[nn.Linear]:
    """In order."""
    return [each for each in network.modules() if isinstance(each, nn.Linear)]


def activations(weights: Sequence[Tensor], inputs: Tensor) -> list[Tensor]:
    """Each layer's input and then the output, of B perceptrons, from inputs of shape (B, n, I).

    ``weights`` has each layer's matrices (B, in, out), and then its biases (B, 1, out).
    """
    values = [inputs]
    for index in range(0, len(weights), 2):
        summed = values[-1] @ weights[index] + weights[index + 1]
        values.append(summed if index + 2 == len(weights) else nn.functional.elu(summed))
    return values


def weights_of(network: nn.Module) -> list[Tensor]:
    """A perceptron's, for ``activations`` with B of 1."""
    layers = linear_layers(network)
    return [each for layer in layers for each in (layer.weight.T[None], layer.bias[None, None])]

"""Policies as they are deployed: raw observations and memory in, actions and memory out."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nextstate.core.arrays import Array, Mask

CLIP = 10.0  # standard deviations at which an observation is cut off


class Normaliser(nn.Module):
    """Training's running statistics, frozen."""

    mean: Tensor
    scale: Tensor

    def __init__(self, mean: Array, variance: Array) -> None:
        super().__init__()
        self.register_buffer("mean", as_tensor(mean))
        self.register_buffer("scale", as_tensor((variance + 1e-8) ** -0.5))

    def first(self, count: int) -> "Normaliser":
        """For the first values alone."""
        part = copy.deepcopy(self)
        part.mean, part.scale = self.mean[:count], self.scale[:count]
        return part

    def forward(self, observation: Tensor) -> Tensor:
        return ((observation - self.mean) * self.scale).clamp(-CLIP, CLIP)


class Actor(nn.Module):
    """``forward`` maps shapes (N, O) and (N, memory_size) to (N, A) and (N, memory_size).

    The memory is zero when an episode starts.
    """

    memory_size = 0

    def explore(self, observation: Tensor, memory: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """With noise on the action. One that remembers its actions remembers that too."""
        action, memory = self(observation, memory)
        return action + noise, memory


class Memoryless(Actor):
    """The mean action of a Stable-Baselines3 policy."""

    def __init__(self, normaliser: Normaliser, policy: Any) -> None:
        super().__init__()
        self.normaliser, self.features = normaliser, frozen(policy.pi_features_extractor)
        self.head = frozen(nn.Sequential(policy.mlp_extractor.policy_net, policy.action_net))

    def forward(self, observation: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        return self.head(self.features(self.normaliser(observation))), memory


class Acting:
    """Runs an actor on a batch, and keeps each robot's memory."""

    def __init__(self, actor: Actor, size: int) -> None:
        self._actor, self.memory = actor, torch.zeros(size, actor.memory_size)

    def __call__(self, observation: Array, restarted: Mask) -> Array:
        with torch.no_grad():
            kept = self.memory * as_tensor(~restarted)[:, None]
            action, self.memory = self._actor(as_tensor(observation), kept)
        return np.asarray(action.numpy(), dtype=float)


def frozen(module: nn.Module) -> nn.Module:
    """A copy on the CPU, which training no longer changes."""
    return copy.deepcopy(module).cpu().requires_grad_(False)


def as_tensor(values: Array | Mask) -> Tensor:
    """In single precision."""
    return torch.as_tensor(np.asarray(values, dtype=np.float32))

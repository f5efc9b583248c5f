"""A policy that infers from its recent observations and actions what its teacher was told."""

import torch
from torch import Tensor, nn

from nextstate.core.arrays import Array
from nextstate.rl.actors import Actor, Memoryless, Normaliser, as_tensor
from nextstate.rl.supervised import Regressor
from nextstate.rl.world import World

WIDTH = 128


class Student(Actor):
    """Its memory is its last action and observation, a one, and then the window, newest first.

    Each tick in the window is an action, and the change in the observation that followed it.
    """

    def __init__(
        self, teacher: Memoryless, world: World, privileged: Array, ticks: int, imitates: bool
    ) -> None:
        super().__init__()
        self._teacher, self._imitates = [teacher], imitates  # a list keeps it out of exports
        self._observed, self._actions = world.observations.size, world.actions.size
        self._clip = world.robot.spec.policy.action.clip
        self.normaliser: Normaliser = teacher.normaliser.first(self._observed)
        self.head = teacher.head
        self._width = self._actions + self._observed
        self.memory_size = (ticks + 1) * self._width + 1
        self.told = Student.label(self, as_tensor(privileged)).shape[1]
        self.estimator = Regressor(self._observed + ticks * self._width, self.told, WIDTH)

    def label(self, privileged: Tensor) -> Tensor:
        """What the estimator should give, from what the teacher sees."""
        teacher = self._teacher[0]
        features: Tensor = teacher.features(teacher.normaliser(privileged))
        if self._imitates:
            return self._clipped(teacher.head(features))
        return features[:, self._observed :]

    def loss(self, estimate: Tensor, label: Tensor) -> Tensor:
        """What its estimator is fitted by."""
        return nn.functional.mse_loss(estimate, label)

    def history(self, observation: Tensor, memory: Tensor) -> Tensor:
        """The estimator's input: the observation, and the window that ends with it."""
        seen, width = self.normaliser(observation), self._width
        action, before = memory[:, : self._actions], memory[:, self._actions : width]
        change = (seen - before) * memory[:, width : width + 1]
        return torch.cat([seen, action, change, memory[:, width + 1 : -width]], dim=1)

    def remember_action(self, memory: Tensor, action: Tensor) -> Tensor:
        """The memory, had this been the last action."""
        return torch.cat([self._clipped(action), memory[:, self._actions :]], dim=1)

    def forward(self, observation: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        history = self.history(observation, memory)
        seen, window = history[:, : self._observed], history[:, self._observed :]
        estimate = self.estimator(history)
        action = estimate if self._imitates else self.head(torch.cat([seen, estimate], dim=1))
        started = torch.ones_like(seen[:, :1])
        return action, torch.cat([self._clipped(action), seen, started, window], dim=1)

    def _clipped(self, action: Tensor) -> Tensor:
        return action.clamp(*self._clip) if self._clip else action

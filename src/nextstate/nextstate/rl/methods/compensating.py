"""A student that undoes a robot's mass, motors and delay, and so spares its teacher those."""

import math

import torch
from torch import Tensor

from nextstate.core.arrays import Array
from nextstate.rl.actors import Memoryless, as_tensor
from nextstate.rl.methods.foresight import Foresight
from nextstate.rl.methods.headroom import TorqueScale
from nextstate.rl.methods.student import WIDTH, Student
from nextstate.rl.supervised import Regressor
from nextstate.rl.world import World

_EMPHASIS = 3.0  # brings its estimates to the size of the student's other labels
_LEAST_SPREAD, _SPREAD_WEIGHT = 0.01, 0.02  # a label's square error, and its share of the loss
_FORGETTING = 0.5  # s


class CompensatingStudent(Student):
    """Beside whatever its teacher was told, it estimates what it undoes.

    That is the logarithm of each torque's factor, and then the delay over the longest in training.
    A window of flight says nothing of the mass. So it averages those over time, each by how sure
    it is, and its memory ends with the two sums.
    """

    def __init__(
        self,
        teacher: Memoryless,
        world: World,
        privileged: Array,
        ticks: int,
        imitates: bool,
        scale: TorqueScale | None,
        foresight: Foresight | None,
    ) -> None:
        super().__init__(teacher, world, privileged, ticks, imitates)
        self._scale, self.foresight, self._world = scale, foresight, world
        self._count = count = self._undone().shape[1]
        self.estimator = Regressor(len(self.estimator.mean), self.told + 2 * count, WIDTH)
        self._window, self.memory_size = self.memory_size, self.memory_size + 2 * count
        period = world.robot.period * world.robot.spec.policy.decimation
        self._kept = math.exp(-period / _FORGETTING)

    def label(self, privileged: Tensor) -> Tensor:
        """For the world's robots as they are now."""
        return torch.cat([super().label(privileged), _EMPHASIS * self._undone()], dim=1)

    def loss(self, estimate: Tensor, label: Tensor) -> Tensor:
        """Each estimate comes with its own expected square error, which is fitted beside it."""
        count = self._count
        squares, spread = (estimate[:, :-count] - label).square(), self._spread(estimate)
        likelihood = squares[:, -count:].detach() / spread + spread.log()
        return squares.mean() + _SPREAD_WEIGHT * likelihood.mean()

    def history(self, observation: Tensor, memory: Tensor) -> Tensor:
        return super().history(observation, memory[:, : self._window])

    def forward(self, observation: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        history, count = self.history(observation, memory), self._count
        seen, window = history[:, : self._observed], history[:, self._observed :]
        estimate = self.estimator(history)
        told, newest = estimate[:, : self.told], estimate[:, self.told : -count]
        weight = self._spread(estimate) ** -2  # squared, since successive windows err alike
        sums = self._kept * memory[:, self._window :] + torch.cat([weight * newest, weight], dim=1)
        label, ahead = torch.cat([told, sums[:, :count] / sums[:, count:]], dim=1), seen
        if self.foresight:
            ahead = seen + self.foresight(self.foresight_inputs(self.foresight, history, label))
        action = told if self._imitates else self.head(torch.cat([ahead, told], dim=1))
        if self._scale:
            action = action.clamp(*self._scale.clip) * self._factors(label)
        started = torch.ones_like(seen[:, :1])
        return action, torch.cat([self._clipped(action), seen, started, window, sums], dim=1)

    def foresight_inputs(self, foresight: Foresight, history: Tensor, label: Tensor) -> Tensor:
        """From a true label, or from an estimate of one."""
        seen, window = history[:, : self._observed], history[:, self._observed :]
        ticks = window.reshape(-1, len(foresight.ages), self._width)
        sent = ticks[..., : self._actions] / self._factors(label)[:, None]
        delay = (label[:, -1:] * (foresight.longest / _EMPHASIS)).clamp(0.0, foresight.most)
        change = ticks[:, 0, self._actions :]
        return foresight.inputs(seen, change, sent, label[:, : self.told], delay)

    def _undone(self) -> Tensor:
        world, scale, foresight = self._world, self._scale, self.foresight
        factors = [as_tensor(scale.logarithm(world.fleet.values))] if scale else []
        delay = [foresight.delays(world) / foresight.longest] if foresight else []
        return torch.cat([*factors, *delay], dim=1)

    def _factors(self, label: Tensor) -> Tensor:
        if not self._scale:
            return torch.ones_like(label[:, :1])
        logarithms = label[:, self.told : self.told + self._actions] / _EMPHASIS
        return logarithms.clamp(-self._scale.bound, self._scale.bound).exp()

    def _spread(self, estimate: Tensor) -> Tensor:
        return _LEAST_SPREAD + torch.sigmoid(estimate[:, -self._count :])

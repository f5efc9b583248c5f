"""Making up for mass and weak motors by scaling a policy's torques, past its clip if need be.

A policy that was trained to the edge of its clip has nothing left to adapt with, however well it
knows the robot. Yet k times the torque moves a robot k times as heavy in the same way.
"""

import math
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from nextstate.core.arrays import Array
from nextstate.rl.actors import Memoryless, as_tensor
from nextstate.rl.methods.student import Student
from nextstate.rl.ranges import JOINT_GAIN
from nextstate.rl.supervised import Regressor
from nextstate.rl.world import World

if TYPE_CHECKING:
    from nextstate.rl.job import Job

_EMPHASIS = 3.0  # brings the factors' logarithms to the size of the student's other labels
_LEAST_SPREAD, _SPREAD_WEIGHT = 0.01, 0.02  # a label's square error, and its share of the loss
_FORGETTING = 0.5  # s
_WIDTH = 128


class TorqueScale:
    """For each action, the robot's mass over its motor's gain, as factors on the description."""

    def __init__(self, job: "Job", clip: tuple[float, float], most: float) -> None:
        self.clip, self.bound, self._job = clip, math.log(most), job
        spec = job.robot.spec.policy
        driven = spec.action.joints or spec.joints or job.robot.joints
        self._joints = [job.robot.joints.index(name) for name in driven]
        self._powers = {name: self._power(name) for name in job.box.names if is_factor(name)}

    def logarithm(self, values: Array) -> Array:
        """From randomised values, shape (N, P), to shape (N, A)."""
        columns = dict(zip(self._job.box.names, values.T, strict=True))
        total = sum(np.outer(np.log(columns[name]), each) for name, each in self._powers.items())
        return np.asarray(np.clip(total, -self.bound, self.bound))

    def equip(self, world: World) -> None:
        """For the teacher, which knows the factors."""

        def scaled(action: Array) -> Array:
            factors: Array = np.exp(self.logarithm(world.fleet.values))
            return factors * np.clip(action, *self.clip)

        world.transform = scaled

    def _power(self, name: str) -> Array:
        if name == "mass":
            return np.ones(len(self._joints))
        one, other = (self._job.simulator.body_with({name: each}).gain for each in (1.0, math.e))
        return np.asarray(np.log(one / other)[self._joints])


def is_factor(name: str) -> bool:
    """Whether scaling the torques makes up for a randomised parameter."""
    return name in ("mass", "motor_gain") or name.startswith(JOINT_GAIN)


class ScalingStudent(Student):
    """It estimates the factors beside whatever else its teacher was told.

    A window of flight says nothing of the mass. So it averages the factors over time, each by how
    sure it is, and its memory ends with those two sums.
    """

    def __init__(
        self,
        teacher: Memoryless,
        world: World,
        privileged: Array,
        ticks: int,
        imitates: bool,
        scale: TorqueScale,
    ) -> None:
        self._scale, self._fleet = scale, world.fleet
        super().__init__(teacher, world, privileged, ticks, imitates)
        inputs, labels = len(self.estimator.mean), self.label(as_tensor(privileged)).shape[1]
        self.estimator = Regressor(inputs, labels + self._actions, _WIDTH)
        self._window, self.memory_size = self.memory_size, self.memory_size + 2 * self._actions
        period = world.robot.period * world.robot.spec.policy.decimation
        self._kept = math.exp(-period / _FORGETTING)

    def label(self, privileged: Tensor) -> Tensor:
        """For the world's robots as they are now."""
        factors = _EMPHASIS * as_tensor(self._scale.logarithm(self._fleet.values))
        return torch.cat([super().label(privileged), factors], dim=1)

    def loss(self, estimate: Tensor, label: Tensor) -> Tensor:
        """Each factor comes with its own expected square error, which is fitted beside it."""
        count = self._actions
        squares, spread = (estimate[:, :-count] - label).square(), self._spread(estimate)
        likelihood = squares[:, -count:].detach() / spread + spread.log()
        return squares.mean() + _SPREAD_WEIGHT * likelihood.mean()

    def history(self, observation: Tensor, memory: Tensor) -> Tensor:
        return super().history(observation, memory[:, : self._window])

    def forward(self, observation: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        history, scale, count = self.history(observation, memory), self._scale, self._actions
        seen, window = history[:, : self._observed], history[:, self._observed :]
        estimate = self.estimator(history)
        told, newest = estimate[:, : -2 * count], estimate[:, -2 * count : -count] / _EMPHASIS
        weight = self._spread(estimate) ** -2  # squared, since successive windows err alike
        sums = self._kept * memory[:, self._window :] + torch.cat([weight * newest, weight], dim=1)
        factors = (sums[:, :count] / sums[:, count:]).clamp(-scale.bound, scale.bound).exp()
        own = told if self._imitates else self.head(torch.cat([seen, told], dim=1))
        action, started = own.clamp(*scale.clip) * factors, torch.ones_like(seen[:, :1])
        return action, torch.cat([action, seen, started, window, sums], dim=1)

    def _spread(self, estimate: Tensor) -> Tensor:
        return _LEAST_SPREAD + torch.sigmoid(estimate[:, -self._actions :])

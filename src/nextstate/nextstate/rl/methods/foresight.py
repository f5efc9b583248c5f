"""Making up for a delay by acting on the observation as it will be when the action arrives.

Knowing a delay is of little use to a policy that sees only the present, since its own last actions
are still on their way. So the teacher learns with hardly any delay, and the student foresees what
the teacher would have seen (as in DIDA, Liotet et al. 2022).
"""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from nextstate.core.arrays import Array
from nextstate.policy.learned.goals import Goal
from nextstate.policy.learned.interface import Actions, Observations
from nextstate.rl.actors import as_tensor
from nextstate.rl.supervised import Regressor, fit
from nextstate.rl.world import World

if TYPE_CHECKING:
    from nextstate.rl.job import Job

_BEYOND = 1.5  # times the longest delay in training, up to which it foresees
_WIDTH = 128
_MOST_BLUR, _BLUR_MEMORY = 0.6, 20  # of a value's usual change in a tick; ticks


class Foresight(nn.Module):
    """Delays are in actions of the policy, and observations are normalised.

    The network gives the observation's mean rate of change. It is told what the motors follow
    meanwhile, and not when that was sent, so it holds for longer delays than it has met.
    """

    ages: Tensor
    moving: Tensor

    def __init__(self, job: "Job", ticks: int, told: int) -> None:
        """``ticks`` is the length of the student's window, and ``told`` the size of its code."""
        super().__init__()
        robot, self._column = job.robot, job.box.names.index("delay")
        self._period, self._known = robot.period * robot.spec.policy.decimation, job.simulator.delay
        self.longest = max(float(job.box.high[self._column]) + self._known, 1e-3) / self._period
        self.most = min(_BEYOND * self.longest, ticks - 1)
        self.register_buffer("ages", torch.arange(ticks, dtype=torch.float32))
        self.register_buffer("moving", _follows_robot(job))
        observed, actions = len(self.moving), Actions(robot).size
        self.network = Regressor(2 * observed + 3 * actions + told + 1, observed, _WIDTH)

    def delays(self, world: World) -> Tensor:
        """The true ones, shape (N, 1)."""
        seconds = world.fleet.values[:, [self._column]] + self._known
        return as_tensor(seconds / self._period).clamp(0.0, self.most)

    def inputs(
        self, seen: Tensor, change: Tensor, sent: Tensor, told: Tensor, delay: Tensor
    ) -> Tensor:
        """``change`` led to ``seen``. ``sent`` has shape (N, ticks, A), newest first."""
        pending = (delay - self.ages).clamp(0.0, 1.0)
        last = (delay + 1 - self.ages).clamp(0.0, 1.0) - pending
        mean = pending / (delay + 1e-3)
        early = mean * (2 * self.ages + pending) / (delay + 1e-3)  # which moves positions most
        followed = (torch.stack([last, mean, early], dim=1) @ sent).flatten(1)
        return torch.cat([seen, change, followed, told, delay], dim=1)

    def forward(self, inputs: Tensor) -> Tensor:
        """By how much the observation changes until the next action arrives."""
        change: Tensor = inputs[:, -1:] * self.network(inputs) * self.moving
        return change

    def examples(self, inputs: Tensor, restarted: Tensor) -> tuple[Tensor, Tensor]:
        """Inputs and what followed them, from successive ticks: shapes (T, N, I) and (T, N)."""
        seen, delay = inputs[..., : len(self.moving)], inputs[..., -1]
        ticks, robots = torch.arange(len(seen))[:, None], torch.arange(seen.shape[1])
        before = (ticks + delay.long()).clamp(max=len(seen) - 1)
        after, episodes = (before + 1).clamp(max=len(seen) - 1), restarted.cumsum(0)
        later = torch.lerp(seen[before, robots], seen[after, robots], delay.frac()[..., None])
        is_known = (after > before) & (episodes[after, robots] == episodes)
        return inputs[is_known], ((later - seen) * self.moving)[is_known]

    def learn(self, inputs: Tensor, changes: Tensor, updates: int) -> None:
        """A new goal counts as an outlier."""
        if not self.network.mean.any():  # only once, or the weights would lose their meaning
            self.network.standardise(inputs)
        fit(self, inputs, changes, updates, nn.SmoothL1Loss(beta=0.05))


class Blur:
    """Heavy-tailed noise on what a student sees in training, from none to much over its robots.

    On exact observations it learns to read cues so fine that a robot beyond the ranges fools it.
    """

    def __init__(self, job: "Job", world: World) -> None:
        self._world, self._before = world, world.observation
        shares = world.rng.uniform(0.0, _MOST_BLUR, (world.size, 1))
        self._shares, self._usual = shares * _follows_robot(job).numpy(), 0 * self._before[0]

    def observation(self) -> Array:
        """The world's next one."""
        world, seen = self._world, self._world.observation
        change = (np.abs(seen - self._before) * ~world.restarted[:, None]).mean(0)
        self._before, self._usual = seen, self._usual + (change - self._usual) / _BLUR_MEMORY
        return np.asarray(seen + self._shares * self._usual * world.rng.standard_t(3, seen.shape))


def _follows_robot(job: "Job") -> Tensor:
    """Zero for the values that are the policy's own last action, or its clock."""
    robot, actions = job.robot, Actions(job.robot)
    first, second = (
        Observations(robot, actions).observe(
            robot.at_rest(), Goal(value, np.ones(3), np.ones(3)), np.full(actions.size, value)
        )
        for value in (0.0, 0.123)
    )
    return as_tensor(first == second)

"""Progressive networks (Rusu et al. 2016, and 2017 for robots).

Each simulator, and then the robot, gets a column of its own, which sees the earlier ones' features
through lateral connections. Those stay frozen. A new column acts as the last one did at first.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from nextstate.rl.adaptive.agent import Agent, Layout, activations, weights_of
from nextstate.rl.adaptive.episodes import Episodes
from nextstate.rl.adaptive.method import AdaptiveMethod, AdaptivePart
from nextstate.rl.adaptive.policy_gradient import advantages, natural_step, standardised
from nextstate.rl.adaptive.practice import Practice
from nextstate.rl.part import Part
from nextstate.rl.ranges import Ranges
from nextstate.rl.replay import narrowed

if TYPE_CHECKING:
    from nextstate.rl.job import Job

_FIRST_STEP = 1.0  # of the noise: the rms change of the action. Later ones are shorter.


class Progressive(AdaptiveMethod):
    """PPO trains the first column on the recipe's ranges. ``policy adapt`` adds the robot's."""

    kind: Literal["progressive"] = "progressive"
    simulators: list[Ranges] = []  # of further columns, which divide the ``share`` among them
    width: int = Field(16, ge=1, le=1024)  # of each later column's layers

    def part(self, job: "Job") -> Part[Any]:
        return _ProgressivePart(self, job)

    def agent(self, layout: Layout) -> Agent:
        return Columns(layout, self)


class Columns(Agent):
    """``base`` is the first column."""

    on_policy = True

    def __init__(self, layout: Layout, method: Progressive) -> None:
        super().__init__(layout)
        self._method, self._steps = method, 0
        self.later: Any = nn.ModuleList()

    def forward(self, observation: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        return self.actions(observation)[-1], memory

    def actions(self, observation: Tensor) -> list[Tensor]:
        """Each column's."""
        first = activations(weights_of(self.base), self.normaliser(observation)[None])
        seen, *features, action = (each[0] for each in first)
        actions = [action]
        for column in self.later:
            inputs = seen
            for depth, layer in enumerate(column[:-1]):
                own = nn.functional.elu(layer(inputs))
                features[depth] = inputs = torch.cat([features[depth], own], dim=1)
            actions.append(actions[-1] + column[-1](inputs))
        return actions

    def meet_robot(self) -> None:
        """Add a column."""
        layout, width = self.layout, self._method.width
        added = (len(self.later) + 1) * width
        inputs = [layout.observed, *(size + added for size in layout.layers)]
        outputs = [*(width for _ in layout.layers), layout.actions]
        column: Any = nn.ModuleList(map(nn.Linear, inputs, outputs))
        for each in column[-1].parameters():
            each.data.zero_()
        self.later.append(column)
        self._steps = 0

    def restore(self, weights: dict[str, Any]) -> None:
        while f"later.{len(self.later)}.0.weight" in weights:
            self.meet_robot()
        super().restore(weights)

    def learn(self, episodes: Episodes) -> None:
        valid, self._steps = episodes.valid, self._steps + 1
        advantage = standardised(advantages(episodes, self.layout.discount)[valid])
        natural_step(
            lambda: self.clipped(self.actions(episodes.seen[:, :-1][valid])[-1]),
            list(self.later[-1].parameters()),
            episodes.noise[valid] * advantage[:, None] / self._method.noise,
            _FIRST_STEP * self._method.noise / self._steps**0.5,
        )


class _ProgressivePart(AdaptivePart[Progressive]):
    def __init__(self, method: Progressive, job: "Job") -> None:
        super().__init__(method, job)
        pair = 2 * self.batch * len(method.simulators)
        self.least_steps, self.steps = pair, pair and self.steps // pair * pair

    def check(self) -> None:
        super().check()
        own = self.job.recipe.ranges.given()
        for ranges in self.method.simulators:
            if others := [name for name in ranges.given() if name not in own]:
                raise self.refusal(
                    f"simulators: got {others[0]}. Accepted: other ends for the recipe's ranges"
                )

    def pretrain(self, agent: Columns, practice: Practice, report: Callable[..., None]) -> None:
        simulators, box = self.method.simulators, self.job.box
        for index, ranges in enumerate(simulators):
            given, rounds = ranges.given(), practice.batches // (2 * len(simulators))
            own = narrowed(box, list(given), *np.reshape(list(given.values()), (-1, 2)).T)
            agent.meet_robot()
            for number in range(1, rounds + 1):
                tasks = own.draw(practice.rng, practice.size)
                agent.learn(episodes := practice.mirrored(agent, tasks, self.method.noise))
                done = (index + number / rounds) / len(simulators)
                report(done, column=index + 2, mean_return=float(episodes.rewards.sum(1).mean()))

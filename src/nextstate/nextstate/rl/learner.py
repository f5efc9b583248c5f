"""Stable-Baselines3's PPO on a world, with the hooks that the parts use."""

import copy
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from nextstate.core.arrays import Array
from nextstate.learning.descent import training_device
from nextstate.rl.actors import CLIP, Actor, Memoryless, Normaliser
from nextstate.rl.environment import Environment, own_observation
from nextstate.rl.job import Job
from nextstate.rl.ppo import BatchedPpo
from nextstate.rl.settings import PpoSettings
from nextstate.rl.world import Finished, World

_COOLING, _COLDEST = 0.3, 0.05  # the last share of a run, over which the rate falls to this share


@dataclass
class LearnerDesign:
    """What learns, from what, and how it is deployed."""

    algorithm: type[Any] = BatchedPpo
    policy: Any = "MlpPolicy"
    options: dict[str, Any] = field(default_factory=dict)  # of the policy
    action_space: spaces.Box | None = None  # None is the robot file's
    observe: Callable[[World], Array] = own_observation
    deploy: Callable[[Normaliser, Any], Actor] = Memoryless


def make_ppo(
    design: LearnerDesign,
    environment: VecEnv,
    settings: PpoSettings,
    rate: Callable[[float], float],
) -> Any:
    """The algorithm. Its caller standardises the advantages."""
    options = {
        "net_arch": settings.layers,
        "activation_fn": torch.nn.ELU,
        "log_std_init": math.log(settings.noise),
        "optimizer_kwargs": {"eps": 1e-5, "fused": True},
    }
    with warnings.catch_warnings(action="ignore"):  # that small networks gain little from a GPU
        return design.algorithm(
            design.policy,
            environment,
            learning_rate=rate,
            n_steps=settings.horizon,
            batch_size=settings.batch,
            n_epochs=settings.epochs,
            gamma=settings.discount,
            max_grad_norm=1.0,
            normalize_advantage=False,
            policy_kwargs=options | design.options,
            device=training_device(),
        )


def training_world(job: Job, seed: int) -> World:
    """The world that PPO learns in, on the recipe's physics. All others are on the host."""
    recipe = job.recipe
    simulator = replace(job.simulator, on_warp=recipe.physics == "warp")
    world = World(simulator, job.box, job.reward, recipe.start, recipe.ppo.robots, seed)
    for part in job.parts:
        part.equip(world)
    return world


def standardise(advantages: Array) -> None:
    """In place."""
    advantages -= advantages.mean()
    advantages /= advantages.std() + 1e-8


class Learner:
    """``steps`` counts what PPO has taken of its ``budget``."""

    def __init__(self, job: Job, world: World, logger: Logger) -> None:
        self.job, self.world, self.logger, self.design = job, world, logger, LearnerDesign()
        settings = job.recipe.ppo
        for part in job.parts:
            part.design(self.design)
        self.budget = job.recipe.steps - sum(part.steps for part in job.parts)
        self.steps, self.rate = 0, settings.learning_rate
        self.stride = settings.robots * settings.horizon
        self.episodes: list[Finished] = []  # of the last rollout
        plain = Environment(world, self.design.observe, self._step, self.design.action_space)
        self.environment = VecNormalize(plain, clip_obs=CLIP, gamma=settings.discount)
        self.ppo = make_ppo(self.design, self.environment, settings, self._learning_rate)
        self.ppo.set_logger(logger)

    @property
    def is_done(self) -> bool:
        """Whether the budget has no room for another rollout."""
        return self.steps + self.stride > self.budget

    def iterate(self) -> None:
        """One rollout, and one update."""
        self.episodes = []
        self.ppo.learn(self.stride, _Hooks(self), log_interval=None, reset_num_timesteps=False)
        self.steps += self.stride
        self.adapt_rate()

    def adapt_rate(self) -> None:
        """Steer the learning rate by how far the last update moved the policy."""
        settings, moved = self.job.recipe.ppo, self.logger.name_to_value["train/approx_kl"]
        if moved > 1.5 * settings.step_size:
            self.rate /= 1.2
        elif moved < settings.step_size / 1.5:
            self.rate = min(1.2 * self.rate, settings.learning_rate)

    def actor(self) -> Actor:
        """A frozen copy of the policy as it is now."""
        seen: Any = self.environment.obs_rms
        return self.design.deploy(Normaliser(seen.mean, seen.var), self.ppo.policy)

    def snapshot(self) -> dict[str, Any]:
        """The weights, the optimiser and the normalisers, as tensors and plain data."""
        policy = self.ppo.policy
        return {
            "weights": copy.deepcopy(policy.state_dict()),
            "optimiser": copy.deepcopy(policy.optimizer.state_dict()),
            "statistics": [
                [torch.tensor(value) for value in (each.mean, each.var, float(each.count))]
                for each in self._statistics()
            ],
            "rate": self.rate,
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        """The reverse of ``snapshot``."""
        self.ppo.policy.load_state_dict(snapshot["weights"])
        self.ppo.policy.optimizer.load_state_dict(copy.deepcopy(snapshot["optimiser"]))
        for each, stored in zip(self._statistics(), snapshot["statistics"], strict=True):
            each.mean, each.var, each.count = (value.numpy().copy() for value in stored)
        self.rate = min(snapshot["rate"], self.job.recipe.ppo.learning_rate)

    def _statistics(self) -> list[Any]:
        return [self.environment.obs_rms, self.environment.ret_rms]

    def _learning_rate(self, _: float) -> float:
        left = 1 - self.steps / self.budget if not self.is_done else 1.0
        return self.rate * min(1.0, _COLDEST + left / _COOLING)

    def _step(self, action: Array) -> Array:
        for part in self.job.parts:
            part.before_step(self)
        reward = self.world.step(action)
        self.episodes += self.world.finished
        for part in self.job.parts:
            part.after_step(self, reward)
        return reward


class _Hooks(BaseCallback):
    def __init__(self, learner: Learner) -> None:
        super().__init__()
        self._learner = learner

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        learner = self._learner
        buffer = learner.ppo.rollout_buffer
        standardise(buffer.advantages)
        for part in learner.job.parts:
            part.before_update(learner, buffer)
        if learner.episodes:
            rewards, falls = np.mean([(e.reward, e.fell) for e in learner.episodes], axis=0)
            learner.logger.record("rollout/return", rewards)
            learner.logger.record("rollout/falls", falls)

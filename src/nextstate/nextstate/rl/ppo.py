"""Stable-Baselines3's PPO, with its two loops written for a batch of robots.

They compute what its own do. Those make a Python object for each robot and tick, and a
distribution and a graph for each batch, which cost more than small networks and the physics do.
"""

import math
from typing import Any

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import MlpExtractor
from torch import Tensor

from nextstate.rl.perceptron import Perceptron
from nextstate.rl.simulation.device import as_tensor_on

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class BatchedPpo(PPO):
    """Its environment is a ``VecNormalize`` around an ``Environment``.

    A rollout's observations and actions stay where the world keeps its states. A policy with
    other layers than the usual ones gets the usual loops.
    """

    def collect_rollouts(
        self, env: Any, callback: Any, rollout_buffer: Any, n_rollout_steps: int
    ) -> bool:
        if not self._find_perceptrons():
            return super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps)
        self.policy.set_training_mode(False)
        callback.on_rollout_start()
        with torch.no_grad():
            self._collect(env, rollout_buffer, n_rollout_steps)
        callback.on_rollout_end()
        return True

    def train(self) -> None:
        if not self._find_perceptrons():
            return super().train()
        self.policy.set_training_mode(True)
        self._update_learning_rate(self.policy.optimizer)
        with torch.no_grad():
            self._update(self.rollout_buffer)

    def _update(self, buffer: Any) -> None:
        weights, count = list(self.policy.parameters()), buffer.returns.size
        names = ("observations", "actions", "log_probs", "advantages", "returns")
        columns = [self._tensor(getattr(buffer, name)).reshape(count, -1) for name in names]
        for _ in range(self.n_epochs):
            order, found = torch.randperm(count, device=self.device), []
            shuffled = (each.index_select(0, order).split(self.batch_size) for each in columns)
            for batch in zip(*shuffled, strict=True):
                for each in weights:
                    each.grad = None
                found.append(self._backward(*batch))
                self._limit([each.grad for each in weights if each.grad is not None])
                self.policy.optimizer.step()
        change, errors = (torch.cat(each) for each in zip(*found, strict=True))  # the last epoch's
        self.logger.record("train/approx_kl", (change.expm1() - change).mean().item())
        self.logger.record("train/value_loss", errors.square().mean().item())
        self.logger.record("train/std", self.policy.log_std.exp().mean().item())

    def _collect(self, normaliser: Any, buffer: Any, ticks: int) -> None:
        environment, space = normaliser.venv, self.action_space
        low, high = (self._tensor(getattr(space, end)) for end in ("low", "high"))
        seen = torch.empty((ticks + 1, *buffer.observations.shape[1:]), device=self.device)
        actions = torch.randn(buffer.actions.shape, device=self.device) * self.policy.log_std.exp()
        means, timed_out = torch.empty_like(actions), np.zeros(buffer.rewards.shape, dtype=bool)
        seen[0], world = self._tensor(self._last_obs), environment.world
        encoded, memory = self.policy.features_extractor, world.fleet.memory
        for tick in range(ticks):
            buffer.episode_starts[tick] = self._last_episode_starts
            means[tick] = self._actor.forward(encoded(seen[tick]))
            actions[tick] += means[tick]
            action = memory.of_tensor(actions[tick].clamp(low, high))
            observation, reward = environment.advance(action)
            if normaliser.training:
                normaliser.obs_rms.update(observation)
                normaliser._update_reward(reward)
            seen[tick + 1] = self._tensor(normaliser.normalize_obs(observation))
            buffer.rewards[tick] = normaliser.normalize_reward(reward)
            normaliser.returns[world.restarted] = 0.0
            timed_out[tick] = world.restarted & ~world.fell
            self._last_episode_starts = world.restarted
        statistics = normaliser.obs_rms
        statistics.mean, statistics.var = np.array([statistics.mean, statistics.var], dtype=float)
        self._last_obs = memory.of_tensor(seen[-1])
        self.num_timesteps += ticks * world.size
        values = self._critic.forward(encoded(seen.flatten(0, 1))).reshape(ticks + 1, -1)
        buffer.values = values[:-1].cpu().numpy()
        buffer.log_probs = self._likelihood(means, actions)[..., 0].cpu().numpy()
        buffer.observations, buffer.actions = map(memory.of_tensor, (seen[:-1], actions))
        # Where time ran out, the last observation stands in for the one that never came.
        buffer.rewards += self.gamma * buffer.values * timed_out
        buffer.advantages, buffer.full, buffer.generator_ready = 0 * buffer.values, True, False
        buffer.compute_returns_and_advantage(values[-1], world.restarted)

    def _backward(
        self, seen: Tensor, actions: Tensor, before: Tensor, advantages: Tensor, returns: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Leaves the gradient of PPO's loss. Gives the log ratios, and the critic's errors."""
        policy, count = self.policy, len(seen)
        clip: Any = self.clip_range
        with torch.enable_grad():  # an encoder's own gradient is left to torch
            features = policy.features_extractor(seen)
        change = self._likelihood(mean := self._actor.forward(features), actions) - before
        ratio, reach = change.exp(), clip(self._current_progress_remaining)
        is_free = advantages.sign() * (ratio - 1) <= reach
        pull = (advantages * ratio * is_free) / -count  # the loss by the likelihood
        precision = (-policy.log_std).exp()
        deviations = (actions - mean) * precision
        errors = self._critic.forward(features) - returns
        by_features = (
            self._actor.backward(pull * deviations * precision),
            self._critic.backward(errors * (2 * self.vf_coef / count)),
        )
        if policy.log_std.requires_grad:
            policy.log_std.grad = (pull * (deviations.square() - 1)).sum(0) - self.ent_coef
        if features.requires_grad:
            features.backward(by_features[0] + by_features[1])
        return change, errors

    def _limit(self, gradients: list[Tensor]) -> None:
        """As ``clip_grad_norm_``, in a third of the time."""
        norm = torch.cat([each.reshape(-1) for each in gradients]).norm()
        torch._foreach_mul_(gradients, (self.max_grad_norm / (norm + 1e-6)).clamp(max=1.0))

    def _find_perceptrons(self) -> bool:
        """Whether the policy is the usual one. Parts may have changed it since the last call."""
        policy = self.policy
        layers = policy.mlp_extractor
        if type(policy) is not ActorCriticPolicy or type(layers) is not MlpExtractor:
            return False
        stacks = [*layers.policy_net, policy.action_net], [*layers.value_net, policy.value_net]
        if not (policy.share_features_extractor and all(map(Perceptron.fits, stacks))):
            return False
        self._actor, self._critic = map(Perceptron, stacks)
        return True

    def _likelihood(self, mean: Tensor, action: Tensor) -> Tensor:
        """The logarithm, shape (..., 1)."""
        spread = self.policy.log_std
        squares = ((action - mean) * (-spread).exp()).square().sum(-1, keepdim=True)
        return -0.5 * squares - (spread.sum() + len(spread) * _LOG_ROOT_TWO_PI)

    def _tensor(self, values: Any) -> Tensor:
        return as_tensor_on(values, self.device)

"""Training on from the robot's own policy."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import nn

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.rl.actors import Acting, as_tensor
from nextstate.rl.methods.frozen_policy import FrozenPolicy, own_policy_file
from nextstate.rl.part import Method, Part
from nextstate.rl.run_folder import CHECKPOINT, load_tensors
from nextstate.rl.supervised import fit

if TYPE_CHECKING:
    from nextstate.rl.job import Job
    from nextstate.rl.learner import Learner

_IMITATING, _MOST_STEPS = 0.15, 200_000  # share of the recipe's steps
_ROUNDS, _UPDATES = 3, 1000
_CRITIC_ONLY, _LEAST_WAIT = 0.15, 5  # share, and rollouts: a new critic would undo the policy
_SETTLED = 1e12  # samples, after which a normaliser no longer moves


class FineTune(Method):
    """The weights come from the checkpoint beside the policy, from its file, or by imitation."""

    kind: Literal["fine_tune"] = "fine_tune"
    roles = ("what training starts from",)

    def part(self, job: "Job") -> Part[Any]:
        return _FineTunePart(self, job)


class _FineTunePart(Part[FineTune]):
    _waiting = 0  # rollouts from which only the critic has yet to learn

    def check(self) -> None:
        self._file = own_policy_file(self)
        if self.job.recipe.has("recurrent"):
            raise self.refusal("it cannot start a recurrent network. Accepted: residual")
        if not self.job.recipe.steps and not self._file.with_name(CHECKPOINT).is_file():
            raise self.refusal(self._needs_steps())

    def start(self, learner: "Learner") -> None:
        if self._succeeds(learner, self._load_checkpoint):
            return
        if not self._succeeds(learner, self._copy_weights):
            self._imitate(learner)
        self._waiting = max(round(_CRITIC_ONLY * learner.budget / learner.stride), _LEAST_WAIT)

    def before_update(self, learner: "Learner", buffer: Any) -> None:
        if self._waiting:
            buffer.advantages[:], self._waiting = 0.0, self._waiting - 1

    def state(self) -> dict[str, Any]:
        return {"waiting": self._waiting}

    def restore(self, state: dict[str, Any]) -> None:
        self._waiting = state["waiting"]

    def _needs_steps(self) -> str:
        return (
            f"{self._file} has no checkpoint of a plain network with this recipe's ppo.layers, so "
            "it needs simulation first. Accepted: more steps, or its own layers"
        )

    def _succeeds(self, learner: "Learner", take_over: Callable[["Learner"], None]) -> bool:
        """Whether the learner then acts as the policy does. If not, it is left as it was."""
        fresh, job = learner.snapshot(), self.job
        with (
            suppress(InputError, LookupError, TypeError, ValueError, RuntimeError),
            closing(job.new_world(4, 0)) as world,
        ):
            take_over(learner)
            world.reset()
            frozen, acting = FrozenPolicy(self._file, world), Acting(learner.actor(), world.size)
            for _ in range(5):
                ours = acting(learner.design.observe(world), world.restarted)
                if not np.allclose(world.actions.clipped(ours), frozen(), 0.0, 1e-4):
                    break
                world.step(ours)
            else:
                learner.rate = job.recipe.ppo.learning_rate
                learner.ppo.policy.log_std.data.fill_(np.log(job.recipe.ppo.noise))
                return True
        learner.restore(fresh)
        return False

    def _load_checkpoint(self, learner: "Learner") -> None:
        learner.restore(load_tensors(self._file.with_name(CHECKPOINT))["final"])

    def _copy_weights(self, learner: "Learner") -> None:
        """For the usual export: a normaliser, then layers of the recipe's sizes."""
        graph, policy = onnx.load(self._file).graph, learner.ppo.policy
        arrays = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        constants: dict[str, list[list[Any]]] = defaultdict(list)
        for node in graph.node:
            constants[node.op_type].append([arrays[name] for name in node.input if name in arrays])
        layers = [each for each in policy.mlp_extractor.policy_net if isinstance(each, nn.Linear)]
        for layer, (weight, bias) in zip(
            [*layers, policy.action_net], constants["Gemm"], strict=True
        ):
            layer.weight.data.zero_()  # so that privileged inputs start with no effect
            layer.weight.data[:, : weight.shape[1]] = torch.tensor(weight)
            layer.bias.data[:] = torch.tensor(bias)
        mean, scale, deviation = (
            next((found[0].ravel() for found in constants[name] if found), default)
            for name, default in (("Sub", 0.0), ("Mul", 1.0), ("Div", 1.0))
        )
        _settle(learner, mean, (deviation / np.asarray(scale, dtype=float)) ** 2 - 1e-8)

    def _imitate(self, learner: "Learner") -> None:
        """The frozen policy acts in the first round, and only gives labels after that."""
        job, world, environment = self.job, learner.world, learner.environment
        ticks = int(min(_IMITATING * learner.budget, _MOST_STEPS) / _ROUNDS / world.size)
        if ticks < 2:
            raise self.refusal(self._needs_steps())
        job.progress(f"imitating {self._file.name}")
        frozen, policy = FrozenPolicy(self._file, world), learner.ppo.policy
        network = nn.Sequential(
            policy.pi_features_extractor, policy.mlp_extractor.policy_net, policy.action_net
        )
        seen, labels = [], []
        for number in range(_ROUNDS):
            acting = Acting(learner.actor(), world.size)
            for _ in range(ticks):
                seen.append(learner.design.observe(world))
                labels.append(frozen())
                action = acting(seen[-1], world.restarted) if number else labels[-1]
                world.step(action + job.recipe.ppo.noise * world.rng.standard_normal(action.shape))
            inputs = np.concatenate(seen)
            if number == 0:
                own = inputs[:, : world.observations.size]
                _settle(learner, own.mean(0), own.var(0) + 1e-4)
            given = torch.as_tensor(environment.normalize_obs(inputs))
            error = fit(network, given, as_tensor(np.concatenate(labels)), _UPDATES)
        job.report["imitation_error"] = error**0.5
        learner.steps += _ROUNDS * ticks * world.size


def _settle(learner: "Learner", mean: Array | float, variance: Array) -> None:
    """Fix the normaliser. Parameters may follow the observation, and are scaled already."""
    statistics: Any = learner.environment.obs_rms
    own, statistics.count = learner.world.observations.size, _SETTLED
    statistics.mean[:own], statistics.var[:own] = mean, variance

"""Training on from the robot's own policy."""

from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
from torch import nn

from nextstate.errors import InputError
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
_CRITIC_ONLY = 5  # rollouts, since a new critic's advice would undo the policy
_SETTLED = 1e12  # samples, after which a normaliser no longer moves


class FineTune(Method):
    """The weights come from the checkpoint beside the policy, or else by imitating it."""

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
        if not self._load(learner):
            self._imitate(learner)

    def before_update(self, learner: "Learner", buffer: Any) -> None:
        if self._waiting:
            buffer.advantages[:], self._waiting = 0.0, self._waiting - 1

    def state(self) -> dict[str, Any]:
        return {"waiting": self._waiting}

    def restore(self, state: dict[str, Any]) -> None:
        self._waiting = state["waiting"]

    def _needs_steps(self) -> str:
        return f"it has to imitate {self._file} in simulation first. Accepted: more steps"

    def _load(self, learner: "Learner") -> bool:
        """Whether there is a checkpoint of this very policy, with the recipe's network."""
        fresh, job = learner.snapshot(), self.job
        with (
            suppress(InputError, KeyError, TypeError, RuntimeError),
            closing(job.new_world(4, 0)) as world,
        ):
            learner.restore(load_tensors(self._file.with_name(CHECKPOINT))["final"])
            world.reset()
            ours = Acting(learner.actor(), 4)(learner.design.observe(world), world.restarted)
            if np.allclose(world.actions.clipped(ours), FrozenPolicy(self._file, world)(), 0, 1e-4):
                learner.rate = job.recipe.ppo.learning_rate
                learner.ppo.policy.log_std.data.fill_(np.log(job.recipe.ppo.noise))
                return True
        learner.restore(fresh)
        return False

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
        statistics: Any = environment.obs_rms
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
                own = world.observations.size  # parameters follow, scaled to [-1, 1]
                statistics.mean[:own] = inputs[:, :own].mean(0)
                statistics.var[:own], statistics.count = inputs[:, :own].var(0) + 1e-4, _SETTLED
            given = torch.as_tensor(environment.normalize_obs(inputs))
            error = fit(network, given, as_tensor(np.concatenate(labels)), _UPDATES)
        job.report["imitation_error"] = error**0.5
        learner.steps += _ROUNDS * ticks * world.size
        self._waiting = _CRITIC_ONLY

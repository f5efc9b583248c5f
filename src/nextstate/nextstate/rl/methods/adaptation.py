"""Policies that adapt: a teacher trains knowing the parameters, and a student infers from history.

The three methods differ in what the student infers: the teacher's action (Lee et al. 2020), the
parameters (UP-OSI, Yu et al. 2017), or a latent code of them (RMA, Kumar et al. 2021).
"""

import math
from contextlib import closing
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
from gymnasium import spaces
from pydantic import Field
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from nextstate.core.arrays import Array
from nextstate.rl.actors import Acting, Actor, Memoryless, as_tensor
from nextstate.rl.methods.student import Student
from nextstate.rl.part import Method, Part
from nextstate.rl.supervised import fit
from nextstate.rl.world import World

if TYPE_CHECKING:
    from nextstate.rl.job import Job
    from nextstate.rl.learner import Learner, LearnerDesign

_ROUNDS = 4  # of running the student and fitting it to what it met
_VISITS, _MOST_UPDATES = 20, 5000  # of each example, and of one round
_EXPLORATION = 0.2  # of the noise that PPO starts with
_MOST_VALUES = 160_000_000  # in all examples together, which is 640 MB


class _Adaptation(Method):
    history: float = Field(0.5, gt=0.0, le=5.0)  # s
    share: float = Field(0.2, gt=0.0, lt=1.0)  # of the recipe's steps, for the student
    needs_ranges = True
    roles = ("the network",)

    def part(self, job: "Job") -> Part[Any]:
        return AdaptationPart(self, job)


class TeacherStudent(_Adaptation):
    """The student gives the action."""

    kind: Literal["teacher_student"] = "teacher_student"


class UpOsi(_Adaptation):
    """The student estimates the parameters, and the teacher acts on the estimate."""

    kind: Literal["up_osi"] = "up_osi"


class Rma(_Adaptation):
    """The teacher learns a code of the parameters, and the student estimates that."""

    kind: Literal["rma"] = "rma"
    latent: int = Field(4, ge=1, le=256)


class _Encoder(BaseFeaturesExtractor):
    """Passes the observation on, and encodes the parameters that follow it."""

    def __init__(self, space: spaces.Box, parameters: int, latent: int) -> None:
        self._observed = space.shape[0] - parameters
        super().__init__(space, self._observed + latent)
        self.code = nn.Sequential(nn.Linear(parameters, 16), nn.ELU(), nn.Linear(16, latent))

    def forward(self, seen: Tensor) -> Tensor:
        observation, parameters = seen[:, : self._observed], seen[:, self._observed :]
        return torch.cat([observation, self.code(parameters)], dim=1)


def privileged(world: World) -> Array:
    """The observation, and then the parameters."""
    return np.concatenate([world.observation, world.box.scaled(world.fleet.values)], axis=1)


class AdaptationPart(Part[_Adaptation]):
    """The student learns on the states that its own actions lead to."""

    def __init__(self, method: _Adaptation, job: "Job") -> None:
        super().__init__(method, job)
        robots = job.recipe.ppo.robots
        self._ticks = max(round(method.share * job.recipe.steps / _ROUNDS / robots), 2)
        self.steps = _ROUNDS * self._ticks * robots

    def design(self, design: "LearnerDesign") -> None:
        design.observe = privileged
        if isinstance(self.method, Rma):
            sizes = {"parameters": len(self.job.box.names), "latent": self.method.latent}
            design.options["features_extractor_class"] = _Encoder
            design.options["features_extractor_kwargs"] = sizes

    def finish(self, learner: "Learner", actor: Actor) -> Actor:
        job, recipe = self.job, self.job.recipe
        if not isinstance(actor, Memoryless):
            raise self.refusal("its teacher has to be a plain network")
        ticks = max(
            round(self.method.history / job.robot.period / job.robot.spec.policy.decimation), 2
        )
        with closing(job.new_world(recipe.ppo.robots, recipe.seed + 1)) as world:
            world.draw = learner.world.draw
            world.reset(staggered=True)
            imitates = isinstance(self.method, TeacherStudent)
            student = Student(actor, world, privileged(world), ticks, imitates)
            acting = Acting(student, world.size)
            examples: list[tuple[Tensor, Tensor]] = []
            # A fast arm's windows would fill tens of gigabytes, and successive ones are alike.
            every = math.ceil(self.steps * student.memory_size / _MOST_VALUES)
            for number in range(1, _ROUNDS + 1):
                met = (self._tick(world, student, acting) for _ in range(self._ticks))
                examples += islice(met, 0, None, every)
                inputs, labels = (torch.cat(each) for each in zip(*examples, strict=True))
                if number == 1:
                    student.estimator.standardise(inputs)
                updates = min(_VISITS * self.steps // _ROUNDS // 256 + 50, _MOST_UPDATES)
                error = fit(student.estimator, inputs, labels, updates)
                unexplained = error / float(labels.var(0).mean() + 1e-12)
                learner.logger.record("student/unexplained", unexplained)
                learner.logger.dump(learner.steps + number * self.steps // _ROUNDS)
                job.progress(f"student round {number}: {unexplained:.0%} left unexplained")
        job.report["student_unexplained"] = unexplained
        return student

    def _tick(self, world: World, student: Student, acting: Acting) -> tuple[Tensor, Tensor]:
        """Step the world under the student, and give what it saw and should have inferred."""
        memory = acting.memory * as_tensor(~world.restarted)[:, None]
        seen = student.history(as_tensor(world.observation), memory)
        label = student.label(as_tensor(privileged(world)))
        action = acting(world.observation, world.restarted)
        noise = _EXPLORATION * self.job.recipe.ppo.noise * world.rng.standard_normal(action.shape)
        acting.memory = student.remember_action(acting.memory, as_tensor(action + noise))
        world.step(action + noise)
        return seen, label

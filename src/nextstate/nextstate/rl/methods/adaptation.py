"""Policies that adapt: a teacher trains knowing the parameters, and a student infers from history.

The three methods differ in what the student infers: the teacher's action (Lee et al. 2020), the
parameters (UP-OSI, Yu et al. 2017), or a latent code of them (RMA, Kumar et al. 2021).
"""

import math
from contextlib import closing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
from gymnasium import spaces
from pydantic import Field
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from nextstate.core.arrays import Array
from nextstate.policy.learned.interface import Actions
from nextstate.rl.actors import Acting, Actor, Memoryless, as_tensor
from nextstate.rl.methods.compensating import CompensatingStudent
from nextstate.rl.methods.foresight import Blur, Foresight
from nextstate.rl.methods.headroom import TorqueScale, is_factor
from nextstate.rl.methods.student import Student
from nextstate.rl.part import Method, Part
from nextstate.rl.policy_changes import change_policy
from nextstate.rl.supervised import fit
from nextstate.rl.world import World

if TYPE_CHECKING:
    from nextstate.rl.job import Job
    from nextstate.rl.learner import Learner, LearnerDesign

_ROUNDS = 4  # of running the student and fitting it to what it met
_VISITS, _MOST_UPDATES = 20, 5000  # of each example, and of one round
_EXPLORATION = 0.2  # of the noise that PPO starts with
_LOUDEST = 1.2  # the same for foresight, which has to tell an action's effect from its cause
_DELAY_LEFT = 0.25  # the share that a teacher keeps under foresight, since that will err
_MOST_VALUES = 160_000_000  # in all examples together, which is 640 MB


class _Adaptation(Method):
    history: float = Field(0.5, gt=0.0, le=5.0)  # s
    share: float = Field(0.2, gt=0.0, lt=1.0)  # of the recipe's steps, for the student
    headroom: float | None = Field(None, gt=1.0, le=10.0)  # the most that it scales torques by
    foresight: bool | None = None  # whether the student foresees the observation across the delay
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


def _unexplained(student: Student, inputs: Tensor, labels: Tensor) -> float:
    """The share of the labels' variance, on some of the examples."""
    some = slice(None, None, len(inputs) // 4096 + 1)
    with torch.no_grad():
        errors = student.estimator(inputs[some])[:, : labels.shape[1]] - labels[some]
    return float(errors.square().mean() / (labels.var(0).mean() + 1e-12))


@dataclass
class _Examples:
    """Inputs and what they should give, for the student's estimator and for its foresight."""

    labelled: list[tuple[Tensor, Tensor]] = field(default_factory=list)
    foreseen: list[tuple[Tensor, Tensor]] = field(default_factory=list)


def _joined(pairs: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    first, second = zip(*pairs, strict=True)
    return torch.cat(first), torch.cat(second)


class AdaptationPart(Part[_Adaptation]):
    """The student learns on the states that its own actions lead to."""

    def __init__(self, method: _Adaptation, job: "Job") -> None:
        super().__init__(method, job)
        robots = job.recipe.ppo.robots
        self._ticks = max(round(method.share * job.recipe.steps / _ROUNDS / robots), 2)
        self.steps = _ROUNDS * self._ticks * robots
        self._scale = self._make_room(method.headroom) if method.headroom else None
        self._is_teaching = True

    def check(self) -> None:
        if not self.method.foresight:
            return
        if isinstance(self.method, TeacherStudent):
            raise self.refusal("foresight runs the teacher's own layers. Accepted: rma or up_osi")
        if not (delays := self.job.recipe.ranges.delay):
            raise self.refusal("foresight needs a range of delay")
        if self.method.history < 2 * delays[1]:
            raise self.refusal(
                f"history: got {self.method.history}. Accepted with foresight: twice the longest "
                f"delay, {2 * delays[1]:g} s, or more"
            )

    def equip(self, world: World) -> None:
        if self._scale and self._is_teaching:
            self._scale.equip(world)
        if self.method.foresight and self._is_teaching:
            world.fleet.delay_share = _DELAY_LEFT

    def design(self, design: "LearnerDesign") -> None:
        design.observe = self._privileged
        if self._scale:
            shape = (Actions(self.job.robot).size,)
            design.action_space = spaces.Box(*self._scale.clip, shape, np.float32)
        if isinstance(self.method, Rma):
            sizes = {"parameters": len(self.job.box.names), "latent": self.method.latent}
            design.options["features_extractor_class"] = _Encoder
            design.options["features_extractor_kwargs"] = sizes

    def finish(self, learner: "Learner", actor: Actor) -> Actor:
        job, recipe, self._is_teaching = self.job, self.job.recipe, False
        if not isinstance(actor, Memoryless):
            raise self.refusal("its teacher has to be a plain network")
        with closing(job.new_world(recipe.ppo.robots, recipe.seed + 1)) as world:
            world.draw = learner.world.draw
            world.reset(staggered=True)
            student = self._student(actor, world)
            acting, examples = Acting(student, world.size), _Examples()
            self._blur = Blur(job, world) if self.method.foresight else None
            for number in range(1, _ROUNDS + 1):
                self._practise(world, student, acting, examples)
                inputs, labels = _joined(examples.labelled)
                if number == 1:
                    student.estimator.standardise(inputs)
                updates = min(_VISITS * self.steps // _ROUNDS // 256 + 50, _MOST_UPDATES)
                fit(student.estimator, inputs, labels, updates, student.loss)
                unexplained = _unexplained(student, inputs, labels)
                learner.logger.record("student/unexplained", unexplained)
                if isinstance(student, CompensatingStudent) and student.foresight:
                    student.foresight.learn(*_joined(examples.foreseen), updates)
                learner.logger.dump(learner.steps + number * self.steps // _ROUNDS)
                job.progress(f"student round {number}: {unexplained:.0%} left unexplained")
        job.report["student_unexplained"] = unexplained
        return student

    def _student(self, teacher: Memoryless, world: World) -> Student:
        method, robot, seen = self.method, self.job.robot, self._privileged(world)
        ticks = max(round(method.history / robot.period / robot.spec.policy.decimation), 2)
        given = teacher, world, seen, ticks, isinstance(method, TeacherStudent)
        if not (self._scale or method.foresight):
            return Student(*given)
        told = method.latent if isinstance(method, Rma) else len(world.box.names)
        foresight = Foresight(self.job, ticks, told) if method.foresight else None
        return CompensatingStudent(*given, self._scale, foresight)

    def _practise(
        self, world: World, student: Student, acting: Acting, examples: _Examples
    ) -> None:
        """One round under the student's own actions."""
        # A fast arm's windows would fill tens of gigabytes, and successive ones are alike.
        every = math.ceil(self.steps * student.memory_size / _MOST_VALUES)
        run: list[tuple[Tensor, Tensor]] = []
        for tick in range(self._ticks):
            restarted, met = as_tensor(world.restarted), self._tick(world, student, acting)
            if tick % every == 0:
                examples.labelled.append(met)
            if isinstance(student, CompensatingStudent) and student.foresight:
                run.append(
                    (student.foresight_inputs(student.foresight, *met)[None], restarted[None])
                )
        if isinstance(student, CompensatingStudent) and student.foresight:
            examples.foreseen.append(student.foresight.examples(*_joined(run)))

    def _privileged(self, world: World) -> Array:
        """A rollout has one value of a parameter for each robot, so a policy fits noise to it.

        Those that the student undoes are therefore left at zero.
        """
        seen = privileged(world)
        for column, name in enumerate(world.box.names, world.observations.size):
            if (self._scale and is_factor(name)) or (self.method.foresight and name == "delay"):
                seen[:, column] = 0.0
        return seen

    def _make_room(self, most: float) -> TorqueScale:
        """The new robot file's clip is that much wider."""
        job, action = self.job, self.job.robot.spec.policy.action
        is_torque = job.robot.spec.command.kind == "effort" and not (action.tool or action.offset)
        if not (is_torque and action.clip) or job.recipe.has("residual"):
            raise self.refusal(
                "headroom scales torques. Accepted: effort commands, an action with a clip and no "
                "offset or tool, and no residual"
            )
        if not any(map(is_factor, job.box.names)):
            raise self.refusal("headroom needs a range of mass, motor_gain or joint_gain")
        low, high = action.clip
        change_policy(job, action=action.model_copy(update={"clip": (most * low, most * high)}))
        return TorqueScale(job, (low, high), most)

    def _tick(self, world: World, student: Student, acting: Acting) -> tuple[Tensor, Tensor]:
        """Step the world under the student, and give what it saw and should have inferred."""
        memory = acting.memory * as_tensor(~world.restarted)[:, None]
        observation = self._blur.observation() if self._blur else world.observation
        seen = student.history(as_tensor(observation), memory)
        label = student.label(as_tensor(self._privileged(world)))
        action, louder = acting(observation, world.restarted), np.linspace(0, _LOUDEST, world.size)
        share = louder[:, None] if self.method.foresight else _EXPLORATION
        noise = share * self.job.recipe.ppo.noise * world.rng.standard_normal(action.shape)
        acting.memory = student.remember_action(acting.memory, as_tensor(action + noise))
        world.step(action + noise)
        return seen, label

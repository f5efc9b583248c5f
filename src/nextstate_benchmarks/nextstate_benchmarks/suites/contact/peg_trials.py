"""Attempts at the shipped peg task, on a worn arm in the other engine."""

import itertools
import math
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from nextstate.control.model import Model
from nextstate.core.arrays import Array
from nextstate.core.ticks import EpisodePlan, Layers
from nextstate.demo.insertion import HOLE_ERROR, TIME_LIMIT, hole_shift
from nextstate.policy.learned.goals import is_inserted
from nextstate.policy.learned.policy import LearnedPolicy
from nextstate.policy.learned_runner import LearnedRunner
from nextstate.robot.robot import Robot
from nextstate.robot.spec.policy import PolicySpec, TaskSpec
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.scene_effects import ObjectError
from nextstate_benchmarks.suites.contact.integrator import IntegratorTuning
from nextstate_benchmarks.suites.contact.setting import free_space_model, other_engine, worn

_STAY = 1.0  # s for which the peg has to stay in
_FRICTION = (0.7, 1.5)  # times the scene's


@dataclass(frozen=True)
class Spiral:
    """The usual scripted search: press, and spiral out and back until the peg drops."""

    pitch: float  # m between turns
    speed: float  # m/s along the spiral
    depth: float  # m of the set-point below the surface, with which it presses
    radius: float = 0.005  # m


SPIRALS = tuple(
    itertools.starmap(Spiral, itertools.product((0.001,), (0.015, 0.03), (0.006, 0.012)))
)


class _Searching:
    """Stands in for the shipped network, with the same observation and action."""

    def __init__(self, robot: Robot, spiral: Spiral) -> None:
        self._spiral, self._action = spiral, robot.spec.policy.action
        self._period = robot.period * robot.spec.policy.decimation
        self.reset()

    def reset(self) -> None:
        self._angle, self._outward = 0.0, 1.0
        self._point = np.zeros(2)
        self._radius = 0.0

    def __call__(self, seen: Array) -> Array:
        spiral, tool = self._spiral, -seen[:3]
        if tool[2] < -0.002:  # it has dropped in
            return self._aim(np.append(tool[:2], -0.028))
        if tool[2] < 0.001:
            turn = min(spiral.speed * self._period / max(self._radius, 1e-9), 1.2)
            self._angle += turn
            self._radius += self._outward * spiral.pitch * turn / (2 * math.pi)
            if not 0.0 < self._radius < spiral.radius:
                self._outward = -self._outward
            self._point = self._radius * np.array([math.cos(self._angle), math.sin(self._angle)])
        return self._aim(np.append(self._point, -spiral.depth))

    def _aim(self, point: Array) -> Array:
        return np.asarray((point - np.array(self._action.offset)) / np.array(self._action.scale))


@dataclass(frozen=True)
class Contender:
    """A robot file with its policy, and what stands between that and the motors."""

    robot: Robot
    layers: Layers
    model: Model | None = None
    integrator: IntegratorTuning | None = None
    spiral: Spiral | None = None  # in place of the policy


@dataclass(frozen=True)
class Attempt:
    """One trial's result."""

    succeeded: bool
    seconds: float  # from home until the peg was in, or until the trial ended
    force: float  # N, the most of any tick's mean
    impact: float  # N, the most of any physics step
    stopped: bool  # by the monitor


def worn_arm(robot: Robot, seed: int) -> Gap:
    """The shared gap, and another friction in the hole."""
    friction = np.random.default_rng([seed, 0x9E6]).uniform(*_FRICTION)
    return worn(robot, seed).plus(ObjectError(name="hole", friction=friction))


def model_of(robot: Robot, seed: int) -> Model:
    """From a minute of motion that keeps clear of the scene."""
    spec = robot.spec.model_copy(update={"policy": PolicySpec(), "task": TaskSpec()})
    return free_space_model(Robot(spec, robot.description, robot.path), worn_arm(robot, seed), seed)


def attempts(
    contender: Contender, arm: int, seeds: Iterable[int], error: float = HOLE_ERROR
) -> list[Attempt]:
    """``arm`` draws the gap. Each seed draws the noise, and in which direction the hole is off."""
    robot = contender.robot
    with closing(InProcessRig(robot, worn_arm(robot, arm), other_engine(robot))) as rig:
        rig.use_model(contender.model)
        if contender.integrator:
            contender.integrator.install(rig, robot)
        if contender.spiral:
            policy = LearnedPolicy(robot, _Searching(robot, contender.spiral))
            rig.planner.runner = LearnedRunner(robot, policy)
        return [_attempt(rig, contender, seed, error) for seed in seeds]


def _attempt(rig: InProcessRig, contender: Contender, seed: int, error: float) -> Attempt:
    robot, target = contender.robot, rig.target
    objects = robot.object_poses.copy()
    objects[0, :3] += hole_shift(seed, error)
    force = impact = outside = now = 0.0
    for step in rig.steps(EpisodePlan(seed, TIME_LIMIT + _STAY, layers=contender.layers)):
        if step.measurement.tick == 0:
            target.place_objects(objects)
        now = step.measurement.stamp
        force = max(force, math.hypot(*target.tool_wrench()[:3]))
        impact = max(impact, target.peak_tool_force())
        if not is_inserted(robot, target.true_state().position, objects):
            outside = now
        if now - outside >= _STAY or outside > TIME_LIMIT:
            break
    stopped = not rig.monitor.mode.in_control
    return Attempt(now - outside >= _STAY and not stopped, outside, force, impact, stopped)

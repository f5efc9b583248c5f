"""The one trainer. Every method is a part that it calls."""

import json
import math
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.logger import Logger, TensorBoardOutputFormat
from stable_baselines3.common.utils import set_random_seed

from nextstate.core.errors import InputError
from nextstate.core.files import write_atomically
from nextstate.rl.actors import Actor
from nextstate.rl.environment import own_observation
from nextstate.rl.experience import ONLY_JOINTS, is_told_by_joints
from nextstate.rl.export import export
from nextstate.rl.job import Job
from nextstate.rl.learner import Learner, training_world
from nextstate.rl.named_source import source_of
from nextstate.rl.ranges import OBJECT_FACTORS, OBJECT_POSE, TERRAIN
from nextstate.rl.robot_files import POLICY_FILE, ROBOT_FILE, robot_file_text
from nextstate.rl.run_folder import (
    BOARD,
    CHECKPOINT,
    SUMMARY,
    RunFolder,
    check_folder,
    load_tensors,
    save_tensors,
    write_bytes,
)
from nextstate.rl.scoring import LimitWatch, first_episodes
from nextstate.rl.world import World

_SCORING_SEED = 2**31  # no recipe's
_SCORED_EPISODES = 16
_SAVE_EVERY, _REPORT_EVERY = 60.0, 10.0  # s


def check(job: Job) -> None:
    """Refuse a job that cannot work, within a moment and without writing anything."""
    recipe, robot = job.recipe, job.robot
    needs_base = {
        "reward.tilt": recipe.reward.tilt,
        "reward.speed": recipe.reward.speed,
        "reward.top_speed": recipe.reward.top_speed,
        **{f"ranges.{n}": getattr(recipe.ranges, n) for n in ("ground_friction", *TERRAIN)},
    }
    if not robot.has_free_base and (
        fields := [name for name, value in needs_base.items() if value]
    ):
        raise InputError(f"{job.source}: {fields[0]}: needs a robot with a floating base")
    _check_scene(job)
    is_for_arm = robot.spec.task.kind in ("reach", "insert")
    if robot.has_free_base == is_for_arm and not recipe.reward.function:
        accepted = "velocity or run" if robot.has_free_base else "reach or insert"
        raise InputError(
            f"{robot.path}: task.kind: got {robot.spec.task.kind}. Accepted for this base: "
            f"{accepted}, or a reward.function in the recipe"
        )
    for part in job.parts:
        if part.reads_logs and not job.logs:
            raise part.refusal("it learns from logs. Name them on the command line")
        part.check()
    if job.logs and not job.reads_logs:
        raise InputError(f"{job.source}: methods: logs were given, but no method here reads them")
    least = recipe.ppo.robots * recipe.ppo.horizon + sum(part.steps for part in job.parts)
    if recipe.steps < least and not (recipe.has("fine_tune") and recipe.has("on_robot")):
        raise InputError(f"{job.source}: steps: got {recipe.steps}. Accepted: {least} or more")
    check_folder(job)
    alone = replace(job.simulator, cores=1)
    with closing(World(alone, job.box, job.reward, recipe.start, 3, 0)) as world:
        _reset_with_own_terms(world)
        world.step(np.zeros((world.size, world.actions.size)))


def _check_scene(job: Job) -> None:
    touched = [each for each in job.robot.solid_objects if each.is_touched]
    for name in filter(job.recipe.ranges.given().get, (*OBJECT_POSE, *OBJECT_FACTORS)):
        needs = "a mass" if name == "object_mass" else "a mass or touch: true"
        if not any(each.mass or name != "object_mass" for each in touched):
            raise InputError(f"{job.source}: ranges.{name}: needs a scene's object with {needs}")
    if job.recipe.has("on_robot") and not is_told_by_joints(job.robot):
        raise InputError(f"{job.source}: methods: on_robot learns {ONLY_JOINTS}")


def _reset_with_own_terms(world: World) -> None:
    """A user's term that runs in the policy node may still take only one robot at a time."""
    own = [each.term for each in world.robot.spec.policy.observations if ":" in each.term]
    try:
        world.reset()
    except Exception as error:  # a user's term can raise anything
        if not own or isinstance(error, InputError):
            raise
        raise InputError(
            f"{world.robot.path}: policy.observations: {', '.join(own)}: {error}. Accepted for "
            "training: terms that take many robots along the first axis, as view.position[..., :1]"
        ) from error


def train(job: Job) -> dict[str, Any]:
    """Train or resume, write the policy and its robot file, and give the summary."""
    check(job)
    # More threads slow networks this small down, and checking each distribution costs a tenth.
    torch.set_num_threads(1 if max(job.recipe.ppo.layers) <= 128 else job.cores)
    torch.distributions.Distribution.set_default_validate_args(False)
    with ExitStack() as resources:
        resources.enter_context(RunFolder(job))
        set_random_seed(job.recipe.seed)
        for part in job.parts:
            part.prepare()
        if job.reads_logs:
            job.target_samples += sum(len(log.time) for log in job.logs)
        return Trainer(job, resources).run()


class Trainer:
    """Iterates, scores, saves and exports."""

    def __init__(self, job: Job, resources: ExitStack) -> None:
        self._job, recipe = job, job.recipe
        path = job.folder / CHECKPOINT
        self._stored = load_tensors(path) if path.is_file() else None
        seed = (recipe.seed + (self._stored["steps"] if self._stored else 0)) % _SCORING_SEED
        set_random_seed(seed)
        world = resources.enter_context(closing(training_world(job, seed)))
        world.reset(staggered=True)
        board = TensorBoardOutputFormat(str(job.folder / BOARD))
        logger = resources.enter_context(closing(Logger(None, [board])))
        self._learner = Learner(job, world, logger)
        self._best: dict[str, Any] = {"return": -math.inf}
        self._latest: dict[str, Any] | None = None  # PPO's last state, once it has ended
        job.save = self._save

    def run(self) -> dict[str, Any]:
        """The summary."""
        job, learner = self._job, self._learner
        self._begin()
        first, started = learner.steps, time.monotonic()
        self._learn()
        speed = (learner.steps - first) / max(time.monotonic() - started, 1e-9)
        self._latest = learner.snapshot()
        if "snapshot" in self._best:
            learner.restore(self._best["snapshot"])
        actor = trained = learner.actor()
        for part in job.parts:
            actor = part.finish(learner, actor)
        is_scored = actor is trained and "beyond_limits" in self._best  # an earlier run's lacks it
        score = self._best if is_scored else self._score(actor, deployed=True)
        if actor is not trained and "snapshot" in self._best:  # what the method went on from
            job.report["ppo_return"] = self._best["return"]
        self._save(final=learner.snapshot())
        write_bytes(job.folder / POLICY_FILE, export(actor, job, source_of(job, actor)))
        write_atomically(job.folder / ROBOT_FILE, robot_file_text(job.robot, job.folder))
        for part in job.parts:
            part.publish()
        summary = {
            "robot": str(job.folder / ROBOT_FILE),
            "methods": [part.method.kind for part in job.parts],
            "return": score["return"],
            "falls": score["falls"],
            "beyond_limits": score["beyond_limits"],
            "simulator_steps": learner.steps + sum(part.steps for part in job.parts),
            "fitting_steps": job.fitting_steps,
            "target_samples": job.target_samples,
            "steps_per_second": round(speed),
            "device": str(learner.ppo.device),
            "ranges": job.box.ends(),
            **job.report,
        }
        write_atomically(job.folder / SUMMARY, json.dumps(summary, indent=1) + "\n")
        return summary

    def _begin(self) -> None:
        learner, parts, stored = self._learner, self._job.parts, self._stored
        for part in parts:
            part.attach(learner)
        if stored is None:
            for part in parts:
                part.start(learner)
            if self._job.recipe.has("fine_tune") and not learner.is_done:
                self._check()  # so that the result is no worse than what it started from
            return
        learner.restore(stored["latest"])
        learner.steps, self._best = stored["steps"], stored["best"]
        for part in parts:
            part.restore(stored["parts"].get(part.method.kind, {}))
        self._job.progress(f"resuming after {learner.steps:,} steps")

    def _learn(self) -> None:
        job, learner = self._job, self._learner
        between = learner.budget / job.recipe.checks
        saved = reported = time.monotonic()
        while not learner.is_done:
            learner.iterate()
            now, steps = time.monotonic(), learner.steps
            line = f"{steps:,} of {learner.budget:,} steps"
            is_due = learner.is_done or steps // between > (steps - learner.stride) // between
            if is_due:
                score = self._check()
                job.progress(f"{line}: return {score['return']:.4g}, {score['falls']:.0%} fell")
                reported = now
            elif now - reported > _REPORT_EVERY:
                job.progress(line)
                reported = now
            learner.logger.dump(steps)
            if is_due or now - saved > _SAVE_EVERY:
                self._save()
                saved = now

    def _check(self) -> dict[str, float]:
        """Score the policy, and keep it if it is the best."""
        learner = self._learner
        score = self._score(learner.actor(), deployed=False)
        for name, value in score.items():
            learner.logger.record(f"check/{name}", value)
        if score["return"] > self._best["return"]:
            self._best = {**score, "snapshot": learner.snapshot()}
        return score

    def _score(self, actor: Actor, deployed: bool) -> dict[str, float]:
        """Without noise, on the same episodes each time, over the whole of the ranges."""
        observe = own_observation if deployed else self._learner.design.observe
        with closing(self._job.new_world(_SCORED_EPISODES, _SCORING_SEED)) as world:
            watch = LimitWatch(world)
            first = first_episodes(world, actor, observe, watch)
        reward, falls = np.mean([(each.reward, each.fell) for each in first], axis=0)
        beyond = len(watch.stopped) / _SCORED_EPISODES
        return {"return": float(reward), "falls": float(falls), "beyond_limits": beyond}

    def _save(self, final: dict[str, Any] | None = None) -> None:
        learner = self._learner
        checkpoint = {
            "steps": learner.steps,
            "latest": self._latest or learner.snapshot(),
            "best": self._best,
            "final": final,
            "parts": {part.method.kind: part.state() for part in self._job.parts},
        }
        save_tensors(self._job.folder / CHECKPOINT, checkpoint)

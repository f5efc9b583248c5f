"""What ``policy adapt`` does: a trained agent learns from the robot, and stays only if better."""

import copy
import json
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.utils import set_random_seed

from nextstate.core import schema
from nextstate.core.errors import InputError
from nextstate.core.files import refuse_existing, write_atomically
from nextstate.learning.vetting import vet_logs
from nextstate.logs.log import Log
from nextstate.policy.learned.source_spec import SourceSpec, own_source
from nextstate.rl import stand_in
from nextstate.rl.adaptive.agent import Layout
from nextstate.rl.adaptive.episodes import Episodes, logged_episodes
from nextstate.rl.adaptive.method import (
    AGENT_FILE,
    FORMAT_VERSION,
    ROBOTS,
    AdaptiveMethod,
    policy_digest,
    save_agent,
)
from nextstate.rl.adaptive.practice import Practice
from nextstate.rl.experience import ONLY_JOINTS, is_told_by_joints
from nextstate.rl.export import export
from nextstate.rl.job import Job
from nextstate.rl.methods import ORDER
from nextstate.rl.recipe import Recipe
from nextstate.rl.robot_files import POLICY_FILE, ROBOT_FILE, robot_file_text
from nextstate.rl.run_folder import SUMMARY, load_tensors, write_bytes
from nextstate.rl.visit import Trial, Visit
from nextstate.robot.robot import Robot
from nextstate.runtime.rig import Rig

_SIMULATED_ROUNDS, _LOGGED_ROUNDS = 8, 3
_TRIAL_LENGTH = 2  # exploring episodes
_SIMULATED_TRIAL = 30.0  # s
_LEAST_TICKS = 8  # of an episode that is worth learning from
_GO_ON = "If such stops do no harm, add --despite-stops"


@dataclass(frozen=True)
class Schedule:
    """Of the time on the robot, in s. The trials come on top."""

    seconds: float = 30.0  # of exploring, in rounds of two episodes
    episode: float = 5.0
    despite_stops: bool = False  # whether it explores on with a policy that the monitor stops

    @property
    def rounds(self) -> int:
        """At least one."""
        return max(round(self.seconds / (2 * self.episode)), 1)


class Adaptation:
    """Reads the agent that lies beside the robot's policy, and writes a folder like its own."""

    def __init__(
        self,
        robot: Robot,
        folder: Path,
        logs: Sequence[Log] = (),
        progress: Callable[[str], None] = lambda message: None,
        direct: bool = False,
    ) -> None:
        """Unless it is run ``direct``, the old policy has to be beaten when corrected too."""
        self._policy = robot.path.parent / (robot.spec.policy.file or POLICY_FILE)
        stored = _read(robot, self._policy)
        recipe = schema.validate(Recipe, stored["recipe"], self._policy.with_name(AGENT_FILE))
        (self._method,) = (each for each in recipe.methods if isinstance(each, AdaptiveMethod))
        if not is_told_by_joints(robot):
            raise InputError(f"{robot.path}: policy adapt learns {ONLY_JOINTS}")
        refuse_existing(folder)
        source = own_source(robot)
        self._is_corrected = not (direct or (source and source.origin == "robot"))
        self.job = Job(robot, recipe, Path(stored["recipe_file"]), folder, logs, progress=progress)
        if vars(layout := Layout.of(robot, recipe.ppo)) != stored["layout"]:
            raise InputError(
                f"{robot.path}: the policy was trained with other observations, actions or rate. "
                "Accepted: the robot file that training wrote"
            )
        torch.set_num_threads(1)
        self._adapted = int(stored["adapted"])
        self._seed = (recipe.seed + self._adapted) % 2**31  # so that it never explores alike twice
        self.job.recipe = recipe.model_copy(update={"seed": self._seed})
        self.before = self._method.agent(layout)
        self.before.restore(stored["weights"])
        set_random_seed(self._seed)
        self.agent = copy.deepcopy(self.before)
        self.agent.meet_robot()

    def on_robot(
        self, rig: Rig, schedule: Schedule, on_round: Callable[[int], None] = lambda number: None
    ) -> dict[str, Any]:
        """It is better if it wins a trial on the robot. Gives the summary."""
        visit = Visit(self.job, rig, self._count, "adapt again into a new folder")
        first, after = visit.trial(self.before, _TRIAL_LENGTH * schedule.episode), None
        if first.completed or schedule.despite_stops:
            fault = self._explore(visit, schedule, on_round)
        else:
            fault = f"the monitor stops the policy even without noise. {_GO_ON}"
        if not fault:
            last = visit.trial(self.agent, _TRIAL_LENGTH * schedule.episode)
            after = last.reward
            if not last.beats(first):
                fault = "it was no better" if last.completed else "the monitor ended its trial"
            elif self._is_corrected:
                fault = self._against_corrected(visit, last, _TRIAL_LENGTH * schedule.episode)
        self.job.report["stopped_episodes"] = visit.stops
        return self._write("robot", first.reward, after, fault)

    def from_logs(self) -> dict[str, Any]:
        """It is better if it wins in a simulator that foresees the logs. Gives the summary.

        Nothing in a log says what another policy would have earned, so this is an estimate.
        """
        job, agent = self.job, self.agent
        if self._is_corrected and job.robot.has_free_base:
            raise InputError(
                "on a floating base, logs cannot show that the result beats the old policy under "
                "the inverse model. Adapt on the running graph, or add --direct if you run without"
            )
        for warning in vet_logs(job.robot, job.segments):
            job.progress(f"warning: {warning}")
        self._count(sum(len(log.time) for log in job.logs))
        # A simulator must not judge what was learned in it.
        taught, judged = stand_in.halves(job.logs) if agent.on_policy else ([], job.logs)
        judge = stand_in.stand_in(job, judged, job.folder / "judge")
        job.report["unexplained"] = missed = stand_in.unexplained(judge, job)
        if missed > stand_in.MOST_UNEXPLAINED:
            why = f"the simulator misses {missed:.0%} of the logged motion, so it cannot judge"
            advice = "Record motion as brisk as the policy's own, or adapt on the running graph"
            return self._write("simulator", None, None, f"{why}. {advice}")
        job.progress("learning")
        if agent.on_policy:
            self._practise(stand_in.stand_in(job, taught, job.folder / "teacher"))
        else:
            rng = np.random.default_rng([self._seed, 0x10])
            for _ in range(_LOGGED_ROUNDS):
                agent.learn(logged_episodes(job.segments, job.robot, job.reward, rng))
        job.progress("comparing the two policies")
        verdict = stand_in.compare(judge, self.before, agent)
        lost = "it was worse" if verdict.after < verdict.before else "it was not clearly better"
        fault = None if verdict.is_better else lost
        if not fault and self._is_corrected:
            with closing(stand_in.whole_stack(judge)) as rig:
                visit = Visit(judge, rig, lambda ticks: None, "adapt on the running graph")
                new = visit.trial(agent, _SIMULATED_TRIAL)
                fault = self._against_corrected(visit, new, _SIMULATED_TRIAL)
        return self._write("simulator", verdict.before, verdict.after, fault)

    def _against_corrected(self, visit: Visit, new: Trial, duration: float) -> str | None:
        """What is kept goes without the inverse model, which the old policy has by default."""
        old = visit.trial(self._policy, duration)
        self.job.report["with_inverse_model"] = {"before": old.reward, "after": new.reward}
        if new.beats(old):
            return None
        if not new.completed:
            return "the monitor ended its trial"
        return (
            f"under the inverse model the old policy earns {old.reward:.4g} a tick, and the new "
            f"one, which goes without, {new.reward:.4g}. If you run without it, add --direct"
        )

    def _explore(
        self, visit: Visit, schedule: Schedule, on_round: Callable[[int], None]
    ) -> str | None:
        """Gives why there is nothing to try, if so."""
        job, agent, lived = self.job, self.agent, []
        for number in range(1, schedule.rounds + 1):
            pair = visit.mirrored(agent, number, schedule.episode, self._method.noise)
            if not (schedule.despite_stops or any(each.completed for each, _ in pair)):
                return f"the monitor stopped both episodes of round {number}. {_GO_ON}"
            usable = [
                Episodes.lived(*each) for each in pair if len(each[0].rewards) >= _LEAST_TICKS
            ]
            if len(usable) < len(pair):
                job.progress(f"round {number}: left out, since an episode ended at once")
            else:
                lived += usable
                agent.learn(Episodes.joined(usable if agent.on_policy else lived))
                reward = np.concatenate([each.rewards for each, _ in pair]).mean()
                job.progress(f"round {number}: reward per tick {reward:.4g}")
            on_round(number)
        return None if lived else "no round lasted long enough to learn from"

    def _practise(self, teacher: Job) -> None:
        """A policy gradient needs the policy's own episodes, which no log holds."""
        with closing(teacher.new_world(ROBOTS, self._seed)) as world:
            practice = Practice(world, 0, self._seed)
            for _ in range(_SIMULATED_ROUNDS):
                self.agent.learn(
                    practice.mirrored(self.agent, practice.tasks(), self._method.noise)
                )

    def _count(self, ticks: int) -> None:
        self.job.target_samples += ticks

    def _write(
        self, judge: str, before: float | None, after: float | None, fault: str | None
    ) -> dict[str, Any]:
        """With a fault the folder gets the policy as it was, so that it is always fit to run."""
        job, folder = self.job, self.job.folder
        source = SourceSpec(joints=list(job.robot.joints), origin="robot")
        policy = self._policy.read_bytes() if fault else export(self.agent, job, source)
        write_bytes(folder / POLICY_FILE, policy)
        save_agent(self.before if fault else self.agent, job, self._adapted + 1)
        write_atomically(folder / ROBOT_FILE, robot_file_text(job.robot, folder))
        summary = {
            "robot": str(folder / ROBOT_FILE),
            "method": self._method.kind,
            "judged_on": judge,
            "before": before,
            "after": after,
            "kept": fault is None,
            "reason": fault,
            "target_samples": job.target_samples,
            **job.report,
        }
        write_atomically(folder / SUMMARY, json.dumps(summary, indent=1) + "\n")
        return summary


def _read(robot: Robot, policy: Path) -> dict[str, Any]:
    path = policy.with_name(AGENT_FILE)
    if robot.spec.policy.kind != "onnx" or not (path.is_file() and policy.is_file()):
        kinds = [
            each.model_fields["kind"].default for each in ORDER if issubclass(each, AdaptiveMethod)
        ]
        raise InputError(
            f"{robot.path}: its policy has no {AGENT_FILE} beside it. Accepted: the result of "
            f"policy train with one of {', '.join(kinds)}. fine_tune starts those from a policy"
        )
    stored = load_tensors(path)
    if (version := stored.get("format_version")) != FORMAT_VERSION:
        raise InputError(f"{path}: format_version: got {version!r}. Accepted: {FORMAT_VERSION}")
    if stored.get("policy") != policy_digest(policy):
        raise InputError(f"{path} belongs to another policy than {policy}. Copy both together")
    return stored

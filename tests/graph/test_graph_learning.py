"""A policy learns through the running graph."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from nextstate.core import schema
from nextstate.core.errors import InputError
from nextstate.core.ticks import DIRECT, EpisodePlan, Outcome
from nextstate.logs.reading import read_log
from nextstate.rl.experience import experience_of
from nextstate.rl.job import Job
from nextstate.rl.recipe import Recipe
from nextstate.rl.trainer import train
from nextstate.robot.robot import load_robot
from nextstate.runtime.rig import Episode
from nextstate.runtime.ros_support import start_simulated_rig
from nextstate.sim.gaps.gap import Gap


class Borrowed:
    """A rig that outlives the trainer's closing it."""

    def __init__(self, rig):
        self.resettable, self.run_episode, self.close = True, rig.run_episode, lambda: None


def test_the_policy_node_runs_each_candidate_and_the_learner_knows_what_it_did(tmp_path):
    robot, ppo = load_robot("reacher"), {"robots": 8, "horizon": 8, "batch": 64}
    methods = ["residual", {"kind": "on_robot", "rounds": 1, "duration": 1}]
    recipe = schema.validate(Recipe, {"steps": 64, "ppo": ppo, "methods": methods}, "recipe")
    job = Job(robot, recipe, tmp_path / "recipe.yaml", tmp_path / "run", cores=1)
    (tmp_path / "gap.yaml").write_text(Gap().to_yaml())
    with closing(start_simulated_rig(robot.path, tmp_path / "gap.yaml", "mujoco")) as rig:
        plans, borrowed = [], Borrowed(rig)
        borrowed.run_episode = lambda plan, bag: plans.append(plan) or rig.run_episode(plan, bag)
        job.connect = lambda: borrowed
        assert train(job)["target_samples"] >= 200
        with pytest.raises(InputError, match="not a usable ONNX file"):
            rig.run_episode(EpisodePlan(0, 1.0, layers=DIRECT, policy="gone"), tmp_path / "no")
    trial, explored, *_ = plans
    log = read_log(Path(explored.policy).with_suffix(""), robot)
    episode = Episode(log, Outcome.COMPLETED)
    lived, calm = (
        experience_of(episode, plan, robot, job.reward, was_reset=True)
        for plan in (explored, replace(explored, policy=trial.policy))
    )
    blended = slice(30, 45)  # the monitor blends in for half a second
    np.testing.assert_allclose(50 * lived.actions[blended], log.command[1:][blended], atol=1e-3)
    drawn = np.random.default_rng([0, 0x0B, 1]).standard_normal((51, 2))[: len(lived.actions)]
    noise, bound = 0.1, 0.3  # the defaults of on_robot and of residual
    np.testing.assert_allclose(lived.actions - calm.actions, noise * bound * drawn, atol=1e-4)

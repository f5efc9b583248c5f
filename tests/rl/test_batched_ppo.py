"""The trainer's own loops compute what Stable-Baselines3's do."""

import copy
from contextlib import closing

import numpy as np
import pytest
import torch
from rl_tools import make_job
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger

from nextstate.rl.learner import Learner


def learner_of(job, world):
    world.reset(staggered=True)
    torch.manual_seed(0)
    return Learner(job, world, Logger(None, []))


@pytest.mark.parametrize("methods", [(), ("rma",)])
def test_an_update_moves_the_weights_as_the_librarys_does(tmp_path, methods):
    whole = {"batch": 1024, "epochs": 8, "learning_rate": 0.01}  # so the order plays no part
    job = make_job(tmp_path, *methods, robot="hopper", ppo=whole, ranges={"mass": [0.8, 1.2]})
    with closing(job.new_world(64, 0)) as world:
        learner = learner_of(job, world)
        ppo, first = learner.ppo, learner.snapshot()
        ppo.ent_coef = 0.01
        learner.iterate()
    ours, logged = copy.deepcopy(ppo.policy.state_dict()), dict(learner.logger.name_to_value)
    learner.restore(first)
    learner.steps = 0
    PPO.train(ppo)
    theirs = learner.logger.name_to_value
    assert theirs["train/clip_fraction"] > 0.05
    assert logged["train/approx_kl"] == pytest.approx(theirs["train/approx_kl"], rel=0.01)
    for name, weights in ppo.policy.state_dict().items():
        assert (weights - first["weights"][name]).abs().max() > 1e-3
        torch.testing.assert_close(ours[name], weights, atol=3e-4, rtol=0.0)


def test_a_rollout_holds_what_the_librarys_would(tmp_path):
    job, buffers = make_job(tmp_path, robot="hopper", ppo={"horizon": 32, "noise": 1e-9}), []
    for collect in (None, PPO.collect_rollouts):
        with closing(job.new_world(64, 0)) as world:
            world.length = 40  # some fall before that, and others run out of time
            learner = learner_of(job, world)
            learner.ppo.policy.action_net.bias.data[:] = torch.tensor([-0.3, 0.0, 0.1])
            learner.ppo.train = lambda: None
            learner.environment.obs_rms.count = (
                1e5  # the library's last observations are a tick newer
            )
            if collect:
                learner.ppo.collect_rollouts = collect.__get__(learner.ppo)
            learner.iterate()
        buffers.append(learner.ppo.rollout_buffer)
        assert (
            0 < sum(each.fell for each in learner.episodes) < buffers[-1].episode_starts[1:].sum()
        )
    for name in ("observations", "actions", "episode_starts", "rewards", "values", "returns"):
        np.testing.assert_allclose(
            *(getattr(each, name) for each in buffers), atol=2e-3, err_msg=name
        )

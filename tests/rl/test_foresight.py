"""An adaptive policy that acts on what it will see when its action arrives."""

from contextlib import closing

import numpy as np
import pytest
import torch
from rl_tools import LIFT, make_job, witnessed

from nextstate.core.errors import InputError
from nextstate.policy.learned.onnx_policy import OnnxPolicy
from nextstate.rl.actors import Acting, as_tensor
from nextstate.rl.methods.foresight import Foresight
from nextstate.rl.trainer import check

RANGES = {"delay": [0, 0.12]}
FORESEEING = {"kind": "up_osi", "foresight": True, "share": 0.6, "history": 0.24}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("foresight")
    return witnessed(make_job(folder, FORESEEING, ranges=RANGES, rollouts=16))


def test_the_teacher_is_spared_most_of_the_delay(tmp_path):
    job = make_job(tmp_path, FORESEEING, ranges={"delay": [0.11, 0.12]})
    with closing(job.new_world(2, 0)) as world:
        world.reset()
        for action in (0.0, 1.0, 1.0):
            world.step(np.full((2, 1), action))
        assert (world.fleet.rows[:, 1] > 2.0).all()  # m/s; with all of it, none would move yet


def test_the_teachers_layers_are_shown_the_speed_at_which_the_action_arrives(trained):
    student, shown, seen = trained.actor, [], []
    hook = student.head.register_forward_pre_hook(lambda _, given: shown.append(given[0][:, 2]))
    with closing(trained.job.new_world(16, 5)) as world:
        world.draw = lambda count: np.full((count, 1), 0.08)  # two ticks
        world.reset()
        acting = Acting(student, world.size)
        for _ in range(30):
            seen.append(student.normaliser(as_tensor(world.observation))[:, 2])
            action = acting(world.observation, world.restarted)
            action += 0.1 * world.rng.standard_normal(action.shape)
            acting.memory = student.remember_action(acting.memory, as_tensor(action))
            world.step(action)
    hook.remove()
    shown, now, later = torch.stack(shown)[10:-2], torch.stack(seen)[10:-2], torch.stack(seen)[12:]
    assert (shown - later).abs().mean() < 0.5 * (now - later).abs().mean()


def test_its_export_acts_as_it_does(trained):
    network, acting = OnnxPolicy(trained.job.folder / "policy.onnx"), Acting(trained.actor, 1)
    for seen in np.random.default_rng(0).normal(size=(8, 3)):
        assert network(seen) == pytest.approx(acting(seen[None], np.array([False]))[0], abs=1e-3)


def test_neither_its_last_action_nor_the_next_episode_is_foreseen(tmp_path):
    text = LIFT.read_text().replace("goal_pull", "last_action")
    (tmp_path / "lift.yaml").write_text(text.replace("lift.urdf", str(LIFT.with_suffix(".urdf"))))
    foresight = Foresight(make_job(tmp_path, robot=tmp_path / "lift.yaml", ranges=RANGES), 6, 0)
    inputs = torch.arange(8.0)[:, None, None].repeat(1, 1, 4)  # all values count the ticks
    inputs[..., -1] = 1.5
    kept, changes = foresight.examples(inputs, 1.0 * (torch.arange(8) == 4)[:, None])
    assert kept[:, 0].tolist() == [0, 1, 4, 5]
    assert changes.tolist() == [[0.0, 1.5, 1.5]] * 4


@pytest.mark.parametrize(
    ("change", "ranges", "message"),
    [
        ({}, {"mass": [1, 2]}, "needs a range of delay"),
        ({"kind": "teacher_student"}, RANGES, "rma or up_osi"),
        ({"history": 0.1}, RANGES, "history"),
    ],
)
def test_foresight_that_cannot_act_is_refused(tmp_path, change, ranges, message):
    with pytest.raises(InputError, match=message):
        check(make_job(tmp_path, FORESEEING | change, ranges=ranges, rollouts=8))

"""An adaptive policy that scales its torques to the robot's mass and motors."""

from contextlib import closing

import numpy as np
import pytest
import torch
from rl_tools import LIFT, make_job, witnessed

from nextstate.core.errors import InputError
from nextstate.policy.learned.policy import LearnedPolicy
from nextstate.rl.actors import Acting
from nextstate.rl.methods import compensating
from nextstate.rl.trainer import check
from nextstate.robot.robot import load_robot

RANGES = {"mass": [0.7, 1.4], "motor_gain": [0.7, 1.4]}
SCALING = {"kind": "up_osi", "headroom": 2, "share": 0.6, "history": 0.15}


@pytest.fixture(scope="module")
def lift(tmp_path_factory):
    """With no offset to its action."""
    text = LIFT.read_text().replace("scale: 100, offset: 9.81", "scale: 40")
    path = tmp_path_factory.mktemp("headroom") / "lift.yaml"
    path.write_text(text.replace("lift.urdf", str(LIFT.with_suffix(".urdf"))))
    return path


@pytest.fixture(scope="module")
def trained(lift):
    return witnessed(make_job(lift.parent, SCALING, robot=lift, ranges=RANGES, rollouts=8))


def test_for_the_teacher_every_robot_moves_alike_even_at_the_clip(lift, tmp_path):
    job = make_job(tmp_path, SCALING, robot=lift, ranges=RANGES)
    with closing(job.new_world(16, 0)) as world:
        world.reset()
        world.step(np.full((16, 1), 5.0))
        speeds = world.fleet.rows[:, 1]
    assert np.ptp(world.fleet.values[:, 0] / world.fleet.values[:, 1]) > 0.5
    assert np.ptp(speeds) < 0.03 * speeds.mean()


def test_the_student_finds_the_factor_and_may_pass_the_old_clip(trained):
    with closing(trained.job.new_world(32, 5)) as world:
        world.reset()
        acting = Acting(trained.actor, world.size)
        for _ in range(15):
            world.step(acting(world.observation, world.restarted))
        true = np.log(world.fleet.values[:, 0] / world.fleet.values[:, 1])
    found = (acting.memory[:, -2] / acting.memory[:, -1]).numpy() / compensating._EMPHASIS
    assert np.std(found - true) < 0.4 * np.std(true)
    robot, clip = load_robot(trained.summary["robot"]), trained.job.given.spec.policy.action.clip
    assert robot.spec.policy.action.clip == (2 * clip[0], 2 * clip[1])
    LearnedPolicy(robot)


def test_a_window_that_says_little_leaves_the_factor_as_it_was(trained):
    student, factors = trained.actor, []
    for doubt in (-9.0, 9.0):
        memory, seen = (
            torch.zeros(1, student.memory_size),
            torch.zeros(1, len(student.normaliser.mean)),
        )
        for estimate in ([0.0, 0.0, 1.0, -9.0], [0.0, 0.0, 0.0, doubt]):
            hook = student.estimator.register_forward_hook(lambda *_, e=estimate: torch.tensor([e]))
            memory = student(seen, memory)[1]
            hook.remove()
        factors.append(float(memory[0, -2] / memory[0, -1]) / compensating._EMPHASIS)
    assert factors[0] < 0.2 < 0.32 < factors[1]


@pytest.mark.parametrize(
    ("methods", "ranges", "message"),
    [([], {"delay": [0, 0.1]}, "needs a range of mass"), (["residual"], RANGES, "no residual")],
)
def test_headroom_that_cannot_act_is_refused(lift, tmp_path, methods, ranges, message):
    with pytest.raises(InputError, match=message):
        check(make_job(tmp_path, SCALING, *methods, robot=lift, ranges=ranges))

"""The reach demo's cell, target and verdict. Its estimators take too long to train here."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from nextstate.core.ticks import DIRECT, EpisodePlan, Outcome
from nextstate.demo.reach.cell import write_cell
from nextstate.demo.reach.trials import judge, reach_gap, true_duck
from nextstate.robot.robot import load_robot
from nextstate.robot.rotations import frame_of_pose
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.scene_effects import ObjectError
from nextstate.sim.gaps.target import Target


@pytest.fixture(scope="module")
def robot(tmp_path_factory):
    return load_robot(write_cell(tmp_path_factory.mktemp("reach") / "cell"))


def test_the_verdict_and_the_target_agree_on_where_the_duck_is(robot):
    gap = reach_gap(robot, 0)
    with closing(Target(make_engine("pybullet", robot), gap)) as target:
        target.reset(6)
        duck = frame_of_pose(target.true_objects()[0])
        assert target.objects() is None  # it tells nobody
    np.testing.assert_allclose(duck, true_duck(robot, gap, 6), atol=1e-6)
    assert np.abs(duck[:3, 3] - robot.object_poses[0, :3]).max() > 0.02


def test_an_exact_arm_reaches_a_duck_that_is_where_it_is_believed(robot):
    text = robot.scene_file.read_text()
    blind = robot.scene_file.with_name("blind.yaml")
    blind.write_text(text[: text.index("cameras:")] + text[text.index("objects:") :])
    blind.write_text(blind.read_text().replace("found_by: {", "topic: duck  # {"))
    robot = robot.in_scene(blind)
    with closing(InProcessRig(robot, Gap())) as rig:
        run = rig.run_episode(EpisodePlan(0, 1.5, layers=DIRECT))
    assert judge(robot, Gap(), 0, run)["reached"]
    assert not judge(robot, Gap(), 0, replace(run, outcome=Outcome.INTERRUPTED))["reached"]
    missed = judge(robot, Gap().plus(ObjectError(name="duck", shift=(0.02, 0, 0))), 0, run)
    assert not missed["reached"]
    assert missed["camera_error"] == pytest.approx(0.02)

"""The whole stack on a slope."""

from contextlib import closing

import pytest

from nextstate.core.ticks import EpisodePlan, Outcome
from nextstate.robot.robot import load_robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.terrain import Slope


@pytest.mark.parametrize("state", ["estimate", "odom"])
def test_walking_downhill_is_no_fall(state):
    robot = load_robot("humanoid")
    base = robot.spec.base.model_copy(update={"state": state})
    robot.spec = robot.spec.model_copy(update={"base": base})
    with closing(InProcessRig(robot, Gap(effects=[Slope(angle=-0.05)]))) as rig:
        assert rig.run_episode(EpisodePlan(0, 5.0)).outcome is Outcome.COMPLETED
        assert rig.target.true_state().base.position[2] < robot.scene.min_height

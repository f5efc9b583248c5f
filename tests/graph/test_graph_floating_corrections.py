"""A floating robot's online corrections through the graph."""

from contextlib import closing

import numpy as np

from nextstate.core.ticks import EpisodePlan
from nextstate.robot.robot import load_robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.runtime.ros_support import start_simulated_rig
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap


def test_a_delay_within_a_tick_is_corrected_the_same_bit_for_bit(domain, tmp_path):
    hopper, plan = load_robot("hopper"), EpisodePlan(seed=3, duration=1.0)
    gap = Gap().plus(fx.Delay(seconds=0.012), fx.MotorGain(gain=0.8), fx.SensorNoise(velocity=0.02))
    (tmp_path / "gap.yaml").write_text(gap.to_yaml())
    with closing(start_simulated_rig(hopper.path, tmp_path / "gap.yaml", "")) as graph:
        ours = graph.run_episode(plan, tmp_path / "graph")
    with closing(InProcessRig(hopper, gap)) as in_process:
        theirs = in_process.run_episode(plan, tmp_path / "in_process")
        found = in_process.identifier.estimate(0)
    assert found.timing.fraction and found.values.any()
    np.testing.assert_array_equal(ours.log.command, theirs.log.command)

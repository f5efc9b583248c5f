"""A scene over ROS: objects' poses and a wrist sensor."""

from contextlib import closing

import numpy as np

from nextstate.core.ticks import EpisodePlan
from nextstate.runtime.in_process import InProcessRig
from nextstate.runtime.ros_support import start_simulated_rig
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.scene_effects import PoseSensor, WrenchSensor

BALL = {"name": "ball", "sphere": 0.02, "position": [0.8, 0, 0.5], "mass": 0.1, "topic": "ball"}
TOOL = {"link": "z_link", "sphere": 0.01, "mass": 0.2}
FOLLOW = "def make():\n    return lambda seen: [0.02 * seen[2], 0.002 * seen[3], 0.0]\n"


def test_a_policy_that_sees_a_pose_and_a_force_is_the_same_bit_for_bit(write_gantry, tmp_path):
    (tmp_path / "follow.py").write_text(FOLLOW)
    terms = [{"term": "object_pos", "params": {"object": "ball"}}, {"term": "tool_force"}]
    policy = {"kind": "python", "entry_point": f"{tmp_path}/follow.py:make", "observations": terms}
    robot = write_gantry(
        {"tool": TOOL, "objects": [BALL]},
        policy=policy | {"action": {"tool": {}}},
        wrench_sensor={"topic": "wrist", "link": "z_link"},
    )
    gap = Gap().plus(PoseSensor(delay=0.03, orientation_noise=0.01), WrenchSensor(force_noise=0.2))
    (tmp_path / "gap.yaml").write_text(gap.to_yaml())
    plan = EpisodePlan(seed=1, duration=0.8)
    with closing(start_simulated_rig(robot.path, tmp_path / "gap.yaml", "")) as graph:
        ours = graph.run_episode(plan, tmp_path / "graph").log
    with closing(InProcessRig(robot, gap)) as in_process:
        theirs = in_process.run_episode(plan).log
    np.testing.assert_array_equal(ours.command, theirs.command)
    np.testing.assert_allclose(ours.objects["ball"], theirs.objects["ball"], atol=1e-9)
    assert ours.objects["ball"][-1, 2] < 0.1 < 0.4 < ours.objects["ball"][0, 2]

"""For ``colcon test``: every installed node starts, on a private domain, and does its part."""

from contextlib import closing

import numpy as np

import nextstate
from nextstate.core.ticks import EpisodePlan
from nextstate.robot.robot import load_robot
from nextstate.runtime.ros_support import start_simulated_rig


def test_the_nodes_send_the_commands_of_the_in_process_loop(tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    gap = tmp_path / "gap.yaml"
    gap.write_text("effects: [{kind: payload, mass: 1.0}]")
    with closing(start_simulated_rig(load_robot("iiwa").path, gap, "pybullet")) as rig:
        over_ros = rig.run_episode(EpisodePlan(duration=0.5), tmp_path / "bag").log
    in_process = nextstate.simulate(robot="iiwa", duration=0.5, gap=gap)
    np.testing.assert_array_equal(over_ros.command, in_process.command)

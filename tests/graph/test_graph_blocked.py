"""A graph whose robot has no room to move says so, in its log and to its client."""

from contextlib import closing

import numpy as np
from graph_tools import Command, wait_for, write_robot

from nextstate.core.ticks import EpisodePlan, Outcome
from nextstate.runtime.ros_support import attach_rig


def test_a_blocked_robot_holds_still_and_says_why(tmp_path):
    (tmp_path / "scene.yaml").write_text("floor: -1.0")  # the arm hangs down to -1.2
    robot = write_robot(tmp_path, scene="scene.yaml")
    why = "at home, lower collides with floor"
    with Command("sim", robot=robot.path, lockstep="true", layout="single") as graph:
        graph.wait_until_up()
        wait_for(lambda: f"holding still: {why}" in graph.output, "the reason in the log")
        with closing(attach_rig(robot, "")) as rig:
            episode = rig.run_episode(EpisodePlan(duration=2.0), tmp_path / "bag")
    assert episode.outcome is Outcome.BLOCKED and why in episode.obstruction
    assert np.abs(episode.log.position).max() < 1e-3

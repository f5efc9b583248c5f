"""Robots with servos of their own, from arming to Ctrl-C."""

import pytest
from graph_tools import Command, write_robot
from stand_in_tools import Operator, stand_in


@pytest.mark.parametrize(
    ("kind", "interface", "stop_action"),
    [
        ("velocity", "joint_state", None),
        ("position", "forward", {"kind": "trigger", "service": "brake"}),
    ],
)
def test_it_tracks_without_velocities_and_ends_safely(tmp_path, kind, interface, stop_action):
    safety = {"max_input_age": 0.6, "stop_action": stop_action}
    robot = write_robot(tmp_path, kind, interface, safety=safety)
    with (
        stand_in(robot, "--rotors", 0.7, 1.4, "--habits", "no_velocity", "shuffled"),
        Command("hardware", robot=robot.path) as graph,
        Operator() as operator,
    ):
        graph.wait_until_up()
        operator.assert_tracks(settle=2.0, seconds=1.5)
        graph.press_ctrl_c()
        assert graph.wait() == 0
        last = operator.more(operator.truth, 15)[-1]
        said = graph.output
    if stop_action:
        assert "the stop action succeeded" in said
        assert not len(last.effort)
    else:
        assert "no safety.stop_action" in said
        assert list(last.effort) == [0.0, 0.0]

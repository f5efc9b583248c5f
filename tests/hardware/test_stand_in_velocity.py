"""A robot that takes velocities through a topic-based interface, from arming to Ctrl-C."""

from graph_tools import Command, write_robot
from stand_in_tools import Operator, stand_in


def test_it_tracks_from_positions_alone_and_is_left_at_zero_velocity(tmp_path):
    safety = {"max_input_age": 0.6, "driver_timeout": 0.5}
    robot = write_robot(tmp_path, "velocity", "joint_state", safety=safety)
    with (
        stand_in(robot, "--rotors", 0.7, 1.4, "--habits", "no_velocity", "shuffled"),
        Command("hardware", robot=robot.path, task="exercise", layout="single") as graph,
        Operator() as operator,
    ):
        graph.wait_until_up()
        operator.assert_tracks(settle=2.0, seconds=1.5)
        graph.press_ctrl_c()
        assert graph.wait() == 0
        operator.until(lambda: list(operator.truth[-1].effort) == [0.0, 0.0])
        assert list(operator.more(operator.truth, 30)[-1].effort) == [0.0, 0.0]

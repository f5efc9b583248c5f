"""Starting and ending a graph, with ``ros2 launch`` where it is installed and ``up`` otherwise."""

import pytest
from graph_tools import Command, Probe, wait_for, write_robot

from nextstate.logs.reading import read_log
from nextstate_ros import topics, wire
from nextstate_ros.discovery import PRIVATE_VARIABLE


@pytest.fixture
def robot(tmp_path):
    return write_robot(tmp_path / "true # 'my' robot")


@pytest.fixture
def shared_domain(monkeypatch):
    """Nodes take the tests' domain for one in which anybody may be running."""
    monkeypatch.delenv(PRIVATE_VARIABLE)


def assert_refused(command, words):
    assert command.wait() != 0
    assert words in command.output
    assert "Traceback" not in command.output
    assert not command.nodes


def test_ctrl_c_after_a_nodes_death_leaves_a_whole_bag_and_no_process(robot, tmp_path):
    bag = tmp_path / "1e3"
    with Command("sim", robot=robot.path, record=bag) as command, Probe() as probe:
        steps = probe.collect(topics.STEP)
        command.wait_until_up()
        probe.more(steps, 5)
        command.node("sysid_node").kill()
        assert probe.more(steps, 25)[-1].mode == "running"
        assert len(command.nodes) == 6
        command.press_ctrl_c()
        assert command.wait() == 0
        probe.pause(0.2)
        assert not command.nodes
        assert "Traceback" not in command.output
    assert (bag / "metadata.yaml").is_file()
    ticks = read_log(bag, robot).tick
    assert ticks[0] == 0
    assert ticks[-1] >= steps[-1].tick.number


def test_a_killed_parent_leaves_a_whole_bag_and_no_process(robot, tmp_path):
    arguments = {"robot": robot.path, "record": tmp_path / "bag", "lockstep": "true"}
    with Command("sim", **arguments, layout="single") as command:
        command.wait_until_up()
        wait_for((tmp_path / "bag").exists, "the first tick")
        # A bag of tick 0 alone reads like one whose ticks are not numbered.
        wait_for(lambda: sum(f.stat().st_size for f in tmp_path.glob("bag/*")) > 20_000, "ticks")
        command.process.kill()
        wait_for(lambda: not command.nodes, "the nodes to end")
    assert (tmp_path / "bag" / "metadata.yaml").is_file()
    ticks = read_log(tmp_path / "bag", robot).tick
    assert list(ticks) == list(range(len(ticks)))


def test_a_node_that_dies_at_start_up_ends_the_others(robot, tmp_path):
    with Command("sim", robot=robot.path, record=tmp_path / "bag") as command:
        command.node("policy_node").kill()
        assert_refused(command, "policy_node was killed by signal 9 during start-up")
    assert not (tmp_path / "bag").exists()


def test_no_simulation_starts_beside_a_robot_and_no_monitor_beside_another(robot, shared_domain):
    """Each listens for seconds before it decides, so they do that together."""
    with Probe("/a") as driver, Probe("/b") as other:
        states = wire.state_topic(robot)
        driver.node.create_publisher(states.type, states.name, states.qos)
        other.node.create_publisher(topics.STEP.type, topics.STEP.name, topics.STEP.qos)
        commands = driver.collect(wire.command_topic(robot))
        with (
            Command("sim", robot=robot.path, namespace="a") as simulation,
            Command("hardware", robot=robot.path, namespace="b") as hardware,
        ):
            assert_refused(simulation, "/a/joint_states is also published by")
            assert_refused(hardware, "a monitor already publishes")
        assert not driver.wait_until(lambda: commands, 0.1)


@pytest.mark.parametrize(
    ("target", "arguments", "words"),
    [
        ("sim", {"modle": "m"}, "modle: is no argument here. Accepted: robot, model"),
        ("hardware", {"robot": "iiwa", "model": "absent"}, "holds no model.json"),
    ],
)
def test_a_wrong_argument_gets_one_message(target, arguments, words):
    with Command(target, **arguments) as command:
        assert_refused(command, words)
        assert command.output.count(words) == 1

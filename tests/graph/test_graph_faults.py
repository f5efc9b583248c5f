"""What single nodes do about a full disk, restarts, repeated ticks, a slow loop and /clock."""

import inspect
import resource
from contextlib import contextmanager

import numpy as np
import pytest
import rclpy
from graph_tools import wait_for, write_robot
from mcap.reader import make_reader
from nextstate_msgs import msg
from rclpy.signals import SignalHandlerOptions

from nextstate.core.ticks import Measurement, Mode, State, Step
from nextstate.logs.reading import read_log
from nextstate_bringup import bags
from nextstate_bringup.recorder import RecorderNode
from nextstate_inverse_dynamics.node import InverseDynamicsNode
from nextstate_monitor.node import MonitorNode
from nextstate_monitor.pace import Pace
from nextstate_monitor.sender import CommandSender
from nextstate_ros import convert, wire
from nextstate_ros.diagnostics import ERROR, OK, WARN
from nextstate_ros.repeats import without_repeats


@pytest.fixture(scope="module")
def robot(tmp_path_factory):
    return write_robot(tmp_path_factory.mktemp("arm"))


@contextmanager
def active(node_class, robot, **parameters):
    """A node in this process, which does not spin: the test calls its callbacks."""
    given = {"robot": robot.path, "simulated": "true", **parameters}
    words = [word for name, value in given.items() for word in ("-p", f"{name}:={value}")]
    arguments = ["--ros-args", "--disable-external-lib-logs", "--disable-stdout-logs", *words]
    rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = node_class()
        node.trigger_configure()
        node.trigger_activate()
        assert node.connected, node.failure
        yield node
        node.trigger_shutdown()
        node.destroy_node()
    finally:
        rclpy.shutdown()


@contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def steps(robot, ticks):
    for tick in ticks:
        state = State(*np.random.default_rng(tick).normal(size=(2, 2)))
        yield Step(Measurement(tick, tick * robot.period, state), Mode.RUNNING, state.position)


def record(node, ticks):
    for step in steps(node.robot, ticks):
        node._on_step(convert.step_message(step, convert.tick_message(step.measurement, None)))


def test_the_recorder_reports_a_full_disk_and_records_again(robot, tmp_path, monkeypatch):
    monkeypatch.setattr(bags, "_RETRY", 0.0)
    run, file = tmp_path / "run", tmp_path / "run" / "run_0.mcap"
    with active(RecorderNode, robot, record=run) as node:
        record(node, range(60))
        assert node.health().level == OK
        with files_limited_to(file.stat().st_size + 200):
            record(node, range(60, 65))
        with files_limited_to(0):
            record(node, range(65, 70))
        assert (node.health().level, list(tmp_path.iterdir())) == (ERROR, [run])
        assert "recording FAILED" in node.health().message
        record(node, range(70, 100))
        health = node.health()
    kept = read_log(run, robot).tick
    assert list(kept) == list(range(52))  # four flushes
    assert list(read_log(tmp_path / "run_part2", robot).tick) == list(range(70, 100))
    assert (health.level, health.values["lost_ticks"]) == (WARN, "18")
    with file.open("rb") as stream:  # this reader starts from the file's ending
        assert len(list(make_reader(stream).iter_messages(["/command"]))) == len(kept)


def test_a_lasting_failure_is_logged_once_and_leaves_no_empty_bags(robot, tmp_path, monkeypatch):
    monkeypatch.setattr(bags, "_RETRY", 0.0)
    errors = []
    run = bags.Recording(tmp_path / "run", robot, errors.append, pytest.fail)
    clips = bags.AlarmClips(tmp_path, robot, errors.append)
    with files_limited_to(100):
        for step in steps(robot, range(5)):
            run.write(step)
            clips.write(step)
        assert clips.on_alarm("change") is None
    assert (len(errors), run.lost_ticks, list(tmp_path.iterdir())) == (2, 5, [])
    assert len(read_log(clips.on_alarm("change"), robot).time) == 5
    assert (clips.error, clips.count) == ("", 1)
    clips.close()


def test_a_restarted_recorder_goes_on_beside_the_old_bag(robot, tmp_path):
    for first in (0, 10):
        with active(RecorderNode, robot, record=tmp_path / "run") as node:
            record(node, range(first, first + 3))
    assert [read_log(tmp_path / name, robot).tick[0] for name in ("run", "run_part2")] == [0, 10]


def test_a_node_says_that_it_has_missed_a_model_swap(robot):
    with active(InverseDynamicsNode, robot) as node:
        node._on_estimate(msg.Estimate(model_id="swapped"))
        assert node.health().level == WARN
        assert "model none and sysid has swapped" in node.health().message


def test_the_monitor_says_that_it_has_no_watchdog(robot):
    with active(MonitorNode, robot) as node:
        assert node.health().level == OK
        node._monitor.mode = Mode.RUNNING
        assert node.health().message == "running, but no watchdog runs"


def test_no_node_listens_to_the_clock_even_if_told_to(robot):
    with active(RecorderNode, robot, use_sim_time="true") as node:
        assert [each.topic_name for each in node.subscriptions if "clock" in each.topic_name] == []


def test_repeated_and_overtaken_ticks_are_dropped_and_a_new_run_is_not():
    taken = []
    deliver = without_repeats(lambda message: taken.append(message.tick.number))
    for number in (900, 902, 902, 901, 903, 5, 0, 0, 1):
        deliver(msg.Proposal(tick=msg.Tick(number=number)))
    deliver(msg.Step(tick=msg.Tick(number=9)))  # from the monitor's timer
    deliver(msg.Step(tick=msg.Tick(number=2), proposed=[0.0]))
    assert taken == [900, 902, 903, 5, 0, 0, 1, 9, 2]


@pytest.mark.parametrize(("every", "problem"), [(1, None), (2, "runs at 50 %")])
def test_a_loop_that_is_slower_than_its_policy_is_reported(every, problem):
    pace = Pace(period=0.01)
    for tick in range(0, 101, every):
        pace.on_answer(tick / 100, in_control=True)
    assert pace.take()["missed_ticks"] == str(100 - 100 // every)
    assert pace.problem == (problem and f"the loop {problem} of the robot file's rate")
    pace.take()
    assert pace.problem is None


def test_the_first_log_message_does_not_index_the_modules(robot, monkeypatch):
    monkeypatch.setattr(inspect, "modulesbyfile", {})  # as in a new process
    monkeypatch.setattr(inspect, "_filesbymodname", {})
    with active(InverseDynamicsNode, robot) as node:
        indexed = set(inspect.modulesbyfile)
        node.warn("the first message")
    assert indexed
    assert set(inspect.modulesbyfile) == indexed


def test_a_simulation_does_not_command_a_robot_that_took_the_place_of_the_bridge(robot):
    states = wire.state_topic(robot)
    with active(MonitorNode, robot) as monitor:
        sender = CommandSender(monitor)
        for name, is_allowed in (("sim_bridge", True), ("driver", False)):
            node = rclpy.create_node(name)
            node.create_publisher(states.type, states.name, states.qos)
            wait_for(lambda name=name: monitor.publishers_of(states.name) == [f"/{name}"], name)
            assert sender.may_send() == is_allowed
            node.destroy_node()

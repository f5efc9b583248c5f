"""``layout:=single``, priority and pinning, and the loops that ``bench latency`` times."""

import os
import signal
import threading
import time
from contextlib import closing

import numpy as np
import pytest
import rclpy
from graph_tools import Command, Probe, write_model, write_robot
from nextstate_msgs.srv import LoadModel
from rclpy.signals import SignalHandlerOptions

from nextstate.core.errors import InputError
from nextstate.logs.reading import read_log
from nextstate_bringup import arguments, plan
from nextstate_ros import priority, topics, wire
from nextstate_ros.executor import LoopExecutor
from nextstate_ros.node import StackNode
from nextstate_ros.node_group import NodeGroup


@pytest.fixture(scope="module")
def robot(tmp_path_factory):
    robot = write_robot(folder := tmp_path_factory.mktemp("arm"))
    brake = {"stop_action": {"kind": "trigger", "service": "brake"}}
    return write_robot(folder, safety=robot.spec.safety.model_dump() | brake)


def test_one_process_controls_and_the_watchdog_covers_it(robot, tmp_path):
    cpu, model = min(os.sched_getaffinity(0)), write_model(tmp_path / "model", robot)
    given = {"layout": "single", "priority": 0, "cpus": f"{cpu},9999", "record": tmp_path / "bag"}
    with Command("sim", robot=robot.path, **given) as command, Probe() as probe:
        steps, desires = probe.collect(topics.STEP), probe.collect(topics.DESIRED)
        commands = probe.collect(wire.command_topic(robot))
        wrenches = probe.collect(topics.EXTERNAL_WRENCH)
        single = command.wait_until_up().node("single_process")
        single.send_signal(signal.SIGUSR1)
        assert probe.more(steps, 10)[-1].mode == "running"
        assert probe.more(wrenches, 1)[-1].header.frame_id == "world"
        assert len(command.nodes) == 5
        assert single.cpu_affinity() == [cpu]
        assert os.sched_getscheduler(single.pid) == os.sched_getscheduler(0)
        assert command.output.count(f"was refused, so the control loop runs on CPUs {cpu}") == 1

        request = LoadModel.Request(folder=str(tmp_path / "model"))
        for node in ("monitor", "inverse_dynamics"):
            assert probe.call(LoadModel, f"{node}/load_model", request).message == model.id
        assert probe.more(desires, 3)[-1].tick.number > 0

        single.suspend()
        probe.until(lambda: "the monitor went silent" in command.output)
        assert probe.more(commands, 3)
        single.resume()
        probe.until(lambda: steps[-1].mode == "fallback")
        command.press_ctrl_c()
        assert command.wait() == 0
        assert "Traceback" not in command.output
    assert (tmp_path / "bag" / "metadata.yaml").is_file()
    assert read_log(tmp_path / "bag", robot).in_control.sum() >= 10


def test_a_node_that_fails_leaves_its_process_to_the_others(robot):
    calls = []

    class Ticker(StackNode):
        name = "sound"

        def connect(self):
            self.every(0.001, self.on_timer)

        def on_timer(self):
            calls.append(self.name)
            if self.name == "broken":
                raise InputError("broken on purpose")
            if broken.finalized:
                stopping.set()

    class Broken(Ticker):
        name = "broken"

    words = ["--ros-args", "--disable-external-lib-logs", "-p", f"robot:={robot.path}"]
    rclpy.init(args=words, signal_handler_options=SignalHandlerOptions.NO)
    try:
        stopping, (broken, sound) = threading.Event(), (Broken(), Ticker())
        group = NodeGroup(LoopExecutor(), [broken, sound], stopping)
        for node in (broken, sound):
            node.trigger_configure()
            node.trigger_activate()
        group.run()
    finally:
        rclpy.shutdown()
    assert calls.count("broken") == 1
    assert calls[-1] == "sound"
    assert str(group.failure) == "broken on purpose"


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("layout:=one", "Accepted: separate, single"),
        ("priority:=99", "Accepted: 1 to 98, or 0"),
        ("priority:=high", "priority: got 'high'"),
        ("cpus:=3-2", "cpus: got '3-2'"),
        ("cpus:=all", "such as 3, 2,3 or 2-3"),
    ],
)
def test_a_wrong_scheduling_argument_is_named(robot, word, message):
    with pytest.raises(InputError, match=message):
        arguments.resolve("sim", plan.split([f"robot:={robot.path}", word]))


def test_cpus_are_listed_as_for_taskset():
    assert priority.cpu_numbers("0,2-4") == {0, 2, 3, 4}


def test_a_refused_priority_says_what_it_takes(monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "sched_setscheduler", refuse)
    asked = priority.Priority()
    (refusal,) = asked.request(20)
    assert "`ulimit -r` of 21" in refusal
    assert not asked.is_real_time
    assert not asked.request(0)


@pytest.fixture
def noisy(tmp_path):
    (tmp_path / "gap.yaml").write_text("effects: [{kind: sensor_noise, position: 0.0001}]")
    return tmp_path / "gap.yaml"


def assert_round_trips(trips):
    """Commands come after their states, and in their order."""
    answered = np.isfinite(trips.latency)
    assert answered.sum() >= 3
    assert trips.latency.min() > 0
    assert np.diff((trips.published + trips.latency)[answered]).min() > 0
    return answered


def test_the_ring_answers_the_timed_robot(robot, noisy):
    from nextstate_benchmarks.graph.timing.loops import TimedRing

    with closing(TimedRing(robot.path, noisy, has_executor=True)) as ring:
        time.sleep(2.0)
        assert_round_trips(ring.finish())


def test_only_the_commands_of_an_armed_graph_count_as_answers(robot, noisy, tmp_path):
    from nextstate_benchmarks.graph.timing.loops import TimedGraph

    write_model(model := tmp_path / "model", robot)
    with closing(TimedGraph(robot.path, noisy, model, "single")) as graph:
        before_arming = time.monotonic()
        graph.arm()
        graph.load_model(model)
        graph.collect_garbage()
        time.sleep(2.0)
        trips = graph.finish()
    answered = assert_round_trips(trips)
    assert not answered[0]
    assert (trips.published + trips.latency)[answered].min() > before_arming

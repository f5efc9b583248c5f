"""Hardware mode on an iiwa with every tolerable bad habit. The tests share one graph, in order.

The rate is halved and the timeouts are longer, for busy machines. How soon and how near the arm
stops with the shipped file is for benchmarks/stand_in_targets.py to measure.
"""

import os
import time
from contextlib import ExitStack
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from graph_tools import Command, run_json
from stand_in_tools import TOLERABLE, Operator, stand_in

from nextstate.logs.reading import read_log
from nextstate.robot.robot import load_robot
from nextstate_bringup import arguments
from nextstate_bringup import graph as nodes
from nextstate_bringup.supervisor import Supervisor
from nextstate_ros import topics, wire
from nextstate_ros.settings import Settings

LAYOUT = Path(__file__).parents[2] / "config" / "plotjuggler.xml"
SPECS = {spec.executable: spec for stage in nodes.stages(Settings()) for spec in stage}
NEEDLESS = ("sysid_node", "recorder_node")


@pytest.fixture(scope="module")
def robot(iiwa, tmp_path_factory):
    spec = yaml.safe_load(iiwa.path.read_text()) | {"rate": 50}
    spec["command"]["adds_gravity"] = True
    spec["policy"] = {"bandwidth": 7.0, "amplitude": 0.4, "frequency": 0.3}
    spec["adaptation"] = {"observer_bandwidth": 15.0}
    spec["safety"] = {"max_input_age": 0.5, "stop_action": {"kind": "trigger", "service": "brake"}}
    path = tmp_path_factory.mktemp("iiwa") / "iiwa.yaml"
    path.write_text(yaml.safe_dump(spec))
    return load_robot(path)


@pytest.fixture(scope="module")
def graph(domain, robot):
    with (
        stand_in(robot, "--seed", 3, "--best-effort", "--habits", "silent"),
        Command(
            "hardware", robot=robot.path, task="exercise", record=robot.path.with_name("run")
        ) as command,
    ):
        yield command.wait_until_up()


@pytest.fixture(scope="module")
def operator(graph):
    with Operator() as operator:
        yield operator


@pytest.fixture(scope="module")
def commands(operator, robot):
    return operator.collect(wire.command_topic(robot))


@pytest.fixture(scope="module")
def spares(domain, robot):
    """For starting a killed node again, as a person would by hand."""
    settings = arguments.resolve("hardware", {"robot": str(robot.path), "task": "exercise"})[0]
    with Supervisor(settings, "", os.environ) as supervisor:
        yield supervisor


def assert_held(operator, commands):
    """At rest under feedback: one constant torque would be the robot's own doing."""
    operator.until_at_rest()
    assert np.ptp([command.data for command in operator.more(commands, 10)], axis=0).max() > 0


def test_arming_is_refused_with_the_reason_and_nothing_is_sent(operator, commands):
    operator.refusal("nothing has arrived on joint_states")
    steps = operator.collect(topics.STEP)
    operator.set_habits("rival")
    operator.until(lambda: len(steps) > 10)
    operator.refusal("jump", "2 publishers")  # whichever it notices first
    operator.set_habits("silent")
    operator.pause(1.0)
    operator.refusal("stale")
    operator.set_habits(*TOLERABLE)
    assert {step.mode for step in operator.more(steps, 25)} == {"disarmed"}
    assert not commands
    assert not any(len(message.effort) for message in operator.truth)


def test_it_follows_the_reference_with_no_model(operator, commands):
    operator.assert_tracks(settle=5.0, seconds=2.0)
    # The shoulder's weight is the robot's own to carry. Only the payload is left to us.
    assert np.abs(np.mean([command.data[1] for command in commands[-100:]])) < 20


def test_watch_and_the_layout_show_the_running_graph(operator, robot):
    reports = operator.collect(topics.DIAGNOSTICS)
    seen = run_json("watch")
    assert seen["mode"] in ("running", "caution")
    assert seen["rate_hz"] > 0 and seen["latency_ms"] > 0 and seen["tracking_rms"] > 0
    assert seen["parameters"]["payload.m"]["value"] > 0.3
    operator.more(reports, 12)
    series = {
        f"/diagnostics/{status.hardware_id}/{status.name}/{pair.key}"
        for report in reports
        for status in report.status
        for pair in status.values
    }
    series |= {f"/{t}/{j}/position" for t in ("joint_states", "reference") for j in robot.joints}
    curves = {curve.get("name") for curve in ElementTree.parse(LAYOUT).iter("curve")}
    assert curves <= series


def test_it_carries_on_while_the_needless_nodes_are_stopped(graph, operator, commands):
    operator.arm()
    with ExitStack() as stopped:
        for node in map(graph.node, NEEDLESS):
            node.suspend()
            stopped.callback(node.resume)
        operator.more(commands, 40)
    operator.more(commands, 10)
    assert operator.in_control


@pytest.mark.parametrize("name", ["watchdog", "policy", "inverse_dynamics"])
def test_it_is_held_while_a_needed_node_is_stopped(graph, operator, commands, name):
    operator.arm()
    operator.until_moving()
    (node := graph.node(f"{name}_node")).suspend()
    try:
        operator.until(lambda: operator.mode == "fallback")
        assert_held(operator, commands)
    finally:
        node.resume()


def test_an_alarm_is_saved_as_a_bag(operator, robot):
    folder = robot.path.with_name("run_alarms")
    operator.until(lambda: any(folder.glob("*/metadata.yaml")))
    in_control = read_log(min(folder.glob("*/metadata.yaml")).parent).in_control
    assert in_control.any() and not in_control.all()


def test_a_monitor_that_resumes_leaves_the_robot_to_the_watchdog(graph, operator, commands):
    operator.arm()
    operator.until_moving()
    takeovers, steps = operator.collect(topics.TAKEOVER), operator.collect(topics.STEP)
    alarms = operator.collect(topics.ALARM)
    operator.until(lambda: operator.node.count_publishers(topics.ALARM.name) == 2)
    operator.pause(0.3)
    (monitor := graph.node("monitor_node")).suspend()
    try:
        operator.more(takeovers, 2)
        taken = time.time()
        operator.until(lambda: any("monitor went silent" in alarm.data for alarm in alarms))
        assert_held(operator, commands)
    finally:
        monitor.resume()
    operator.until(lambda: sum(step.tick.stamp > taken for step in steps) >= 20)
    assert {(s.mode, len(s.command)) for s in steps if s.tick.stamp > taken} == {("fallback", 0)}
    assert "reset first" in operator.trigger("monitor/arm").message
    operator.arm()
    operator.more(steps, 25)
    takeovers.clear()
    assert {step.mode for step in operator.more(steps, 10)} <= {"running", "caution"}
    assert not takeovers


def test_lost_states_call_the_stop_action(graph, operator):
    operator.arm()
    operator.until_moving()
    operator.set_habits("silent")
    operator.until(lambda: not len(operator.truth[-1].effort) and operator.mode == "fallback")
    assert "s old): calling /brake" in graph.output
    operator.set_habits(*TOLERABLE)
    operator.more(operator.truth, 30)
    operator.trigger("release")


def test_killing_each_node_in_turn(graph, operator, commands, spares):
    """The watchdog is the last one standing, and calls the stop action on shutdown."""
    operator.arm()
    for name in NEEDLESS:
        graph.node(name).kill()
    operator.more(commands, 40)
    assert operator.in_control
    for names in (["watchdog_node"], ["policy_node", "inverse_dynamics_node"], ["monitor_node"]):
        operator.arm()
        operator.until_moving()
        for name in names:
            graph.node(name).kill()
        assert_held(operator, commands)
        if "monitor_node" not in names:
            spares.start([SPECS[name] for name in names])
    assert len(operator.truth[-1].effort)
    spares.close()
    operator.until(lambda: not len(operator.truth[-1].effort))

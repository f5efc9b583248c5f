"""Hardware mode, with a lone simulation bridge as the robot. The tests share one graph."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from graph_tools import PATIENCE, Command, Probe, wait_for, write_robot
from std_srvs.srv import Trigger

from nextstate.loop.ros_support import attach_rig
from nextstate.ticks import EpisodePlan, Outcome
from nextstate_bringup import graph as nodes
from nextstate_bringup.supervisor import Supervisor
from nextstate_ros import topics, wire
from nextstate_ros.settings import Settings

CLIENT = """
import sys, pathlib
from nextstate.loop.ros_support import attach_rig
from nextstate.robot.robot import load_robot
from nextstate.ticks import EpisodePlan
attach_rig(load_robot(sys.argv[1]), "").run_episode(EpisodePlan(), pathlib.Path(sys.argv[2]))
"""


@pytest.fixture(scope="module")
def robot(tmp_path_factory):
    safety = {"max_input_age": 1.0, "stop_action": {"kind": "trigger", "service": "brake"}}
    return write_robot(tmp_path_factory.mktemp("arm"), "effort", "joint_state", safety=safety)


@pytest.fixture(scope="module")
def graph(domain, robot):
    settings = Settings(str(robot.path), simulated=True)
    with (
        Command("hardware", robot=robot.path) as command,
        Supervisor(settings, "", domain.variables()) as stand_in,
    ):
        stand_in.start([nodes.BRIDGE])
        yield command.wait_until_up()


@pytest.fixture
def probe(graph):
    with Probe() as probe:
        yield probe


def run_episode(robot, plan, bag):
    with closing(attach_rig(robot, "")) as rig:
        assert not rig.resettable
        return rig.run_episode(plan, bag)


def arm(probe):
    probe.trigger("monitor/reset")
    wait_for(lambda: probe.trigger("monitor/arm").success, "arming")


def holds_still(steps):
    references = [step.tick.reference_position for step in steps[-5:]]
    return len(steps) > 5 and steps[-1].mode == "running" and np.ptp(references, 0).max() < 1e-4


def test_nothing_is_sent_until_a_person_arms_and_a_client_waits(probe, robot, tmp_path, capsys):
    steps, commands = probe.collect(topics.STEP), probe.collect(wire.command_topic(robot))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run_episode, robot, EpisodePlan(duration=1.0), tmp_path / "bag")
        try:
            probe.until(lambda: "Waiting for a person" in capsys.readouterr().err)
            assert {step.mode for step in probe.more(steps, 10)} == {"disarmed"}
            assert not commands
        finally:
            arm(probe)
        episode = running.result(PATIENCE)
    assert episode.outcome is Outcome.COMPLETED
    assert episode.log.in_control.all()
    assert np.ptp(episode.log.reference, axis=0).max() > 0.01
    probe.until(lambda: commands and holds_still(steps[-10:]) and steps[-1].tick.outcome)


def test_a_killed_client_leaves_the_robot_holding(probe, robot, tmp_path):
    steps = probe.collect(topics.STEP)
    with subprocess.Popen([sys.executable, "-c", CLIENT, robot.path, tmp_path / "bag"]) as client:
        try:
            probe.until(lambda: (tmp_path / "bag").exists() and not holds_still(steps))
        finally:
            client.kill()
    probe.until(lambda: holds_still(steps) and steps[-1].tick.episode == 0)
    wait_for((tmp_path / "bag" / "metadata.yaml").is_file, "the bag to be closed")


def test_a_later_client_goes_on_and_a_stop_interrupts_it(probe, robot, tmp_path):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run_episode, robot, EpisodePlan(duration=60.0), tmp_path / "bag")
        wait_for((tmp_path / "bag").exists, "the episode")
        assert probe.trigger("monitor/stop").success
        assert running.result(PATIENCE).outcome is Outcome.INTERRUPTED
    assert probe.more(probe.collect(topics.STEP), 3)[-1].mode == "fallback"


def test_a_monitor_that_resumes_leaves_the_robot_to_the_watchdog_until_reset(graph, probe, robot):
    arm(probe)
    takeovers, steps = probe.collect(topics.TAKEOVER), probe.collect(topics.STEP)
    commands = probe.collect(wire.command_topic(robot))
    probe.more(steps, 3)
    monitor = graph.node("monitor_node")
    monitor.suspend()
    probe.more(takeovers, 2)
    probe.more(commands, 3)
    monitor.resume()
    assert {(s.mode, len(s.command)) for s in probe.more(steps, 10)} == {("fallback", 0)}
    arm(probe)
    probe.more(steps, 10)
    takeovers.clear()
    assert {step.mode for step in probe.more(steps, 10)} == {"running"}
    assert not takeovers


def test_ctrl_c_calls_the_stop_action(graph, probe):
    calls = []

    def brake(request, response):
        calls.append(request)
        response.success = True
        return response

    probe.node.create_service(Trigger, "brake", brake)
    wait_for(lambda: "Warning" not in probe.trigger("monitor/arm").message, "discovery")
    graph.press_ctrl_c()
    probe.until(lambda: calls)
    assert graph.wait() == 0
    assert "the stop action succeeded" in graph.output
    assert not graph.nodes

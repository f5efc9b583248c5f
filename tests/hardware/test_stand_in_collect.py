"""``collect`` on a position-controlled stand-in behind a trajectory controller. One graph."""

import fcntl
import json
import signal
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest
from graph_tools import Command, wait_for, write_model, write_robot
from nextstate_msgs.srv import LoadModel
from stand_in_tools import Operator, nextstate, stand_in

from nextstate_ros import topics, wire
from nextstate_ros.convert import seconds_of


@pytest.fixture(scope="module")
def robot(tmp_path_factory):
    safety = {"max_input_age": 1.5, "stop_action": {"kind": "trigger", "service": "brake"}}
    return write_robot(tmp_path_factory.mktemp("arm"), "position", "trajectory", safety=safety)


@pytest.fixture(scope="module")
def graph(domain, robot):
    options = ("--rotors", 0.7, 1.4, "--pose", 0.6, -0.5, "--namespace", "lab")
    with (
        stand_in(robot, *options),
        Command("hardware", robot=robot.path, namespace="lab") as command,
    ):
        yield command.wait_until_up()


@pytest.fixture(scope="module")
def operator(graph):
    with Operator("/lab") as operator:
        yield operator


@contextmanager
def collecting(robot, log):
    """The process, and a function that waits for its next words."""
    words = ["--robot", robot.path, "--out", robot.path.with_name("out"), "--namespace", "lab"]
    words += ["--rounds", 1, "--episodes", 1, "--duration", 2, "--json"]
    with log.open("w") as errors:
        process = nextstate("collect", *words, stdout=subprocess.PIPE, stderr=errors)

    def has_said(text, times=1):
        assert process.poll() is None, log.read_text()
        return log.read_text().count(text) >= times

    with process:
        try:
            yield process, has_said
        finally:
            process.kill()
            print(log.read_text())


@contextmanager
def held_back(path):
    """Whoever opens the file meanwhile has to wait. Yields a test of whether anyone does."""
    with path.open("r+b") as file:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # the usual SIGIO would end pytest
        try:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        except OSError as error:
            pytest.skip(f"this file system has no leases: {error}")
        yield lambda: fcntl.fcntl(file, fcntl.F_GETLEASE) != fcntl.F_WRLCK


def holds_still(steps):
    references = [step.tick.reference_position for step in steps[-5:] if len(step.proposed)]
    return (
        len(references) == 5 and steps[-1].mode != "fallback" and np.ptp(references, 0).max() < 1e-3
    )


def test_it_waits_for_a_person_pauses_on_fallback_and_can_be_killed(operator, robot, tmp_path):
    steps, commands = operator.collect(topics.STEP), operator.collect(wire.command_topic(robot))
    bags = robot.path.with_name("out") / "bags"
    with collecting(robot, tmp_path / "log") as (process, has_said):
        operator.until(lambda: has_said("Waiting for a person"))
        assert {step.mode for step in operator.more(steps, 10)} == {"disarmed"}
        assert not commands
        operator.arm()
        operator.until((bags / "round01_explore1").exists)
        operator.trigger("monitor/stop")
        operator.until(lambda: has_said("paused") and has_said("Waiting for a person", 2))
        assert {step.mode for step in operator.more(steps, 10)} == {"fallback"}
        operator.arm()
        operator.until((bags / "round01_check").exists)
        process.kill()
    operator.until(lambda: holds_still(steps) and (bags / "round01_check/metadata.yaml").is_file())
    wanted = np.array([step.tick.reference_position for step in steps if len(step.proposed)])
    assert np.abs(wanted[0] - [0.6, -0.5]).max() < 0.01  # it sets out from where the arm stands


def test_it_resumes_holds_while_it_trains_and_rolls_a_failed_trial_back(operator, robot, tmp_path):
    steps, estimates = operator.collect(topics.STEP), operator.collect(topics.ESTIMATE)
    bags = robot.path.with_name("out") / "bags"
    before = set(bags.glob("*explore*"))
    with collecting(robot, tmp_path / "log") as (process, has_said):
        operator.until(lambda: has_said("training on"))
        first = len(steps)
        operator.until(lambda: has_said("") and (bags / "round01_slow").exists())
        operator.until(lambda: estimates[-1].model_id)
        operator.trigger("monitor/stop")
        operator.until(lambda: process.poll() is not None)
        result = json.load(process.stdout)
    training = [step for step in steps[first:] if step.tick.outcome == "completed"]
    assert holds_still(training)
    assert set(bags.glob("*explore*")) == before
    assert result["model"] is None
    assert "the slow trial ended early" in result["rounds"][0]["reason"]
    assert operator.more(estimates, 2)[-1].model_id == ""
    assert operator.mode == "fallback"


def test_ticks_go_on_while_a_model_is_being_read(operator, robot, tmp_path):
    """The read is held up for as long as the test likes, so speed plays no part."""
    model, slow = write_model(tmp_path / "model", robot), tmp_path / "model" / "model.json"
    operator.arm()
    steps = operator.collect(topics.STEP)
    for node in ("sysid", "monitor", "inverse_dynamics"):
        client = operator.node.create_client(LoadModel, f"{node}/load_model")
        wait_for(client.service_is_ready, "the service")
        operator.more(steps, 5)
        with held_back(slow) as is_wanted:
            answer = client.call_async(LoadModel.Request(folder=str(slow.parent)))
            operator.until(is_wanted)
            operator.more(steps, 5)
            assert not answer.done()
        operator.until(answer.done)
        assert answer.result().message == model.id
    assert all(step.mode in ("running", "caution") and len(step.command) for step in steps)


def test_it_tracks_and_ctrl_c_calls_the_stop_action(graph, operator, robot):
    journal = json.loads((robot.path.with_name("out") / "collection.json").read_text())
    assert journal["episodes"]["round01_check"]["tracking_rms"] < 0.05
    operator.arm()
    assert len(operator.more(operator.truth, 15)[-1].effort)
    steps = operator.collect(topics.STEP)
    operator.more(steps, 2)
    graph.press_ctrl_c()
    operator.until(lambda: not len(operator.truth[-1].effort))
    braked = max(seconds_of(each.header.stamp) for each in operator.truth if len(each.effort))
    assert any(step.mode == "fallback" and step.tick.stamp < braked - 0.04 for step in steps)
    assert graph.wait() == 0
    assert "the stop action succeeded" in graph.output
    assert not graph.nodes

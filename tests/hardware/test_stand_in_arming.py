"""Arming, stopping and resetting from the command line, and what the defaults refuse.

The tests share one graph, in order. How far the arm gets is for benchmarks/stand_in_safety.py.
"""

import json
import subprocess

import pytest
import yaml
from graph_tools import Command, run_json, write_robot
from stand_in_tools import Operator, nextstate, stand_in

from nextstate.robot.robot import load_robot


@pytest.fixture(scope="module")
def operator(domain, iiwa, tmp_path_factory):
    spec = yaml.safe_load(iiwa.path.read_text()) | {"rate": 50}
    spec["safety"]["max_input_age"] = 0.5
    path = tmp_path_factory.mktemp("iiwa") / "iiwa.yaml"
    path.write_text(yaml.safe_dump(spec))
    with (
        stand_in(load_robot(path), "--rotors", 0.1, 0.3, "--payload", 0.5),
        Command("hardware", robot=path, layout="single") as graph,
        Operator() as operator,
    ):
        graph.wait_until_up()
        yield operator


def ask(operator, request):
    with nextstate(request, "--json", stdout=subprocess.PIPE) as command:
        operator.until(lambda: command.poll() is not None)
        answer = json.load(command.stdout)
    assert command.returncode == (0 if answer["ok"] else 1)
    return answer


def test_a_wrong_sign_fails_the_test_and_calls_the_brake(operator):
    operator.set_habits("flipped")
    operator.refusal("the arming test failed")
    operator.until(lambda: operator.is_braked)
    assert "reset first" in ask(operator, "arm")["reason"]


def test_a_right_file_arms_and_holds_the_pose(operator):
    operator.set_habits()
    operator.more(operator.truth, 10)
    start = len(operator.truth) - 1
    operator.arm()
    operator.more(operator.truth, 150)
    assert operator.in_control and operator.travel(start) < 0.1
    assert run_json("reset") == {"ok": False, "reason": "armed; stop first"}
    assert ask(operator, "stop")["ok"]
    operator.until(lambda: operator.mode == "fallback")
    assert not operator.is_braked


def test_frozen_states_call_the_brake_also_in_the_fallback(operator):
    operator.set_habits("frozen")
    operator.until(lambda: operator.is_braked)
    assert "frozen" in operator.trigger("monitor/reset").message


def test_a_file_with_a_wrong_unit_and_no_stop_action_does_not_arm(tmp_path):
    robot = write_robot(tmp_path, safety={"max_input_age": 100})
    with (
        stand_in(robot, "--namespace", "bare"),
        Command("hardware", robot=robot.path, namespace="bare", layout="single") as graph,
        Operator("bare") as operator,
    ):
        graph.wait_until_up()
        operator.refusal("safety.max_input_age is 100 s")
        operator.refusal("Add safety.stop_action")
        assert operator.is_braked

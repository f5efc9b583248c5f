"""``check`` on the live stand-in, and its verdict on each fault."""

import json
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from graph_tools import write_robot
from rclpy.qos import DurabilityPolicy, QoSProfile
from stand_in_tools import TOLERABLE, Operator, nextstate, stand_in
from std_msgs.msg import Float64MultiArray

from nextstate.robot.robot import Robot
from nextstate.runtime.preflight.checks import preflight
from nextstate.runtime.preflight.survey import Endpoint, StateSample, Survey
from nextstate_benchmarks.suites.harm.robots import edited

ARRAY, STATE = "std_msgs/msg/Float64MultiArray", "sensor_msgs/msg/JointState"
COPIER = Endpoint("/arm/joint_state_publisher", STATE)


def start_check(robot, namespace):
    words = ("check", "--robot", robot.path, "--namespace", namespace, "--json")
    return nextstate(*words, stdout=subprocess.PIPE)


def failed_checks(process):
    with process:
        result = json.load(process.stdout)
    assert result["ok"] == (process.returncode == 0)
    assert all(each["fix"] or each["status"] == "pass" for each in result["checks"])
    return {each["check"] for each in result["checks"] if each["status"] == "fail"}


def test_one_live_robot_passes_and_another_fails_and_neither_is_moved(tmp_path):
    safety = {"max_input_age": 2.0, "stop_action": {"kind": "trigger", "service": "brake"}}
    robot = write_robot(tmp_path / "right", rate=10, safety=safety)
    safety["stop_action"]["service"] = "absent"
    joints = [joint.model_dump() for joint in reversed(robot.spec.joints)]
    wrong = write_robot(tmp_path / "wrong", rate=500, safety=safety, joints=joints)
    options = ("--rate", 50, "--best-effort", "--habits")
    with (
        stand_in(robot, "--namespace", "good", *options, *TOLERABLE),
        stand_in(robot, "--namespace", "bad", *options, "rival", "wrong_clock"),
        Operator("/good") as good,
        Operator("/bad") as bad,
    ):
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        bad.node.create_subscription(Float64MultiArray, "in", lambda _: None, latched)
        for operator in (good, bad):
            operator.more(operator.truth, 1)
        passing, failing = map(
            failed_checks, [start_check(robot, "good"), start_check(wrong, "bad")]
        )
        assert passing == set()
        expected = {"rival_publishers", "rate", "controller", "stop_action", "qos"}
        assert failing - {"clock_offset"} == expected
        for operator in (good, bad):
            assert not any(len(message.effort) for message in operator.more(operator.truth, 15))


def states(robot, times=None, offset=0.0, names=None, position=None):
    times = np.arange(0, 2, 0.005) if times is None else times
    position, names = robot.home if position is None else position, names or robot.joints
    return [StateSample(1e9 + t, 1e9 + t + offset, names, position, np.zeros(7), []) for t in times]


@pytest.fixture
def healthy(iiwa):
    return Survey(
        domain="0",
        namespace="/",
        state_topic="/joint_states",
        command_topic="/commands",
        command_type=ARRAY,
        ended=1e9 + 2,
        samples=states(iiwa),
        state_publishers=[Endpoint("/broadcaster", STATE)],
        command_subscribers=[Endpoint("/controller", ARRAY)],
        command_publishers=[Endpoint("/monitor", ARRAY)],
        topics={"/arm/joint_states": [STATE]},
        controller={"joints": iiwa.joints},
    )


def failures(robot, survey):
    failed = [each for each in preflight(robot, survey) if each.status == "fail"]
    return {each.check: f"{each.detail} {each.fix}" for each in failed}


FAULTS = [
    ("state_topic", "/arm/joint_states", lambda r: {"samples": [], "state_publishers": []}),
    ("state_topic", "no message came", lambda r: {"samples": []}),
    ("state_topic", "a copy", lambda r: {"state_publishers": [COPIER]}),
    ("command_topic", "nothing subscribes", lambda r: {"command_subscribers": []}),
    ("command_topic", "interface", lambda r: {"command_subscribers": [Endpoint("/c", STATE)]}),
    ("rival_publishers", "/teleop", lambda r: {"command_publishers": [Endpoint("/teleop", ARRAY)]}),
    ("controller", "takes position", lambda r: {"controller": {"interface_name": "position"}}),
    ("joint_names", "have a, b", lambda r: {"samples": states(r, names=list("abcdefg"))}),
    ("joint_names", "no finite", lambda r: {"samples": states(r, position=np.full(7, np.nan))}),
    ("rate", "50 states", lambda r: {"samples": states(r, np.arange(0, 2, 0.02))}),
    ("jitter", "longest is 155", lambda r: {"samples": states(r)[:99] + states(r)[129:]}),
    ("jitter", "latches", lambda r: {"samples": states(r)[:99]}),
    ("clock_offset", "3.0000 s ahead", lambda r: {"samples": states(r, offset=3.0)}),
    (
        "limits",
        "jump",
        lambda r: {"samples": [*states(r)[:-1], *states(r, [1.995], position=0 * r.home)]},
    ),
    ("limits", "joint_2 is at 2.5", lambda r: {"samples": states(r, position=np.full(7, 2.5))}),
]


@pytest.mark.parametrize(("check", "words", "changes"), FAULTS)
def test_each_fault_fails_its_own_check(iiwa, healthy, check, words, changes):
    assert not failures(iiwa, healthy)
    failed = failures(iiwa, replace(healthy, **changes(iiwa)))
    assert list(failed) == [check]
    assert words in failed[check]


def test_a_driver_timeout_does_not_count_behind_a_forward_controller(iiwa, healthy):
    robot = edited(iiwa, safety={"stop_action": None, "driver_timeout": 0.1})
    assert not failures(robot, healthy)
    forward = {"joints": iiwa.joints, "interface_name": "effort", "is_async": False}
    assert "never times out" in failures(robot, replace(healthy, controller=forward))["stop_action"]


def test_a_gripper_with_its_own_publisher_is_no_rival(iiwa, healthy):
    samples = [*healthy.samples, StateSample(1e9 + 2, 5.0, ["finger"], [0.0], [], [])]
    publishers = [*healthy.state_publishers, Endpoint("/gripper", STATE)]
    assert not failures(iiwa, replace(healthy, samples=samples, state_publishers=publishers))


@pytest.mark.parametrize(("said", "status"), [(None, "fail"), (False, "warn"), (True, "pass")])
def test_an_iiwa_that_is_said_to_add_no_gravity_is_doubted(iiwa, healthy, said, status):
    command = iiwa.spec.command.model_copy(update={"adds_gravity": said})
    robot = Robot(iiwa.spec.model_copy(update={"command": command}), iiwa.description, iiwa.path)
    assert {f.check: f.status for f in preflight(robot, healthy)}["adds_gravity"] == status

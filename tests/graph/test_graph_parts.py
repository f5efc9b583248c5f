"""The parts of the ROS packages that need no running graph."""

import random
import time
from types import SimpleNamespace

import numpy as np
import pytest
from graph_tools import Probe, write_robot
from rclpy.node import Node
from rclpy.serialization import deserialize_message, serialize_message

from nextstate.core.errors import InputError
from nextstate.core.ticks import DIRECT, EpisodePlan, Measurement, Mode, State, Step
from nextstate.logs.reading import read_log
from nextstate_bringup import arguments, graph
from nextstate_bringup.bags import AFTER_ALARM, BEFORE_ALARM, AlarmClips, RecordedBag
from nextstate_bringup.domains import PrivateDomain
from nextstate_bringup.plan import split
from nextstate_monitor.pace import Pace
from nextstate_ros import convert, wire
from nextstate_ros.discovery import time_to_find_strangers
from nextstate_ros.parameters import declare
from nextstate_ros.settings import Settings
from nextstate_ros.turns import Turn, Turns


def steps(robot, count):
    state = State(robot.home, 0 * robot.home)
    return [
        Step(Measurement(k, k * robot.period, state), Mode.RUNNING, robot.home)
        for k in range(count)
    ]


@pytest.mark.parametrize("kind", ["effort", "velocity", "position"])
@pytest.mark.parametrize("interface", ["forward", "trajectory", "joint_state"])
def test_a_command_survives_the_wire_unless_it_is_unusable(tmp_path, kind, interface):
    robot = write_robot(tmp_path, kind, interface)

    def received(values):
        sent = serialize_message(wire.command_message(robot, np.array(values), 1.0))
        return wire.command_of(robot, deserialize_message(sent, wire.command_topic(robot).type))

    assert list(received([0.1, -2.0])) == [0.1, -2.0]
    assert received([0.1, np.nan]) is None
    assert received([0.1]) is None


def test_an_endless_plan_survives_as_text():
    plan = EpisodePlan(seed=np.int64(3), layers=DIRECT)
    assert convert.plan_of(convert.plan_text(plan)) == plan
    with pytest.raises(InputError, match="seed"):
        convert.plan_of('{"seed": "three"}')


def test_lockstep_restores_the_order_however_topics_overtake_each_other():
    order = [(t, k) for k in range(25) for t in Turn if t is not Turn.ESTIMATE or k % 10 == 9]
    turns, taken = Turns(lockstep=True), []
    receive = {t: turns.take(t, lambda m, t=t: taken.append((t, m.tick.number))) for t in Turn}
    queues = {turn: [k for t, k in order if t is turn] for turn in Turn}
    for turn in random.Random(0).sample([t for t, _ in order], len(order)):
        receive[turn](SimpleNamespace(tick=SimpleNamespace(number=queues[turn].pop(0))))
    assert taken == order


def test_text_reaches_a_node_as_text():
    texts = [
        "007",
        "1e3",
        "true",
        "y",
        "null",
        "[a]",
        "a: b # c",
        "'\"\\",
        "é 机器人🤖",
        "a:=b",
        "",
    ]
    with Probe() as probe:
        for text in texts:
            words = graph.MONITOR.ros_arguments(Settings("iiwa", model=text), "")
            node = Node("reader", cli_args=["--ros-args", *words], context=probe.node.context)
            assert declare(node, ["model"]).model == text
            node.destroy_node()


def test_only_the_bridge_is_told_the_gap():
    nodes = [node for stage in graph.stages(Settings(simulated=True)) for node in stage]
    assert [node for node in nodes if "gap" in node.parameters] == [graph.BRIDGE]


@pytest.mark.parametrize(
    ("target", "word", "message"),
    [
        ("sim", "robot=iiwa", "Accepted: name:=value"),
        ("sim", "robot:=iiiwa", "neither a robot file nor a shipped robot"),
        ("sim", "engine:=bullet", "Accepted: pybullet, mujoco, gazebo"),
        ("sim", "gap:=absent.yaml", "Accepted: none, demo, or a gap file"),
        ("sim", "task:=dance", "task: got 'dance'. Accepted: hold, exercise"),
        ("sim", "seed:=-1", "seed: got '-1'"),
        ("sim", "lockstep:=maybe", "Accepted: true, false"),
        ("sim", "namespace:=1st", "namespace: got '1st'"),
        ("sim", f"record:={__file__}", "already exists"),
        ("sim", f"record:={__file__}/bag", "no writable folder"),
        ("hardware", "gap:=demo", "gap: is no argument here"),
        ("hardware", "seed:=1", "robot: is missing"),
    ],
)
def test_a_wrong_argument_is_named(target, word, message):
    with pytest.raises(InputError, match=message):
        arguments.resolve(target, split([word]))


@pytest.mark.parametrize(
    ("changes", "field"),
    [({"command": {"kind": "effort"}}, "adds_gravity"), ({"floating_base": True}, "floating_base")],
)
def test_hardware_refuses_a_robot_that_simulation_takes(tmp_path, changes, field):
    given = {"robot": str(write_robot(tmp_path, **changes).path)}
    assert arguments.resolve("sim", given)[0].simulated
    with pytest.raises(InputError, match=field):
        arguments.resolve("hardware", given)


def test_a_domain_in_use_is_not_handed_out(domain, monkeypatch):
    spare = PrivateDomain()
    monkeypatch.setattr("nextstate_bringup.domains._DOMAINS", [domain.id, spare.id])
    with pytest.raises(InputError, match="in use"):
        PrivateDomain()
    spare.close()


def test_only_the_reserved_domain_is_spared_the_wait_for_an_announcement(domain, monkeypatch):
    assert time_to_find_strangers() == 0
    with monkeypatch.context() as patch:
        patch.setenv("ROS_DOMAIN_ID", str(domain.id + 1))
        assert time_to_find_strangers() > 3
        patch.setattr("os.environ", {})
        assert time_to_find_strangers() > 3


def test_a_failing_bag_is_reported_once_and_raises_nothing(iiwa, tmp_path):
    (tmp_path / "file").touch()
    reports = []
    bag = RecordedBag(tmp_path / "file" / "bag", iiwa, reports.append)
    for step in steps(iiwa, 3):
        bag.write(step)
    bag.close()
    assert len(reports) == 1
    assert "recording FAILED" in reports[0]


def test_a_clip_holds_the_seconds_around_its_alarm(iiwa, tmp_path):
    clips, run = AlarmClips(tmp_path, iiwa, pytest.fail), steps(iiwa, 1500)
    for step in run[:1000]:
        clips.write(step)
    folder = clips.on_alarm("change")
    for step in run[1000:]:
        clips.write(step)
    ticks = read_log(folder, iiwa).tick
    assert (ticks[0], ticks[-1] + 1) == (1000 - 100 * BEFORE_ALARM, 1000 + 100 * AFTER_ALARM)


def test_a_machine_that_falls_behind_is_told_a_rate_that_it_can_keep(monkeypatch):
    def verdict(interval, delay):
        pace = Pace(0.01)
        for tick in range(100):
            pace.on_state(tick, tick * interval)
            monkeypatch.setattr(time, "monotonic", lambda tick=tick: tick * interval + delay)
            pace.on_answer(tick, False)
        monkeypatch.undo()
        assert pace.is_known
        return pace.overload()

    assert verdict(0.01, 0.006) is None
    assert "rate: 50 " in verdict(0.015, 0.009)
    assert "rate: 25 " in verdict(0.01, 0.015)

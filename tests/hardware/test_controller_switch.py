"""The stop action's client, against a stand-in for the controller manager."""

from contextlib import closing
from types import SimpleNamespace

import pytest

pytest.importorskip("controller_manager_msgs", reason="controller_manager_msgs has no wheel")

from graph_tools import Command, Probe, is_gone, write_robot
from manager_stand_in import FROM_LAST_COMMAND, ManagerStandIn
from rclpy.parameter import Parameter
from stand_in_tools import Operator, stand_in
from std_msgs.msg import Float64MultiArray

from nextstate_bringup.surveying import _stop_problem
from nextstate_monitor.stop_action import StopCaller
from nextstate_ros import stop_check

SWITCH = {
    "kind": "switch_controller",
    "service": "controller_manager/switch_controller",
    "activate": ["hold"],
    "deactivate": ["ours"],
}


class Bench:
    def __init__(self, probe, manager):
        self.probe, self.manager, self.stop = probe, manager, StopCaller(probe.node)

    def verify(self):
        self.stop.verify()
        assert self.stop.problem  # nothing passes before the answers are in
        self.probe.until(lambda: not self.stop.is_verifying)
        return self.stop.problem

    def call_until(self, condition):
        self.probe.until(lambda: self.stop.call("test") or condition())

    def call_until_failure(self, words):
        self.call_until(lambda: words in (self.stop.failure or ""))


def write_switching_robot(folder):
    command = {"topic": "ours/commands", "adds_gravity": False}
    return write_robot(
        folder, command=command, safety={"max_input_age": 2.0, "stop_action": SWITCH}
    )


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setattr(stop_check, "_ANSWER_TIME", 60.0)  # for a busy machine
    robot = write_switching_robot(tmp_path)
    with Probe("/lab") as probe, closing(ManagerStandIn(probe, robot.joints)) as manager:
        probe.node.robot, probe.node.settings = robot, SimpleNamespace(simulated=False)
        yield Bench(probe, manager)


def test_each_verification_looks_afresh_and_switches_nothing(bench):
    manager = bench.manager
    assert bench.verify() is None
    manager.hold.set_parameters([Parameter(FROM_LAST_COMMAND, value=True)])
    assert "would jump" in bench.verify()
    manager.states[1].is_available = False
    assert "shoulder/velocity" in bench.verify()
    assert _stop_problem(bench.probe, bench.probe.node.robot) == bench.stop.problem
    del manager.controllers["hold"]
    assert "hold is not loaded" in bench.verify()
    assert not manager.switches


def test_a_controller_is_found_behind_a_remapped_topic(bench, tmp_path):
    bench.probe.node.robot = write_robot(tmp_path, safety={"stop_action": SWITCH})
    assert "takes command.topic" in bench.verify()
    bench.manager.hold.create_subscription(Float64MultiArray, "in", lambda _: None, 1)
    bench.probe.until(lambda: "hold takes the commands" in bench.verify())


def test_without_a_listing_nothing_is_verified_or_confirmed(bench, monkeypatch):
    bench.manager.node.destroy_service(bench.manager.listing)
    bench.call_until_failure("not confirmed")
    assert bench.manager.active == ["hold"] and not bench.stop.has_succeeded
    monkeypatch.setattr(stop_check, "_ANSWER_TIME", 0.2)
    assert "/lab/controller_manager/list_controllers does not answer" in bench.verify()


def test_an_ok_without_a_switch_is_reported_and_retried(bench):
    stop, manager = bench.stop, bench.manager
    manager.does_nothing = True
    bench.call_until_failure("hold is not active (the switch answered ok)")
    assert stop.is_unfinished and not stop.has_succeeded
    manager.does_nothing = False
    bench.call_until(lambda: stop.has_succeeded)
    assert manager.active == ["hold"] and stop.failure is None and not stop.is_unfinished
    assert "--deactivate hold --activate ours" in bench.verify()
    stop.rearm()
    assert not stop.has_succeeded
    bench.call_until(lambda: stop.has_succeeded)  # as when the watchdog has switched already


def test_our_controller_stays_active_while_nothing_can_replace_it(bench):
    bench.manager.controllers["hold"].state = "unconfigured"
    bench.call_until_failure("hold is not active (it was refused)")
    assert bench.manager.active == ["ours"]


def test_a_half_done_switch_is_completed(bench):
    bench.manager.controllers["ours"].state = "inactive"
    bench.call_until(lambda: bench.stop.has_succeeded)
    assert bench.manager.active == ["hold"]


def test_a_graph_that_ends_leaves_the_holding_controller_active(tmp_path):
    robot = write_switching_robot(tmp_path)
    with (
        stand_in(robot),
        Operator() as operator,
        closing(ManagerStandIn(operator, robot.joints)) as manager,
        Command("hardware", robot=robot.path, layout="single") as graph,
    ):
        graph.wait_until_up()
        operator.arm()
        # A monitor that has commanded nothing calls no stop action.
        operator.until(lambda: operator.truth and len(operator.truth[-1].effort))
        assert manager.active == ["ours"]
        graph.press_ctrl_c()
        operator.until(lambda: is_gone(graph.process))
        assert manager.active == ["hold"] and "the stop action succeeded" in graph.output

"""Two simulated robots side by side in real time, under launch_pytest where it is installed."""

from contextlib import ExitStack, closing

import numpy as np
import pytest
from graph_tools import (
    HAS_LAUNCH_PYTEST,
    LAUNCH_FILES,
    Command,
    Probe,
    largest_correction,
    run_json,
    wait_for,
    write_model,
    write_robot,
)
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from nextstate_msgs.srv import LoadModel
from rcl_interfaces.msg import Log
from rclpy.qos import DurabilityPolicy, QoSProfile

from nextstate.core.errors import InputError
from nextstate.core.ticks import EpisodePlan, Outcome
from nextstate.logs.reading import read_log
from nextstate.robot.robot import load_robot
from nextstate.runtime.ros_support import attach_rig
from nextstate_ros import topics, wire

NODES = ("sim_bridge", "policy", "inverse_dynamics", "sysid", "monitor", "watchdog", "recorder")
KEPT = QoSProfile(depth=1000, durability=DurabilityPolicy.TRANSIENT_LOCAL)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("two robots")


def arguments_of(folder):
    left = write_robot(folder / "left")
    right = write_robot(folder / "right", "position", "trajectory")
    return [
        {"robot": left.path, "namespace": "left", "record": folder / "007"},
        {"robot": right.path, "namespace": "right", "seed": 1, "layout": "single"},
    ]


if HAS_LAUNCH_PYTEST:
    import launch_pytest
    from launch import LaunchDescription
    from launch.actions import GroupAction, IncludeLaunchDescription

    def include(arguments):
        texts = [(name, str(value)) for name, value in arguments.items()]
        file = str(LAUNCH_FILES / "sim.launch.py")
        return GroupAction([IncludeLaunchDescription(file, launch_arguments=texts)])

    @launch_pytest.fixture(scope="module")
    def graphs(domain, folder):
        return LaunchDescription([include(arguments) for arguments in arguments_of(folder)])

    pytestmark = pytest.mark.launch(fixture=graphs)
else:

    @pytest.fixture(scope="module", autouse=True)
    def graphs(domain, folder):
        with ExitStack() as stack:
            commands = [stack.enter_context(Command("sim", **a)) for a in arguments_of(folder)]
            yield [command.wait_until_up() for command in commands]
            for command in commands:
                command.press_ctrl_c()
            assert [command.wait() for command in commands] == [0, 0]


@pytest.fixture
def left():
    with Probe("/left") as probe:
        yield probe


@pytest.mark.parametrize("side", ["left", "right"])
def test_each_robot_arms_itself_and_follows_its_reference(folder, side):
    robot = load_robot(folder / side / "arm.yaml")
    with Probe(f"/{side}") as probe:
        steps, references = probe.collect(topics.STEP), probe.collect(topics.REFERENCE)
        commands = probe.collect(wire.command_topic(robot))
        probe.until(lambda: len(steps) >= 50 and references and commands)
    assert {step.mode for step in steps} == {"running"}
    assert references[-1].name == list(robot.joints)
    assert wire.command_of(robot, commands[-1]) is not None
    wanted = np.array([step.tick.reference_position for step in steps])
    measured = np.array([step.tick.position for step in steps])
    # How closely it follows depends on how late a busy machine sends the commands.
    assert np.corrcoef(wanted.ravel(), measured.ravel())[0, 1] > 0.5


def test_corrections_are_on_by_default(left):
    desired, steps = left.collect(topics.DESIRED), left.collect(topics.STEP)
    assert run_json("watch", "--namespace", "left")["adaptation"].startswith("on")
    left.until(lambda: len(desired) > 30 and len(steps) > 30)
    assert largest_correction(desired, steps) > 0


def test_every_node_reports_and_estimates_have_names(left):
    reports, estimates = left.collect(topics.DIAGNOSTICS), left.collect(topics.ESTIMATE)
    expected = {f"/{side}/{node}" for side in ("left", "right") for node in NODES}
    left.until(lambda: estimates and {report.status[0].name for report in reports} == expected)
    assert {"rate_hz", "latency_ms"} < {pair.key for pair in reports[-1].status[0].values}
    estimate = estimates[-1]
    assert len(set(estimate.names)) == len(estimate.values) == len(estimate.deviations)
    assert min(estimate.deviations) > 0


def test_a_model_swaps_in_without_leaving_control_and_a_damaged_one_does_not(left, folder):
    robot = load_robot(folder / "left" / "arm.yaml")
    model = write_model(folder / "model", robot)
    steps, estimates = left.collect(topics.STEP), left.collect(topics.ESTIMATE)
    left.more(steps, 3)
    for node in ("sysid", "monitor", "inverse_dynamics"):
        request = LoadModel.Request(folder=str(folder / "model"))
        assert left.call(LoadModel, f"{node}/load_model", request).message == model.id
    (folder / "model" / "model.json").write_text("{")
    answer = left.call(LoadModel, "sysid/load_model", request)
    assert not answer.success
    assert "model.json" in answer.message
    assert left.more(estimates, 2)[-1].model_id == model.id
    assert all(step.mode == "running" and len(step.command) for step in steps)


def test_stopping_one_robot_leaves_the_other_running(left):
    with Probe("/right") as right:
        assert right.trigger("monitor/stop").success
        assert not right.trigger("monitor/arm").success
        assert left.more(left.collect(topics.STEP), 3)[-1].mode == "running"
        assert right.more(right.collect(topics.STEP), 1)[-1].mode == "fallback"
        assert right.trigger("monitor/reset").success
        assert right.trigger("monitor/arm").success


def test_a_silent_node_raises_an_alarm_that_is_saved_as_a_bag(left, folder):
    def change(transition):
        request = ChangeState.Request(transition=Transition(id=transition))
        left.call(ChangeState, "inverse_dynamics/change_state", request)

    modes = left.collect(topics.MODE)
    change(Transition.TRANSITION_DEACTIVATE)
    left.until(lambda: modes and modes[-1].data == "fallback")
    change(Transition.TRANSITION_ACTIVATE)

    def is_saved():  # on a busy machine, an alarm about the delay may have come first
        bags = (read_log(file.parent) for file in folder.glob("007_alarms/*/metadata.yaml"))
        return any(bag.in_control.any() and not bag.in_control[-1] for bag in bags)

    wait_for(is_saved, "the alarm's bag")


def test_a_client_restarts_the_simulation_for_each_episode(left, folder, tmp_path):
    robot = load_robot(folder / "left" / "arm.yaml")
    desired = left.collect(topics.DESIRED)
    left.more(desired, 1)  # with the default layers
    with closing(attach_rig(robot, "left", adapting=True)) as rig:
        assert rig.resettable
        episode = rig.run_episode(EpisodePlan(seed=4, duration=1.0), tmp_path / "bag")
    assert episode.outcome is Outcome.COMPLETED
    assert episode.log.time[0] == 0
    assert episode.log.time[-1] == pytest.approx(1.0, abs=0.5)
    np.testing.assert_allclose(episode.log.position[0], robot.home)
    left.until(lambda: desired and desired[-1].tick.outcome)
    left.more(desired, 30)  # it holds still with the episode's layers
    assert {m.layers for m in desired if m.tick.episode} == {desired[0].layers}


def test_a_client_with_another_robot_is_refused(folder):
    with pytest.raises(InputError, match="command, joints: not as in"):
        attach_rig(load_robot(folder / "left" / "arm.yaml"), "right")


def test_a_simulation_falls_silent_when_a_robot_appears(folder):
    robot = load_robot(folder / "right" / "arm.yaml")
    with Probe("/right") as driver:
        steps, commands = driver.collect(topics.STEP), driver.collect(wire.command_topic(robot))
        log = driver.collect(topics.Topic("/rosout", Log, KEPT))
        driver.more(commands, 3)
        states = wire.state_topic(robot)
        driver.node.create_publisher(states.type, states.name, states.qos)
        # The monitor may notice well before the bridge does, and then gives up on a braked robot.
        while commands:
            commands.clear()
            unsent = driver.more(steps, 20)
        assert all(len(step.command) for step in unsent)
        driver.until(lambda: any("is also published by" in entry.msg for entry in log))
        assert not commands

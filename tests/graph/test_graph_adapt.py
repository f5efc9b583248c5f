"""``adapt:=shadow|off`` on real graphs. test_graph_simulation.py has the default, ``on``."""

import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import rclpy
from graph_tools import Command, Probe, largest_correction, run_json, write_robot
from rclpy.context import Context

from nextstate.control.model import Model
from nextstate.control.model_files import save_model
from nextstate.core.errors import InputError
from nextstate.core.ticks import EpisodePlan
from nextstate.runtime.dashboard import Dashboard, NodeReport
from nextstate.runtime.in_process import InProcessRig
from nextstate.runtime.ros_support import attach_rig
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate_bringup import arguments
from nextstate_ros import convert, topics
from nextstate_ros.diagnostics import WARN
from nextstate_ros.parameters import declare

GAP = Gap().plus(fx.Payload(mass=0.5))


@pytest.mark.parametrize("adapt", ["shadow", "off"])
def test_nothing_is_corrected_whatever_a_client_asks_for(adapt, tmp_path):
    robot, gap = write_robot(tmp_path), tmp_path / "gap.yaml"
    gap.write_text(GAP.to_yaml())
    given = {"robot": robot.path, "gap": gap, "adapt": adapt, "namespace": adapt}
    with Command("sim", **given, layout="single") as graph, Probe(f"/{adapt}") as probe:
        desired, steps = probe.collect(topics.DESIRED), probe.collect(topics.STEP)
        graph.wait_until_up()
        assert run_json("watch", "--namespace", adapt)["adaptation"].startswith(adapt)
        probe.until(lambda: len(desired) > 30 and len(steps) > 30)
        assert largest_correction(desired, steps) == 0
        with pytest.raises(InputError, match=f"adapt:={adapt}"):
            run_json(
                "collect", "--robot", robot.path, "--out", tmp_path / "out", "--namespace", adapt
            )
        with closing(attach_rig(robot, adapt)) as rig:
            rig.run_episode(EpisodePlan(duration=0.5), tmp_path / "bag")
        probe.until(lambda: steps[-1].tick.outcome and desired[-1].tick.outcome)
        probe.more(desired, 30)  # it holds still with the episode's layers
        assert largest_correction(desired, [step for step in steps if step.tick.episode]) == 0


def test_the_argument_takes_what_yaml_makes_of_on_and_off():
    for text, meant in (("False", "off"), ("true", "on"), ("shadow", "shadow")):
        assert arguments.resolve("sim", {"adapt": text})[0].adapt == meant
    with pytest.raises(InputError, match=r"adapt: got 'shade'\. Accepted: on, shadow, off"):
        arguments.resolve("sim", {"adapt": "shade"})


def test_so_does_the_parameter():
    def declared(text):
        words = ["--ros-args", "-p", f"adapt:={text}"]
        node = rclpy.create_node("policy", context=context, cli_args=words)
        try:
            return declare(node, ["adapt"]).adapt
        finally:
            node.destroy_node()

    rclpy.init(context=(context := Context()))
    try:
        assert [declared(text) for text in ("on", "off", "shadow")] == ["on", "off", "shadow"]
        with pytest.raises(InputError, match="parameter adapt: got '3'"):
            declared("3")
    finally:
        context.shutdown()


def test_diagnostics_warn_and_watch_shows_it_while_the_node_backs_off(tmp_path):
    """The node is told of a joint that shakes ever harder."""
    robot, model = write_robot(tmp_path), tmp_path / "model"
    # With no model it would not yet apply the corrections that could make a joint shake.
    save_model(replace(Model.untrained(robot), id="trained"), robot, model)
    node = subprocess.Popen(
        [
            *(sys.executable, "-c", "from nextstate_inverse_dynamics.node import main; main()"),
            *("--ros-args", "-p", f"robot:={robot.path}", "-p", "priority:=0"),
            *("-p", f"model:={model}"),
        ]
    )
    with node, Probe() as probe, closing(InProcessRig(robot, GAP)) as rig:
        try:
            reports = probe.collect(topics.DIAGNOSTICS)
            send_desired, send_step = (
                probe.node.create_publisher(topic.type, topic.name, topic.qos).publish
                for topic in (topics.DESIRED, topics.STEP)
            )
            probe.until(lambda: reports)
            desire, measure = rig.planner.desire, rig.target.measure
            shake = iter(0.2 * np.sin(np.arange(3000)) * np.clip(np.arange(3000) / 50 - 1, 0, 1))

            def shaken():
                state = measure()
                return replace(state, position=state.position + next(shake))

            def sent(measurement):
                send_desired(convert.desired_message(desired := desire(measurement)))
                return desired

            rig.planner.desire, rig.target.measure = sent, shaken
            for step in rig.steps(EpisodePlan(duration=30.0)):
                probe.pause(robot.period / 2)
                tick = convert.tick_message(step.measurement, step.reference)
                send_step(convert.step_message(step, tick))
                probe.pause(robot.period / 2)
                status = reports[-1].status[0]
                if status.message.startswith("backing off"):
                    break
        finally:
            node.kill()
    values = {each.key: each.value for each in status.values}
    assert status.level == WARN and status.message == values["adaptation"]
    board = Dashboard("")
    board.on_report(status.name, NodeReport(0.0, 1, status.message, values))
    assert board.summary(0.0)["adaptation"].startswith("backing off")

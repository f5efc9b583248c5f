"""The shipped robots and controller configs, and the dashboard, with no graph."""

import ast
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from rich.console import Console
from stand_in_tools import STAND_IN

from nextstate.loop.dashboard import Dashboard, Report
from nextstate.robot.robot import load_robot
from nextstate_ros.hardware import check_for_hardware

CONFIGS = Path(__file__).parents[2] / "config" / "ros2_control"


@pytest.mark.parametrize("name", ["iiwa", "iiwa_real", "xarm6"])
def test_each_shipped_robot_fits_its_controllers(name):
    robot, config = load_robot(name), yaml.safe_load((CONFIGS / f"{name}.yaml").read_text())
    check_for_hardware(robot)
    command, stop = robot.spec.command, robot.spec.safety.stop_action
    controller = command.topic.removesuffix("/commands")
    for each in (controller, *(stop.activate + stop.deactivate if stop else ())):
        assert tuple(config[f"/**/{each}"]["ros__parameters"]["joints"]) == robot.joints
    kind = config[f"/**/{controller}"]["ros__parameters"].get("interface_name", "effort")
    assert kind == command.kind


def test_the_real_iiwas_joints_turn_as_its_drivers_do():
    """The axes in kuka_lbr_iiwa_support's description, with the arm upright."""
    axes = load_robot("iiwa_real").dynamics.joint_frames(np.zeros(7))[:, :3, 2]
    y, z = np.eye(3)[1:]
    np.testing.assert_allclose(axes, [z, y, z, -y, z, y, z], atol=1e-9)


def test_the_stand_in_imports_nothing_of_ours():
    for path in (STAND_IN, STAND_IN.with_name("stand_in_arm.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert "nextstate" not in ast.unparse(node)


def screen(board, now):
    console = Console(width=80, file=sys.stdout)
    with console.capture() as captured:
        console.print(board.render(now))
    return captured.get()


def test_the_dashboard_keeps_to_its_namespace_and_forgets_a_silent_monitor():
    board = Dashboard("/left")
    values = {"mode": "caution", "reason": "[red]\x1b[2J", "rate_hz": "99.5", "missed_ticks": "2"}
    values |= {"detector": "calibrated", "detector_margin": "0.25"}
    board.on_report("/right/monitor", Report(0.0, 1, "caution", values))
    assert "Waiting for a graph" in screen(board, 1.0)
    board.on_report("/left/monitor", Report(0.0, 1, "caution", values))
    for words in ("caution", "[red] [2J", "99.5 Hz", "margin 0.25"):
        assert words in screen(board, 1.0)
    assert "monitor silent" in screen(board, 10.0)
    assert board.summary(10.0)["mode"] is None

"""``nextstate unitree bridge`` and ``nextstate unitree release``."""

import os

import typer

from nextstate.cli.commands.arming import Namespace, report
from nextstate.cli.output import JsonOption, RobotOption


def register(app: typer.Typer) -> None:
    """Add the commands."""
    group = typer.Typer(no_args_is_help=True, help="Connect to a Unitree Go2 or G1.")
    for command in (bridge, release):
        group.command()(command)
    app.add_typer(group, name="unitree")


def bridge(robot: RobotOption, namespace: Namespace = "") -> None:
    """Translate between the robot and the stack, until Ctrl-C. It moves nothing by itself."""
    from nextstate.robot.robot import load_robot
    from nextstate.runtime import ros_support
    from nextstate_unitree.models import model_of

    model_of(loaded := load_robot(robot))
    command = ros_support.node_command("nextstate_unitree", "bridge_node", loaded, namespace)
    os.execv(command[0], command)


def release(namespace: Namespace = "", json: JsonOption = False) -> None:
    """Take the motors from the vendor's controller. Refused unless the robot lies or hangs."""
    from nextstate.runtime import ros_support

    report(ros_support.trigger("unitree/release", namespace), json)

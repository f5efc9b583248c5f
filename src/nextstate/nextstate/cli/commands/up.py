"""``nextstate up``: the node graph, without ``ros2 launch``."""

from enum import Enum
from typing import Annotated

import typer


class TargetChoice(Enum):
    """What the graph controls."""

    SIM = "sim"
    HARDWARE = "hardware"


def register(app: typer.Typer) -> None:
    """Add the command."""
    app.command()(up)


def up(
    target: Annotated[TargetChoice, typer.Argument(help="A simulated robot, or a real one.")],
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME:=VALUE]...",
            help="robot, model, task (hold or exercise), adapt (on, shadow or off), record, "
            "namespace, seed, layout, priority, cpus. For sim: engine, gap, lockstep, window, "
            "start (active or passive).",
        ),
    ] = None,
) -> None:
    """Start the ROS 2 nodes, and run them until Ctrl-C.

    A simulation arms itself and moves. Hardware stays disarmed until `nextstate arm`, and a
    tracker then holds its pose.
    """
    from nextstate.runtime import ros_support

    ros_support.up(target.value, arguments or [])

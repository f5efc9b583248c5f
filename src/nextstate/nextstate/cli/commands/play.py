"""``nextstate play``."""

import math
from pathlib import Path
from typing import Annotated

import typer

from nextstate.cli import output
from nextstate.core.text import printable


def register(app: typer.Typer) -> None:
    """Add the command."""
    app.command()(play)


def play(
    file: Annotated[Path, typer.Argument(help="A table, a bag or a file from excite.")],
    robot: output.RobotOption,
    mapping: output.MappingOption = None,
    namespace: Annotated[str, typer.Option(help="The running graph's namespace.")] = "",
    json: output.JsonOption = False,
) -> None:
    """Move gently to a trajectory's start and follow it, on an armed graph.

    The exit status is 1 if the arm does not get to its end.
    """
    from nextstate.robot.robot import load_robot
    from nextstate.runtime.ros_support import play_trajectory
    from nextstate.runtime.trajectory_file import load_trajectory

    loaded = load_robot(robot)
    points = load_trajectory(file, loaded, mapping, output.note)
    error, stopped = play_trajectory(loaded, points, namespace)
    if json:
        known = None if math.isnan(error) else error
        output.print_json({"tracking_rms": known, "stopped": stopped or None})
    elif stopped:
        print(printable(f"stopped: {stopped}"))
    else:
        print(f"tracked within {1e3 * error:.2f} mrad RMS")
        output.next_step("collect", "--robot", robot, "--trajectory", file, "--out", "collection")
    raise typer.Exit(1 if stopped else 0)

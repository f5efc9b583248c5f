"""``nextstate policy adapt``."""

from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from nextstate.cli import output
from nextstate.core import extras


def adapt_command(
    robot: output.RobotOption,
    logs: Annotated[
        list[Path] | None,
        typer.Argument(help="Bags or tables. With none, it learns on the running graph."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="A new folder. The default is the run's, with -adapted.")
    ] = None,
    seconds: Annotated[
        float, typer.Option(min=2.0, max=3600.0, help="Of exploring on the running graph.")
    ] = 30.0,
    episode: Annotated[
        float, typer.Option(min=1.0, max=600.0, help="Seconds of each episode. A trial has twice.")
    ] = 5.0,
    despite_stops: Annotated[
        bool, typer.Option("--despite-stops", help="Explore on where the monitor stops the policy.")
    ] = False,
    direct: Annotated[
        bool, typer.Option("--direct", help="Do not compare with the inverse model on the old one.")
    ] = False,
    mapping: output.MappingOption = None,
    namespace: Annotated[str, typer.Option(help="The running graph's.")] = "",
    json: output.JsonOption = False,
) -> None:
    """Let a trained policy learn from the robot, and keep the result only if it is better."""
    extras.require("rl", "policy adapt")
    from nextstate.core.errors import InputError
    from nextstate.learning.logged_base import with_estimated_base
    from nextstate.logs.reading import read_log
    from nextstate.rl.adapting import Adaptation, Schedule
    from nextstate.robot.robot import load_robot
    from nextstate.runtime.ros_support import attach_rig

    if not logs and not seconds >= 2 * episode:
        raise InputError(
            f"--seconds: got {seconds:g}. Accepted: at least two episodes of {episode:g}"
        )
    given = load_robot(robot)
    read = [with_estimated_base(read_log(path, given, mapping), given) for path in logs or []]
    for log in read:
        for note in log.notes:
            output.progress(f"note: {log.source}: {note}")
    run = given.path.parent
    adaptation = Adaptation(
        given, out or run.with_name(f"{run.name}-adapted"), read, output.progress, direct
    )
    if read:
        summary = adaptation.from_logs()
    else:
        with closing(attach_rig(given, namespace)) as rig:
            summary = adaptation.on_robot(rig, Schedule(seconds, episode, despite_stops))
    (output.print_json if json else _print)(summary)


def _print(summary: dict[str, Any]) -> None:
    measure = {
        "robot": "Reward per tick on the robot",
        "simulator": "Return in a simulator fitted to the logs, and not yet on the robot",
    }[summary["judged_on"]]
    if summary["after"] is not None:
        print(f"{measure}: {summary['before']:.4g} before, {summary['after']:.4g} after")
    if stops := summary.get("stopped_episodes"):
        print(f"Episodes that were stopped early: {stops}")
    if summary["kept"]:
        print(f"Kept. {summary['robot']} runs the adapted policy.")
        if "with_inverse_model" not in summary:
            print("It was not compared with the old policy under the inverse model.")
    else:
        print(f"Not kept: {summary['reason']}. {summary['robot']} runs the policy as it was.")

"""``nextstate detect``: the monitor's change detector over a log."""

from pathlib import Path
from typing import Annotated

import typer

from nextstate.cli.output import JsonOption, MappingOption, RobotOption, print_json, print_table
from nextstate.core.text import printable


def register(app: typer.Typer) -> None:
    """Add the command."""
    app.command()(detect)


def detect(
    log: Annotated[Path, typer.Argument(help="A bag or a table.")],
    robot: RobotOption,
    model: Annotated[
        Path | None, typer.Option(help="A model of the robot as it should behave.")
    ] = None,
    mapping: MappingOption = None,
    json: JsonOption = False,
) -> None:
    """Find where in a log the robot changed, or departs from a model."""
    from nextstate.control.model_files import load_model
    from nextstate.learning.logged_base import with_estimated_base
    from nextstate.logs.reading import read_log
    from nextstate.robot.robot import load_robot
    from nextstate.safety.detection.replay import summarise_changes

    loaded = load_robot(robot)
    frozen = None if model is None else load_model(model, loaded)
    read = with_estimated_base(read_log(log, loaded, mapping), loaded)
    result = summarise_changes(loaded, frozen, read)
    if json:
        print_json(result)
        return
    changes, seconds = result["changes"], result["seconds"]
    print(f"{len(changes)} alarm(s) in {seconds:.1f} s. Times are from the log's first sample.")
    if changes:
        print_table(
            ("alarm (s)", "change (s)", "what"),
            (
                (f"{each['time']:.2f}", f"{each['change_time']:.2f}", printable(each["message"]))
                for each in changes
            ),
        )
    if frozen is None or frozen.calibration is None:
        print("The detector calibrated itself, so it saw little in the first seconds of motion.")

"""``nextstate inspect``: what a log holds and what is wrong with it."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nextstate.cli.output import JsonOption, MappingOption, next_step, print_json, print_table
from nextstate.core.text import printable

if TYPE_CHECKING:
    from nextstate.logs.health import JointHealth, SampleTiming
    from nextstate.logs.inspection import Inspection


def register(app: typer.Typer) -> None:
    """Add the command."""
    app.command()(inspect)


def inspect(
    log: Annotated[Path, typer.Argument(help="A bag's folder or file, or a table.")],
    robot: Annotated[
        str | None, typer.Option(help="Judge the log for this shipped robot or robot file.")
    ] = None,
    mapping: MappingOption = None,
    json: JsonOption = False,
) -> None:
    """Say what a log holds, and what is wrong with it."""
    from nextstate.logs.inspection import inspect_log
    from nextstate.robot.robot import load_robot
    from nextstate.sysid.audit.auditing import causes_and_mends

    found = inspect_log(log, load_robot(robot) if robot else None, mapping, causes_and_mends)
    if json:
        print_json(asdict(found))
    else:
        _show(found)
        if robot and found.trainable and not load_robot(robot).has_contacts:
            next_step("gap", log, "--robot", robot, *(["--mapping", mapping] if mapping else []))


def _show(found: "Inspection") -> None:
    table = found.format == "table"
    contents = f"{found.messages} rows" if table else f"{found.messages} messages ({found.format})"
    print(printable(f"{found.log}: {contents}"))
    if found.topics:
        print_table(
            ("topic", "type", "messages", "Hz"),
            [
                (printable(t.name), printable(t.type), str(t.messages), _short(t.rate))
                for t in found.topics
            ],
        )
    if found.timing:
        print(f"{_timing_line(found.timing)}; signals: {', '.join(found.joints[0].nans)}")
        header = ("joint", "lowest", "highest", "NaNs", "wraps", "saturated")
        print_table(header, map(_joint_row, found.joints))
    for label, lines in (("note", found.notes), ("problem", found.problems)):
        for line in lines:
            print(printable(f"{label}: {line}"))
    for line in (found.verdict, *found.mends):
        print(printable(line))


def _timing_line(timing: "SampleTiming") -> str:
    line = f"{timing.samples} samples over {timing.duration:.4g} s"
    if timing.rate and timing.jitter is not None:
        line += f" at {timing.rate:.4g} Hz, jitter {1e3 * timing.jitter:.2f} ms"
    return line


def _joint_row(joint: "JointHealth") -> list[str]:
    counts = [str(sum(joint.nans.values())), str(joint.wraps), f"{joint.saturation:.1%}"]
    return [printable(joint.name), _short(joint.lowest), _short(joint.highest), *counts]


def _short(value: float | None) -> str:
    return "-" if value is None else f"{value:.4g}"

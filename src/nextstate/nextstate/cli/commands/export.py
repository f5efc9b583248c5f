"""``nextstate export``: the identified robot, for the user's own trainer."""

from pathlib import Path
from typing import Annotated, Any

import typer

from nextstate.cli import output
from nextstate.core.text import printable

_SHOWN = ("motor_gain", "armature", "friction", "viscous")


def register(app: typer.Typer) -> None:
    """Add the command."""
    app.command()(export)


def export(
    model: Annotated[Path, typer.Argument(help="A folder from identify or train.")],
    robot: output.RobotOption,
    to: Annotated[str, typer.Option(metavar="TRAINER", help="mjlab, isaaclab or playground.")],
    out: Annotated[Path, typer.Option(help="The folder to create.")],
    json: output.JsonOption = False,
) -> None:
    """Write the identified robot, its delay and randomisation ranges for another trainer."""
    from nextstate.robot.robot import load_robot
    from nextstate.sysid.export import folder

    result = folder.export(model, load_robot(robot), to, out)
    for warning in result["warnings"]:
        output.progress(f"warning: {printable(warning)}")
    if json:
        output.print_json(result)
        return
    output.print_table(
        ("joint", *(name.replace("_", " ") for name in _SHOWN)),
        (
            (printable(name), *(_span(joint[key]) for key in _SHOWN))
            for name, joint in result["joints"].items()
        ),
    )
    for name, body in result["bodies"].items():
        if body["changed"]:
            print(f"{printable(name)}: {_span(body['mass'])} kg")
    print(f"Delay: {_span(result['delay'], 1e3)} ms, and a lag of {1e3 * result['lag']:.3g} ms")
    if result["left_out"]:
        print(f"Left out, since the trainer has no place for it: {', '.join(result['left_out'])}")
    print(f"Wrote {out}. The top of {result['module']} says how to use it.")


def _span(entry: dict[str, Any], unit: float = 1.0) -> str:
    low, high = entry["range"]
    return f"{unit * low:.3g} to {unit * high:.3g}"

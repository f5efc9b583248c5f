"""``nextstate init``: a robot file from a URDF, xacro or MJCF description."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from nextstate.cli.output import JsonOption, next_step, pairs, print_json
from nextstate.core.errors import InputError
from nextstate.core.files import refuse_existing, write_atomically
from nextstate.core.text import printable


class CommandChoice(Enum):
    """The kinds of command that a robot can take."""

    EFFORT = "effort"
    VELOCITY = "velocity"
    POSITION = "position"


def register(app: typer.Typer) -> None:
    """Add the command."""
    app.command()(init)


def init(
    description: Annotated[
        str, typer.Argument(help="A URDF, xacro or MJCF file, or package://NAME/PATH.")
    ],
    out: Annotated[Path, typer.Option(help="The robot file to write. It must not exist yet.")],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="NAME:=VALUE", help="Xacro arguments.")
    ] = None,
    package: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=DIR", help="Where a package is. May be repeated."),
    ] = None,
    command: Annotated[
        CommandChoice, typer.Option(help="What the robot accepts.")
    ] = CommandChoice.EFFORT,
    json: JsonOption = False,
) -> None:
    """Write a robot file for a description, and say what was assumed."""
    from nextstate.robot.drafting.robot_file import draft_robot_file

    if out.is_dir():
        raise InputError(f"--out: {out} is a folder. Accepted: a new file, such as robot.yaml")
    refuse_existing(out)
    args = pairs(arguments or [], ":=", "xacro argument", "NAME:=VALUE")
    packages = pairs(package or [], "=", "--package", "NAME=DIR")
    draft = draft_robot_file(description, out, args, packages, command.value)
    write_atomically(out, draft.text())
    joints = [joint.name for joint in draft.spec.joints]
    if json:
        print_json(
            {
                "robot_file": str(out),
                "joints": joints,
                "floating_base": draft.spec.floating_base,
                "assumptions": draft.assumptions,
            }
        )
        return
    print(printable(f"Wrote {out} with {len(joints)} joint(s): {', '.join(joints)}"))
    print("Assumed:", *(printable(line) for line in draft.assumptions), sep="\n- ")
    if command is CommandChoice.EFFORT and draft.spec.command.adds_gravity is None:
        print("Before running on hardware, set command.adds_gravity in the file.")
    next_step("simulate", "--robot", out)

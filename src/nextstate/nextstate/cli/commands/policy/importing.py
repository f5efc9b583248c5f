"""``nextstate policy import`` and ``nextstate policy check``."""

from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nextstate.cli.output import JsonOption, RobotOption, pairs, print_json, print_table, progress
from nextstate.core import extras
from nextstate.core.text import printable

if TYPE_CHECKING:
    from nextstate.policy.importers.checking import Check


class Interface(Enum):
    """A robot file's ``command.interface``."""

    FORWARD = "forward"
    IMPEDANCE = "impedance"


def import_command(
    policy: Annotated[
        Path,
        typer.Argument(
            metavar="POLICY", help="An ONNX or TorchScript file, or a LEAPP bundle's YAML."
        ),
    ],
    description: Annotated[
        str, typer.Option(metavar="FILE", help="The URDF, xacro or MJCF that it was trained on.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write. It must be new.")],
    config: Annotated[
        list[Path] | None,
        typer.Option(
            "--config",
            "--deploy",
            metavar="YAML",
            help="A file that describes the policy, if it is not in its usual place. "
            "May be repeated.",
        ),
    ] = None,
    encoder: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A network whose output the policy takes.")
    ] = None,
    vecnormalize: Annotated[
        Path | None,
        typer.Option(metavar="PKL", help="Stable-Baselines3's normaliser, if the export lacks it."),
    ] = None,
    trust_torchscript: Annotated[
        bool,
        typer.Option(
            "--trust-torchscript", help="Run a TorchScript file's code once, to convert it to ONNX."
        ),
    ] = False,
    interface: Annotated[
        Interface,
        typer.Option(help="How the robot takes commands: forward, or impedance as a Unitree does."),
    ] = Interface.FORWARD,
    term: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=ENTRY",
            help="What an observation term is: file.py:function, module:function or a built-in "
            "term. May be repeated.",
        ),
    ] = None,
    json: JsonOption = False,
) -> None:
    """Make a runnable robot from an exported policy, and say whether it behaves."""
    from nextstate.policy.importers.importer import import_policy

    terms = pairs(term or [], "=", "--term", "NAME=file.py:function")
    convert = _convert if trust_torchscript else None
    extras = encoder, vecnormalize, convert, interface is Interface.IMPEDANCE
    imported = import_policy(policy, description, out, config or (), terms, *extras)
    if json:
        print_json(imported.summary())
    else:
        print(printable(f"Wrote {imported.check.robot.path}"))
        print("Assumed:", *(printable(line) for line in imported.assumptions), sep="\n- ")
        _print_check(imported.check)
    _warn(imported.check)


def check_command(robot: RobotOption, json: JsonOption = False) -> None:
    """Roll a learned policy out in its source simulator. Exits with 1 unless it behaves."""
    from nextstate.policy.importers.checking import check_policy
    from nextstate.robot.robot import load_robot

    check = check_policy(load_robot(robot))
    if json:
        print_json(check.summary())
    else:
        _print_check(check)
    _warn(check)
    if not (check.verdict and check.verdict.behaves):
        raise typer.Exit(1)


def _convert(source: Path, target: Path) -> None:
    extras.require("train", "converting TorchScript")
    from nextstate.rl.torchscript import convert

    convert(source, target)


def _print_check(check: "Check") -> None:
    terms = check.summary()["observations"]
    rows = [(printable(term["term"]), str(term["size"]), str(term["history"])) for term in terms]
    print_table(("observation", "size", "history"), rows)
    if (verdict := check.verdict) is None:
        return
    if verdict.asked:
        stages = zip(verdict.asked, verdict.measured, strict=True)
        print_table(
            ("asked (m/s, m/s, rad/s)", "measured"),
            (["  ".join(f"{value:5.2f}" for value in each) for each in stage] for stage in stages),
        )
    if verdict.behaves:
        run = f"{verdict.seconds:g} s in {check.robot.source_engine}"
        caveat = "" if verdict.is_judged else " It has no task that this rollout can score."
        print(f"The policy behaves: nothing went wrong over {run}.{caveat}")


def _warn(check: "Check") -> None:
    for warning in check.warnings:
        progress(f"warning: {printable(warning)}")

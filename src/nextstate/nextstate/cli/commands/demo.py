"""``nextstate demo``."""

from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from nextstate.cli import output


def register(app: typer.Typer) -> None:
    """Add the command."""
    app.command()(demo)


def demo(
    engine: Annotated[str, typer.Option(help="The target: pybullet, mujoco, gazebo.")] = "pybullet",
    seed: Annotated[int, typer.Option(min=0, max=2**31, help="Draws gap and trajectories.")] = 0,
    out: Annotated[Path | None, typer.Option(help="A new folder. [default: demo-N]")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="One round, and short scoring.")] = False,
    in_process: Annotated[bool, typer.Option("--in-process", help="Do without ROS.")] = False,
    json: output.JsonOption = False,
) -> None:
    """Show a policy failing across a reality gap, then close it."""
    from nextstate.demo.demo import FULL, QUICK, Demo
    from nextstate.report.demo import METHODS, headline

    out = out or next(path for n in count(1) if not (path := Path(f"demo-{n}")).exists())
    output.warn_if_no_network()
    size = QUICK if quick else FULL
    summary = Demo(out, engine, seed, size, output.progress).run(use_ros=not in_process)
    if json:
        output.print_json(summary)
        return
    errors = summary["tracking_rms"]
    output.print_table(
        ("method", "tracking error (mrad)"),
        ((label, f"{1e3 * errors[name]:.2f}") for name, (label, _) in METHODS.items()),
    )
    print(headline(summary))
    print("It ran " + ("over ROS 2." if summary["transport"] == "ros" else "in process, not ROS."))
    print(f"Open {out / 'report.html'}")

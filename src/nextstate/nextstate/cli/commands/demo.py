"""``nextstate demo``."""

from itertools import count
from pathlib import Path
from typing import Annotated, Any

import typer

from nextstate.cli import output
from nextstate.core import extras
from nextstate.core.errors import InputError


def register(app: typer.Typer) -> None:
    """Add the command."""
    app.command()(demo)


def demo(
    task: Annotated[str, typer.Option(help="track, peg, or reach by camera.")] = "track",
    engine: Annotated[str, typer.Option(help="The target: pybullet, mujoco, gazebo.")] = "pybullet",
    seed: Annotated[int, typer.Option(min=0, max=2**31, help="Draws gap and trajectories.")] = 0,
    out: Annotated[Path | None, typer.Option(help="A new folder. [default: demo-N]")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="One round, and short scoring.")] = False,
    in_process: Annotated[bool, typer.Option("--in-process", help="Do without ROS.")] = False,
    json: output.JsonOption = False,
) -> None:
    """Show a policy failing across a reality gap, then close it."""
    if task not in _TASKS:
        raise InputError(f"--task: got '{task}'. Accepted: {', '.join(_TASKS)}")
    out = out or next(path for n in count(1) if not (path := Path(f"demo-{n}")).exists())
    output.warn_if_no_network()
    summary, headline = _TASKS[task](out, engine, seed, quick, not in_process)
    if json:
        output.print_json(summary)
        return
    if errors := summary.get("tracking_rms"):
        from nextstate.report.demo import METHODS

        output.print_table(
            ("method", "tracking error (mrad)"),
            ((label, f"{1e3 * errors[name]:.2f}") for name, (label, _) in METHODS.items()),
        )
    print(headline)
    print("It ran " + ("over ROS 2." if summary["transport"] == "ros" else "in process, not ROS."))
    print(f"Open {out / 'report.html'}")


def _track(out: Path, engine: str, seed: int, quick: bool, ros: bool) -> tuple[dict[str, Any], str]:
    from nextstate.demo.demo import FULL, QUICK, Demo
    from nextstate.report.demo import headline

    summary = Demo(out, engine, seed, QUICK if quick else FULL, output.progress).run(ros)
    return summary, headline(summary)


def _peg(out: Path, engine: str, seed: int, quick: bool, ros: bool) -> tuple[dict[str, Any], str]:
    for extra in ("mujoco", "view"):
        extras.require(extra, "demo --task peg")
    from nextstate.demo.peg import PegDemo
    from nextstate.report.demo_peg import headline

    summary = PegDemo(out, engine, seed, quick, output.progress).run(ros)
    return summary, headline(summary)


def _reach(out: Path, engine: str, seed: int, quick: bool, ros: bool) -> tuple[dict[str, Any], str]:
    for extra in ("mujoco", "view", "train"):
        extras.require(extra, "demo --task reach")
    from nextstate.demo.reach.demo import FULL, QUICK, ReachDemo
    from nextstate.report.demo_reach import headline

    summary = ReachDemo(out, engine, seed, QUICK if quick else FULL, output.progress).run(ros)
    return summary, headline(summary)


_TASKS = {"track": _track, "peg": _peg, "reach": _reach}

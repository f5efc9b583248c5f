"""``nextstate collect``."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from nextstate.cli import output


def register(app: typer.Typer) -> None:
    """Add the command."""
    app.command()(collect)


def collect(
    robot: output.RobotOption,
    out: Annotated[Path, typer.Option(help="A new folder, or a collection to resume.")],
    rounds: Annotated[int, typer.Option(min=1, help="Rounds in all, earlier ones included.")] = 3,
    episodes: Annotated[int, typer.Option(min=1, help="Exploring episodes per round.")] = 2,
    duration: Annotated[float, typer.Option(min=2, max=3600, help="Seconds per episode.")] = 4.9,
    model: Annotated[Path | None, typer.Option(help="The model to start from and beat.")] = None,
    trajectory: Annotated[
        Path | None, typer.Option(help="A file from excite, which the exploring episodes follow.")
    ] = None,
    namespace: Annotated[str, typer.Option(help="The running graph's namespace.")] = "",
    seed: Annotated[int, typer.Option(min=0, max=2**31, help="Draws the trajectories.")] = 0,
    json: output.JsonOption = False,
) -> None:
    """Run, record, train and swap, in rounds, on a running graph."""
    from nextstate.control.model_files import load_model
    from nextstate.learning.collect import Collector, CollectSettings
    from nextstate.learning.journal import Journal
    from nextstate.robot.robot import load_robot
    from nextstate.runtime.ros_support import attach_rig
    from nextstate.sysid.excitation.cycle_file import load_cycle

    target = load_robot(robot)
    if model is not None:
        load_model(model, target)  # refuse it before anything moves
    if trajectory is not None:
        target.require_fixed_base("--trajectory", "Leave it out, and the policy explores.")
    cycle = None if trajectory is None else load_cycle(trajectory, target)
    settings = CollectSettings(rounds, episodes, duration, seed, model and model.resolve(), cycle)
    output.warn_if_no_network()
    with (
        closing(Journal(out, target.spec.name)) as journal,
        closing(attach_rig(target, namespace, adapting=True)) as rig,
    ):
        Collector(rig, target, journal, settings, output.progress).run()
    best = str(out / "model") if journal.best_model else None
    if json:
        seconds, records = (
            journal.rounds[-1].robot_seconds,
            [r.model_dump() for r in journal.rounds],
        )
        output.print_json({"model": best, "robot_seconds": seconds, "rounds": records})
        return
    output.print_table(
        ("round", "robot seconds", "direct (mrad)", "old model", "new model", "swapped in", "why"),
        (
            (
                str(r.number),
                f"{r.robot_seconds:.1f}",
                *(_error(r.tracking_rms, method) for method in ("direct", "old", "new")),
                "yes" if r.accepted else "no",
                r.reason,
            )
            for r in journal.rounds
        ),
    )
    print(f"the best model is in {best}" if best else "no new model was better")


def _error(errors: dict[str, float | None], method: str) -> str:
    if method not in errors:
        return "not run"
    return "ended early" if (error := errors[method]) is None else f"{1e3 * error:.2f}"

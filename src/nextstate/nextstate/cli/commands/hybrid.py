"""``nextstate hybrid``: networks for what a robot file's simulator still misses."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from nextstate.cli import output


def register(app: typer.Typer) -> None:
    """Add the command."""
    app.command()(hybrid)


def hybrid(
    logs: Annotated[list[Path], typer.Argument(help="Bags or tables.")],
    robot: output.RobotOption,
    out: Annotated[Path, typer.Option(help="The folder to create.")],
    mapping: output.MappingOption = None,
    engine: Annotated[str, typer.Option(help="pybullet or mujoco.")] = "pybullet",
    seed: Annotated[int, typer.Option(min=0, max=2**31, help="Draws the first weights.")] = 0,
    json: output.JsonOption = False,
) -> None:
    """Train an actuator network and a residual network around the simulator; keep what helps."""
    from nextstate.files import new_folder, refuse_existing
    from nextstate.logs.reading import read_log
    from nextstate.robot.robot import load_robot
    from nextstate.robot.robot_file import printable
    from nextstate.twin.hybrid.fitting import fit_hybrid
    from nextstate.twin.hybrid.hybrid_files import Hybrid, save_hybrid

    refuse_existing(out)
    target = load_robot(robot)
    read = [read_log(log, target, mapping) for log in logs]
    with new_folder(out) as folder:
        fit = fit_hybrid(target, read, engine, seed, output.progress)
        save_hybrid(Hybrid.of(target, fit.corrections, engine, read), folder)
    notes = [*(f"{log.source}: {note}" for log in read for note in log.notes), *fit.notes]
    for note in notes:
        output.progress(f"note: {printable(note)}")
    if json:
        networks = [asdict(attempt) for attempt in fit.attempts]
        output.print_json({"horizon_s": fit.horizon, "networks": networks, "notes": notes})
        return
    print(f"Held-out position error {fit.horizon:.2g} s ahead, in mrad or mm:")
    output.print_table(
        ("network", "without", "with", "kept"),
        (
            (a.network, f"{1e3 * a.error_without:.2f}", f"{1e3 * a.error_with:.2f}", _yes(a.kept))
            for a in fit.attempts
        ),
    )
    print(f"Wrote {out}" + ("." if fit.corrections else ", which adds nothing to the simulator."))


def _yes(kept: bool) -> str:
    return "yes" if kept else "no"

"""``nextstate hybrid``: networks for what a robot file's simulator still misses."""

from pathlib import Path
from typing import Annotated

import typer

from nextstate.cli import output
from nextstate.core import extras
from nextstate.core.text import printable


def register(app: typer.Typer) -> None:
    """Add the command."""
    app.command()(hybrid)


def hybrid(
    logs: Annotated[list[Path], typer.Argument(help="Bags or tables.")],
    robot: output.RobotOption,
    out: Annotated[Path, typer.Option(help="The folder to create.")],
    mapping: output.MappingOption = None,
    engine: Annotated[
        str | None, typer.Option(help="pybullet or mujoco. By default the source simulator.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31, help="Draws the first weights.")] = 0,
    json: output.JsonOption = False,
) -> None:
    """Train networks for what the simulator still misses."""
    extras.require("train", "hybrid")
    from nextstate.core.files import new_folder, refuse_existing
    from nextstate.learning.hybrid.fitting import fit_hybrid
    from nextstate.learning.offline_logs import audited_robot, read_logs
    from nextstate.robot.robot import load_robot
    from nextstate.sysid.gap.hybrid.hybrid_files import Hybrid, save_hybrid

    refuse_existing(out)
    target = load_robot(robot)
    read = read_logs(logs, target, mapping)
    supported = audited_robot(target, read)
    engine = engine or supported.source_engine
    with new_folder(out) as folder:
        fit = fit_hybrid(supported, read, engine, seed, output.progress)
        save_hybrid(Hybrid.of(target, fit.corrections, engine, read), folder)
    notes = [*(f"{log.source}: {note}" for log in read for note in log.notes), *fit.notes]
    for note in notes:
        output.progress(f"note: {printable(note)}")
    kept = [each.kind for each in fit.corrections]
    if json:
        held_out = {"horizon_s": fit.horizon, "position_rms": fit.errors}
        output.print_json({"kept": kept, "held_out": held_out, "notes": notes})
        return
    print(f"Held-out position error {fit.horizon:.2g} s ahead:")
    rows = ((name, f"{1e3 * error:.2f}") for name, error in fit.errors.items())
    output.print_table(("model", "mrad or mm"), rows)
    print(f"Kept: {' and '.join(kept) or 'nothing, since neither network helps'}. Wrote {out}.")

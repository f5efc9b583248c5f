"""``nextstate collect``."""

from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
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
    model: Annotated[
        Path | None,
        typer.Option(help="The model to beat, if not the one that the graph was started with."),
    ] = None,
    trajectory: Annotated[
        Path | None, typer.Option(help="A table, a bag or a file from excite, to explore along.")
    ] = None,
    mapping: output.MappingOption = None,
    namespace: Annotated[str, typer.Option(help="The running graph's namespace.")] = "",
    seed: Annotated[int, typer.Option(min=0, max=2**31, help="Draws the trajectories.")] = 0,
    json: output.JsonOption = False,
) -> None:
    """Run, record, train and swap, in rounds, on a running graph."""
    from nextstate.control.model_files import load_model
    from nextstate.learning.collect import Collector, CollectSettings
    from nextstate.learning.journal import Journal
    from nextstate.policy.motion.planning import TrajectoryPlanner
    from nextstate.policy.motion.replay import replay_time, save_path
    from nextstate.robot.robot import load_robot
    from nextstate.runtime.ros_support import attach_rig
    from nextstate.runtime.trajectory_file import load_trajectory
    from nextstate.sysid.excitation.cycle_file import is_cycle_file, load_cycle

    target = load_robot(robot)
    if model is not None:
        load_model(model, target)  # refuse it before anything moves
    if trajectory is not None:
        target.require_fixed_base(
            "--trajectory",
            "Leave it out, or hang the robot up and use the robot file from `excite`.",
        )
    settings = CollectSettings(rounds, episodes, duration, seed, model and model.resolve())
    with ExitStack() as stack:
        if trajectory is not None and is_cycle_file(trajectory):
            settings = replace(settings, cycle=load_cycle(trajectory, target))
        elif trajectory is not None:
            path = TrajectoryPlanner(target).checked(
                load_trajectory(trajectory, target, mapping, output.note)
            )
            file = Path(stack.enter_context(TemporaryDirectory()), "path.npz")
            save_path(path, file)
            settings = replace(settings, path=(file, replay_time(target, path)))
        output.warn_if_no_network()
        journal = stack.enter_context(closing(Journal(out, target.spec.name)))
        rig = stack.enter_context(closing(attach_rig(target, namespace, adapting=True)))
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
        ("round", "robot seconds", "direct (mrad)", "old model", "new model", "swapped in"),
        (
            (
                str(r.number),
                f"{r.robot_seconds:.1f}",
                *(_error(r.tracking_rms, method) for method in ("direct", "old", "new")),
                "yes" if r.accepted else "no",
            )
            for r in journal.rounds
        ),
    )
    print(f"the best model is in {best}" if best else "no new model was better")
    if best:
        target_kind = "sim" if rig.resettable else "hardware"
        output.next_step("up", target_kind, f"robot:={robot}", f"model:={best}")


def _error(errors: dict[str, float | None], method: str) -> str:
    if method not in errors:
        return "not run"
    return "ended early" if (error := errors[method]) is None else f"{1e3 * error:.2f}"

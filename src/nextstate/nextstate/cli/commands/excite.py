"""``nextstate excite``: a trajectory that makes a robot's parameters easy to identify."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nextstate.cli import output
from nextstate.core.errors import InputError
from nextstate.core.text import printable

if TYPE_CHECKING:
    from nextstate.robot.robot import Robot


def register(app: typer.Typer) -> None:
    """Add the command."""
    app.command()(excite)


def excite(
    robot: output.RobotOption,
    out: Annotated[Path, typer.Option(help="The trajectory file to create.")],
    amplitude: Annotated[
        float | None,
        typer.Option(help="The most rad or m from home. By default the robot's policy.amplitude."),
    ] = None,
    scene: Annotated[
        Path | None, typer.Option(help="A scene file, in place of the robot file's.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31, help="Draws the first guess.")] = 0,
    json: output.JsonOption = False,
) -> None:
    """Design a trajectory that identifies well, for collect."""
    from nextstate.core.files import refuse_existing, write_atomically
    from nextstate.policy.tracking.workspace import workspace_of
    from nextstate.robot.robot import load_robot
    from nextstate.sysid.excitation.cycle_file import save_cycle
    from nextstate.sysid.excitation.design import design_cycle
    from nextstate.sysid.excitation.hanging_file import hanging_robot_file, with_described_limits
    from nextstate.sysid.offline.support import held

    refuse_existing(out)
    if out.is_dir():
        raise InputError(f"--out: {out} is a folder. Accepted: a new file, such as cycle.yaml")
    given = load_robot(robot)
    given = with_described_limits(given) if given.has_free_base else given
    target = held(given)
    # A walker's own file would start its policy, and not the tracker.
    hanging = out.with_name(f"{out.stem}_hanging.yaml") if given.has_free_base else None
    if hanging:
        refuse_existing(hanging)
    if scene is not None:
        target = target.in_scene(scene)
    amplitude = target.spec.policy.amplitude if amplitude is None else amplitude
    if not 1e-3 <= amplitude <= 100:
        raise InputError(f"--amplitude: got {amplitude}. Accepted: 0.001 to 100 (rad or m)")
    output.progress("optimising, then checking")
    design = design_cycle(target, workspace_of(target).checker, amplitude, seed)
    save_cycle(design.cycle, target, out)
    if hanging:
        write_atomically(hanging, hanging_robot_file(given))
    verdict, warnings = design.verdict, _warnings(target)
    if scene is not None:
        warnings.append(f"collect keeps clear of {scene} only if the robot file's scene names it.")
    for warning in warnings:
        output.progress(f"warning: {printable(warning)}")
    if json:
        output.print_json(
            {
                "trajectory": str(out),
                "robot": str(hanging or robot),
                "joints": target.joints,
                "period_s": design.cycle.period,
                "base_parameters": design.parameters,
                "condition_number": {"designed": design.condition, "task": design.task_condition},
                "velocity_share": verdict.velocity_share.tolist(),
                "effort_share": verdict.effort_share.tolist(),
                "warnings": warnings,
            }
        )
        return
    shares = zip(target.joints, verdict.velocity_share, verdict.effort_share, strict=True)
    output.print_table(
        ("joint", "of velocity limit", "of effort limit"),
        ((printable(name), f"{speed:.0%}", f"{effort:.0%}") for name, speed, effort in shares),
    )
    print(
        f"Condition number over {design.parameters} base parameters: {design.condition:.1f}. "
        f"The shipped task's is {design.task_condition:.1f}.\nWrote {out}."
        + (f" Start the hanging robot with {hanging}." if hanging else "")
    )
    output.next_step(
        "collect", "--robot", hanging or robot, "--trajectory", out, "--out", "collection"
    )


def _warnings(robot: "Robot") -> list[str]:
    from nextstate.policy.tracking.workspace import workspace_of

    warnings = [f"{caveat}." for caveat in workspace_of(robot).checker.caveats()]
    if robot.spec.floating_base:
        warnings.append("The trajectory is for the robot with its base held fixed, in the air.")
    return warnings

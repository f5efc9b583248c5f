"""``nextstate identify``: a better simulator from a robot's logs."""

import json as json_text
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nextstate.cli import output
from nextstate.cli.commands.train import print_trial
from nextstate.cli.pushes import identify_object
from nextstate.core.errors import InputError
from nextstate.core.text import printable

if TYPE_CHECKING:
    from nextstate.core.arrays import Array
    from nextstate.robot.robot import Robot

_MODELS = {"description": "description", "urdf": "identified.urdf", "full": "full model"}
# Each term's heading, the factor to its unit, and its decimals.
_BY_JOINT = {
    "gain": ("gain", 1.0, 2),
    "stiffness": ("N m/rad", 1.0, 1),
    "damping": ("servo N m s", 1.0, 2),
    "rotor_inertia": ("rotor g m^2", 1e3, 1),
    "coulomb": ("dry N m", 1.0, 2),
    "viscous": ("viscous N m s", 1.0, 2),
}


def register(app: typer.Typer) -> None:
    """Add the command."""
    app.command()(identify)


def identify(
    logs: Annotated[list[Path], typer.Argument(help="Bags or tables.")],
    out: Annotated[Path, typer.Option(help="The folder to create.")],
    robot: Annotated[
        str | None, typer.Option(help="A shipped robot's name, or a robot file.")
    ] = None,
    mapping: output.MappingOption = None,
    baseline: Annotated[
        Path | None, typer.Option(help="To weigh a load: a log of the robot without it.")
    ] = None,
    payload: Annotated[
        str | None, typer.Option(metavar="LINK", help="To weigh a load: the link that carries it.")
    ] = None,
    pushed: Annotated[
        str | None,
        typer.Option("--object", metavar="NAME", help="Fit this object's friction to pushes."),
    ] = None,
    scene: Annotated[
        Path | None, typer.Option(help="With --object and tables, in place of --robot.")
    ] = None,
    json: output.JsonOption = False,
) -> None:
    """Fit a simulator's inertias, friction and motors to logs, and a model for control."""
    if pushed is not None:
        if baseline or payload:
            raise InputError("--object: it fits no robot, so leave out --baseline and --payload")
        identify_object(logs, pushed, robot, scene, mapping, out, json)
        return
    if robot is None or scene is not None:
        raise InputError("give --robot and no --scene, or --object for an object's friction")
    from nextstate.core.files import new_folder, refuse_existing
    from nextstate.learning.from_identification import identify_with_model
    from nextstate.learning.offline_logs import audited_robot, read_logs
    from nextstate.report.identification import write_report
    from nextstate.robot.robot import load_robot
    from nextstate.sysid.offline.weighing import weigh
    from nextstate.sysid.results.findings import summarise
    from nextstate.sysid.results.outputs import write_models

    if (baseline is None) != (payload is None):
        raise InputError("--baseline and --payload go together: a log without the load, and a link")
    refuse_existing(out)
    target = load_robot(robot)
    if payload is not None:
        if target.spec.floating_base:
            raise InputError(
                "--payload: it weighs an arm's load. Leave it out: a log of a floating robot "
                "walking gives the mass of its trunk, with whatever that carries"
            )
        target.locate_link(payload, "--payload")
    read, empty = (read_logs(x, target, mapping) for x in (logs, [baseline] if baseline else []))
    notes = [f"{log.source}: {note}" for log in (*read, *empty) for note in log.notes]
    if free := [each.name for each in target.surroundings.objects if each.mass and each.topic]:
        notes.append(f"this fits the robot. For friction from pushes, add --object {free[0]}")
    for note in notes:  # before the fit, since they may explain why it fails
        output.progress(f"note: {printable(note)}")
    supported = audited_robot(target, [*read, *empty])
    gears, load = _gears(mapping, target), None
    with new_folder(out) as folder:  # an unwritable place shows before the fit, not after it
        if payload is not None:
            output.progress("weighing the load")
            load = weigh(target, read, empty[0], payload, gears)
        said = [replace(log, notes=()) for log in read]
        result, more = identify_with_model(target, supported, said, gears, folder, output.progress)
        summary = summarise(result, load, notes) | more
        write_models(result, folder, target)
        write_report(result, summary, folder / "report.html")
        (folder / "summary.json").write_text(json_text.dumps(summary, indent=2) + "\n")
    _print(summary, out, json)
    if not json and (out / "model.json").is_file():
        output.next_step("up", "hardware", f"robot:={robot}", f"model:={out}")


def _gears(mapping: Path | None, robot: "Robot") -> "Array | None":
    from nextstate.logs.mapping import load_mapping
    from nextstate.sysid.offline.identification import gears_of

    return gears_of(load_mapping(mapping), robot) if mapping else None


def _print_joints(summary: dict[str, Any]) -> None:
    found = {(each["term"], each["of"]): each for each in summary["parameters"]}
    terms = [term for term in _BY_JOINT if (term, summary["joints"][0]) in found]

    def text(term: str, owner: str, unit: float, digits: int) -> str:
        value, (low, high) = found[term, owner]["value"], found[term, owner]["interval"]
        return f"{unit * value:.{digits}f} ±{unit * max(high - value, value - low):.{digits}f}"

    kept = " The robot file's servo gains were kept." if summary["given_servo"] else ""
    print(f"Found, with 95 % intervals.{kept}")
    output.print_table(
        ("joint", *(_BY_JOINT[term][0] for term in terms)),
        (
            (printable(name), *(text(t, name, *_BY_JOINT[t][1:]) for t in terms))
            for name in summary["joints"]
        ),
    )
    print(f"Delay: {text('delay', 'all', 1e3, 1)} ms")
    if trunk := summary["trunk"]:
        low, high = trunk["mass_interval"]
        described = f"described as {trunk['described_mass']:.3g}"
        print(f"Trunk: {trunk['mass']:.3g} ({low:.3g} to {high:.3g}) kg, {described}")


def _print(summary: dict[str, Any], out: Path, json: bool) -> None:

    for warning in (*summary["warnings"], *(summary["model"] or {}).get("warnings", ())):
        output.progress(f"warning: {printable(warning)}")
    if json:
        output.print_json(summary)
        return
    held_out = summary["held_out"]
    columns = zip(summary["joints"], *held_out["position_rms"].values(), strict=True)
    support = "" if summary["support"] == "fixed" else f", with the robot {summary['support']}"
    print(f"Fitted to {summary['seconds']:.1f} s of {summary['input']} and positions{support}.")
    print(f"Held-out position error {held_out['horizon_s']:.2g} s ahead, in mrad or mm:")
    output.print_table(
        ("joint", *(_MODELS[name] for name in held_out["position_rms"])),
        ((printable(name), *(f"{1e3 * e:.1f}" for e in errors)) for name, *errors in columns),
    )
    if support:
        _print_joints(summary)
    for rank, cause in enumerate(summary["causes"], 1):
        print(printable(f"Cause {rank}: {cause['cause']} ({cause['fit']})"))
    print("Left out, for want of evidence:", ", ".join(summary["left_out"]) or "nothing")
    if "payload" in summary:
        low, high = summary["payload"]["interval_kg"]
        print(f"Payload: {summary['payload_kg']:.3f} kg (95 % interval {low:.3f} to {high:.3f})")
    if model := summary["model"]:
        timing = f"delay {1e3 * model['delay_s']:.0f} ms, lag {1e3 * model['lag_s']:.0f} ms"
        print(f"The folder is also a --model for the robot file that was given: {timing}")
        print_trial(model)
    else:
        print(f"The folder is no --model: {printable(summary['why_no_model'])}")
    print(f"Wrote {out}. Start with report.html.")

"""``nextstate gap``: how wrong the simulator is, and why."""

import json as json_text
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from nextstate.cli import output
from nextstate.core.errors import InputError
from nextstate.core.text import printable

_FORMS = "gap takes one log and --robot, or two folders of images and no robot"


def register(app: typer.Typer) -> None:
    """Add the command."""
    app.command()(gap)


def gap(
    log: Annotated[Path, typer.Argument(help="A bag or a table, or a folder of images.")],
    images: Annotated[
        Path | None, typer.Argument(help="A second folder or bag of images, for the visual gap.")
    ] = None,
    robot: Annotated[
        str | None, typer.Option(help="For a log: a shipped robot's name, or a robot file.")
    ] = None,
    mapping: output.MappingOption = None,
    out: Annotated[Path | None, typer.Option(help="A folder to create, for the report.")] = None,
    engine: Annotated[
        str | None, typer.Option(help="pybullet or mujoco. By default the source simulator.")
    ] = None,
    identified: Annotated[
        Path | None, typer.Option(help="What identify made of other logs. Else gap identifies.")
    ] = None,
    hybrid: Annotated[Path | None, typer.Option(help="A hybrid twin to score as well.")] = None,
    policy: Annotated[
        str | None, typer.Option(help="'tracker': add the gap in that policy's return.")
    ] = None,
    backbone: Annotated[
        str | None,
        typer.Option(help="For images, ResNet-18's weights: a Hugging Face name or a file."),
    ] = None,
    json: output.JsonOption = False,
) -> None:
    """Measure how wrong the simulator is on a log and why, or compare two sets of images."""
    if images is not None:
        if any((robot, mapping, engine, identified, hybrid, policy)):
            raise InputError(_FORMS)
        _visual_gap(log, images, backbone, out, json)
        return
    if robot is None or backbone is not None:
        raise InputError(_FORMS)

    from nextstate.core.files import new_folder
    from nextstate.learning.offline_logs import audited_robot, read_logs
    from nextstate.logs.mapping import load_mapping
    from nextstate.report.gap import write_report
    from nextstate.robot.robot import load_robot
    from nextstate.sysid.gap.hybrid.hybrid_files import load_hybrid
    from nextstate.sysid.gap.measurement import GapRequest, measure_gap
    from nextstate.sysid.offline.identification import gears_of
    from nextstate.sysid.results.parameter_file import fitted_logs, load_parameters

    target = load_robot(robot)
    if policy not in (None, "tracker"):
        raise InputError(f"--policy: got '{policy}'. Accepted: tracker; gap runs no learned policy")
    with new_folder(out) if out else nullcontext() as folder:
        (read,) = read_logs([log], target, mapping)
        supported = audited_robot(target, [read])
        request = GapRequest(
            engine=engine,
            identified=load_parameters(identified, target) if identified else None,
            hybrid=load_hybrid(hybrid, target) if hybrid else None,
            policy=policy is not None,
            gears=gears_of(load_mapping(mapping), target) if mapping else None,
            identified_logs=fitted_logs(identified) if identified else (),
        )
        result = measure_gap(supported, read, request, output.progress)
        if folder is not None:
            (folder / "summary.json").write_text(json_text.dumps(result.summary, indent=2) + "\n")
            write_report(folder / "report.html", result)
    _print(result.summary, out, json)
    if not json:
        mapped = ["--mapping", mapping] if mapping else []
        output.next_step("identify", log, "--robot", robot, *mapped, "--out", "identified")


def _visual_gap(
    first: Path, second: Path, backbone: str | None, out: Path | None, json: bool
) -> None:
    from nextstate.core.files import new_folder
    from nextstate.report.visual_gap import rows, verdict, write_report
    from nextstate.vision_training.recipe import BACKBONE
    from nextstate.vision_training.visual_gap import gap_of_folders

    with new_folder(out) if out else nullcontext() as folder:
        result = gap_of_folders(first, second, backbone or BACKBONE, output.progress)
        if folder is not None:
            (folder / "summary.json").write_text(json_text.dumps(result.summary, indent=2) + "\n")
            write_report(folder / "report.html", result)
    if json:
        output.print_json(result.summary)
        return
    print(f"In the features of {printable(result.summary['feature_network'])}:")
    output.print_table(("", "measured", "with no gap"), rows(result.summary))
    print(verdict(result.summary))
    print(f"Wrote {out / 'report.html'}." if out else "For pictures side by side, add --out DIR.")


def _print(summary: dict[str, Any], out: Path | None, json: bool) -> None:
    from nextstate.report.gap import MODELS, figure_text, overall_rows, verdict

    for kind in ("note", "warning"):
        for text in summary[f"{kind}s"]:
            output.progress(f"{kind}: {printable(text)}")
    if json:
        output.print_json(summary)
        return
    models = [MODELS[name] for name in summary["overall"]]
    print(f"On held-out data, where multi-step is {summary['horizon_s']:.2g} s ahead:")
    output.print_table(("RMS over joints", *models), overall_rows(summary))
    errors = (scores["multi_step"] for scores in summary["by_joint"].values())
    rows = zip(summary["joints"], *errors, strict=True)
    output.print_table(
        ("multi-step (mrad)", *models),
        ((printable(name), *(figure_text(1e3 * e) for e in row)) for name, *row in rows),
    )
    print(printable(verdict(summary)))
    if found := summary.get("return"):
        print(
            f"Return: {found['simulator']:.3f} in the simulator, {found['identified']:.3f} on the "
            f"identified model. Gap {found['gap']:.3f}; the simulation lemma's bound is "
            f"{found['bound']:.3f}."
        )
        print(*(f"  {line}" for line in found["assumptions"]), sep="\n")
    print(f"Wrote {out / 'report.html'}." if out else "For plots, add --out DIR.")

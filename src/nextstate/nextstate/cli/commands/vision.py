"""``nextstate vision``: an object's pose from camera images."""

from pathlib import Path
from typing import Annotated, Any

import typer

from nextstate.cli import output
from nextstate.core.errors import InputError
from nextstate.core.text import printable


def register(app: typer.Typer) -> None:
    """Add the group of commands."""
    group = typer.Typer(
        no_args_is_help=True, rich_markup_mode=None, help="Locate an object by camera."
    )
    group.command()(train)
    group.command()(locate)
    app.add_typer(group, name="vision")


def train(
    mesh: Annotated[Path, typer.Argument(help="The object: OBJ, PLY, STL or glTF.")],
    camera: Annotated[Path, typer.Option(metavar="FILE", help="ROS's camera_info YAML.")],
    out: Annotated[Path, typer.Option(help="The folder to create.")],
    real: Annotated[
        Path | None, typer.Option(metavar="DIR", help="That camera's unlabelled images, or a bag.")
    ] = None,
    unit: Annotated[str | None, typer.Option(help="The mesh's: m, cm, mm or in.")] = None,
    colour: Annotated[
        str | None, typer.Option(help="The object's, as a name or #rrggbb, if its mesh has none.")
    ] = None,
    grey: Annotated[
        bool | None, typer.Option("--grey", help="For a mono camera. Grey --real images imply it.")
    ] = None,
    distance: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="NEAR FAR", help="From the camera, in m. By default 0.3 to 1.5."),
    ] = None,
    steps: Annotated[int | None, typer.Option(help="Of training on renders.")] = None,
    recipe: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Randomisation, alignment and training.")
    ] = None,
    start: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A model of this mesh, to go on from.")
    ] = None,
    backbone: Annotated[
        str | None, typer.Option(help="ResNet-18's weights: a Hugging Face name, a file, or none.")
    ] = None,
    threads: Annotated[int | None, typer.Option(min=1, help="By default, one a core.")] = None,
    json: output.JsonOption = False,
) -> None:
    """Train a pose estimator for an object, on renders of its mesh."""
    from nextstate.core import extras, schema
    from nextstate.core.files import new_folder, refuse_existing
    from nextstate.logs.bags.images import images_folder
    from nextstate.vision.camera import load_camera
    from nextstate.vision.images import evenly, is_grey, read_image, require_images
    from nextstate.vision_training.recipe import Recipe

    refuse_existing(out)
    files = require_images(images_folder(real, output.note)) if real else []
    if files and all(is_grey(read_image(file)) for file in evenly(files, 3)):
        grey = True
    options = {
        "colour": colour,
        "grey": grey,
        "distance": distance,
        "steps": steps,
        "backbone": backbone,
    }
    fields: dict[str, Any] = {}
    # A model goes on as it was trained, in whatever the recipe and the options leave open.
    for file in filter(None, (start and start / "recipe.yaml", recipe)):
        written = schema.validate(Recipe, schema.read_yaml(file) or {}, file)
        fields |= written.model_dump(exclude_unset=True)
    fields |= {name: value for name, value in options.items() if value is not None}
    settings = schema.validate(Recipe, fields, "vision train")
    if real is None and start is None and settings.align not in ({}, Recipe().align):
        raise InputError(f"{recipe}: align needs photographs. Give their folder as --real")
    intrinsics = load_camera(camera)
    extras.require("train", "vision train")

    from nextstate.report.visual_gap import write_report
    from nextstate.vision_training.photos import read_photos
    from nextstate.vision_training.target import read_target
    from nextstate.vision_training.trainer import use_cores
    from nextstate.vision_training.training import Start, train_model, unfinished_folder

    target, photos = read_target(mesh, intrinsics, settings, unit), read_photos(files, intrinsics)
    for note in target.notes:
        output.note(note)
    use_cores(threads)
    earlier = Start(start, trains_on=steps is not None) if start else None
    with new_folder(out) as folder, unfinished_folder(out, output.progress) as checkpoints:
        summary, gap = train_model(
            target, settings, folder, photos, earlier, output.progress, checkpoints
        )
        if gap is not None:
            write_report(folder / "gap.html", gap)
    for note in summary["notes"][len(target.notes) :]:
        output.progress(f"warning: {note}")
    if json:
        output.print_json({"model": str(out), **summary})
        return
    print(f"Wrote {out}. {out / 'renders.png'} shows what it was trained on.")
    if gap is not None:
        print(f"{out / 'gap.html'} compares that with the photographs.")
    output.next_step(
        "vision",
        "locate",
        files[0] if real and real in files[0].parents else "IMAGE",
        "--model",
        out,
    )


def locate(
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE...", help="Raw, not rectified.")],
    model: Annotated[Path, typer.Option(metavar="DIR", help="A folder from vision train.")],
    camera: Annotated[
        Path | None, typer.Option(metavar="FILE", help="camera_info, if not that of the training.")
    ] = None,
    json: output.JsonOption = False,
) -> None:
    """Give the pose of the mesh's frame in the camera's optical frame, for each image."""
    from nextstate.vision.camera import load_camera
    from nextstate.vision.images import read_image
    from nextstate.vision.locator import Locator

    locator = Locator.load(model, load_camera(camera) if camera else None)
    poses: list[dict[str, Any] | None] = []
    confidences = []
    for file in images:
        image = read_image(file)
        try:
            pose, confidence = locator.locate(image)
        except InputError as error:
            raise InputError(f"{file}: {error}") from error
        if pose is None and (problem := locator.colour_problem(image)):
            output.progress(f"warning: {printable(file.name)}: {problem}")
        confidences.append(confidence)
        fields = {name: value.tolist() for name, value in vars(pose).items()} if pose else None
        poses.append(fields and fields | {"confidence": confidence})
    if json:
        output.print_json(
            {"images": list(map(str, images)), "poses": poses, "confidences": confidences}
        )
        return
    output.print_table(
        ("image", "confidence", "position (m)", "orientation (xyzw)"),
        (
            (printable(file.name), f"{confidence:.2f}", *_cells(found))
            for file, confidence, found in zip(images, confidences, poses, strict=True)
        ),
    )


def _cells(pose: dict[str, Any] | None) -> list[str]:
    if pose is None:
        return ["absent", ""]
    return [" ".join(f"{x:6.3f}" for x in pose[key]) for key in ("position", "orientation")]

"""``nextstate scene``: from a scan to an object of a scene file."""

import itertools
import math
import os
import re
import shutil
from pathlib import Path
from typing import Annotated, Any

import typer

from nextstate.cli import output
from nextstate.core import extras
from nextstate.core.errors import InputError
from nextstate.core.text import printable

# What scanners call every file. Its folder then has the object's name.
_NAMELESS = {"model", "mesh", "scene", "textured", "textured_simple", "nontextured"}
_RESERVED = {"floor", "mounting_plane", "tool"}


def register(app: typer.Typer) -> None:
    """Add the group and its command."""
    group = typer.Typer(no_args_is_help=True, help="Build a scene file from scans.")
    group.command()(add)
    app.add_typer(group, name="scene")


def add(
    mesh: Annotated[Path, typer.Argument(help="An OBJ, PLY, STL or GLB mesh, or a point cloud.")],
    to: Annotated[Path, typer.Option(help="The scene file, which is created if absent.")],
    mass: Annotated[
        float | None, typer.Option(help="In kg. Without it the object is a fixed obstacle.")
    ] = None,
    unit: Annotated[
        str | None, typer.Option(help="m, cm, mm or in. By default the size tells m from mm.")
    ] = None,
    up: Annotated[
        str | None, typer.Option(help="The file's axis that points up: z, or y in a GLB.")
    ] = None,
    position: Annotated[
        tuple[float, float, float] | None,
        typer.Option(
            metavar="X Y Z",
            help="In m: where the file's origin goes. With --mass, the object is let down there.",
        ),
    ] = None,
    name: Annotated[str | None, typer.Option(help="By default the file's.")] = None,
    topic: Annotated[str | None, typer.Option(help="Where its pose is published.")] = None,
    json: output.JsonOption = False,
) -> None:
    """Add a scan to a scene, as an object that moves or as a fixed obstacle."""
    extras.require("scans", "scene add")
    import numpy as np

    from nextstate.core.files import new_folder, refuse_existing
    from nextstate.report.scan import write_picture
    from nextstate.robot.scans.importing import import_scan
    from nextstate.robot.scans.placing import Supports
    from nextstate.robot.scans.reading import read_scan
    from nextstate.robot.spec import scene_editing

    if mass is not None and not 0 < mass < math.inf:
        raise InputError(f"--mass: got {mass:g}. Accepted: kg, over 0")
    if position is not None and not all(abs(each) <= 20 for each in position):
        raise InputError(f"--position: got {list(position)}. Accepted: metres, up to 20")
    if to.exists() and not os.access(to, os.W_OK):
        raise InputError(f"--to: you may not write to {to}")
    scene, meshes = scene_editing.scene_or_empty(to), to.with_name(f"{to.stem}_objects")
    name = _choose_name(name, mesh, {each.name for each in scene.objects} | _RESERVED, meshes)
    folder = meshes / name
    refuse_existing(folder)
    scan = read_scan(mesh, unit, may_be_room=mass is None)
    output.progress(printable(f"importing {mesh}, in {scan.unit}"))
    at = None if position is None else np.array(position)
    found = import_scan(scan, Supports(scene, to.parent), mass, at, up)
    size = np.ptp(found.points, axis=0)
    if unit is None and scan.unit == "mm":  # no size tells a bench in cm from a toy in mm
        found.notes.append(
            f"the file names no unit, and is taken to be in mm, so {size.max():.3g} m long. "
            f"If it is {10 * size.max():.3g} m long, add it with --unit cm"
        )
    with new_folder(folder) as scratch:
        entry = found.write_meshes(scratch, f"{meshes.name}/{name}")
        entry = {"topic": topic, **entry} if topic else entry
        write_picture(scratch / "picture.png", name, found)
        text = scene_editing.with_objects(to, {name: entry})  # read anew: it may have been edited
    try:
        scene_editing.save(to, text)
    except OSError:
        shutil.rmtree(folder)
        raise
    summary = {
        "scene": str(to),
        "name": name,
        "unit": scan.unit,
        "size": size.tolist(),
        "bounds": found.bounds.tolist(),
        "parts": len(found.parts),
        **{key: entry.get(key) for key in ("mass", "center_of_mass", "inertia", "position")},
        "support": found.support or None,
        "from_file": found.from_file.tolist(),
        "picture": str(folder / "picture.png"),
        "notes": found.notes,
    }
    for note in found.notes:
        output.note(note)
    (output.print_json if json else _print)(summary)


def _choose_name(given: str | None, mesh: Path, taken: set[str], meshes: Path) -> str:
    """One that the scene does not have, and that is safe as a folder's and a simulator's."""
    if given is not None:
        if not re.fullmatch(r"\w[\w-]*", given):
            raise InputError(f"--name: got '{given}'. Accepted: letters, digits, _ and -")
        if given in taken or (meshes / given).exists():
            raise InputError(f"--name: '{given}' is taken, in the scene or in {meshes}")
        return given
    stem = mesh.absolute().parent.name if mesh.stem.lower() in _NAMELESS else mesh.stem
    stem = re.sub(r"[^\w-]+", "_", stem).strip("_-") or "scan"
    names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in taken and not (meshes / name).exists())


def _print(summary: dict[str, Any]) -> None:
    size = " x ".join(f"{each:.3g}" for each in summary["size"])
    kind = f"{summary['mass']:g} kg" if summary["mass"] else "fixed"
    support = f", on {summary['support']}" if summary["support"] else ""
    spans = ", ".join(
        f"{axis} {low:z.3f} to {high:z.3f}"
        for axis, low, high in zip("xyz", *summary["bounds"], strict=True)
    )
    lines = (
        f"Added '{summary['name']}' to {summary['scene']}: {size} m, {kind}.",
        f"It spans {spans} m{support}. Convex parts: {summary['parts']}.",
        f"Look at {summary['picture']}.",
    )
    print("\n".join(map(printable, lines)))

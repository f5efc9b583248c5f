"""Compiling an MJCF file with MuJoCo when its meshes, textures or plugins are not at hand."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from nextstate.core import extras
from nextstate.core.errors import InputError
from nextstate.robot.description import urdf
from nextstate.robot.description.urdf import Notes
from nextstate.robot.description.xml_reader import MAX_DEPTH, MAX_ELEMENTS, read_xml

MAX_INCLUDES = 200

MESHLESS_MASS = "Bodies whose mass comes from a missing mesh have a 4 cm ball's"
# None of these bears on the dynamics, and they name files and geoms that may be missing.
_UNNEEDED = ("sensor", "visual", "custom", "size", "texture", "material", "skin", "hfield")


def compile_mjcf(root: Element, path: Path, notes: Notes) -> tuple[Any, dict[str, dict[str, str]]]:
    """The ``MjModel``, and by name the URDF attributes of each mesh whose file exists."""
    spec, meshes = read_spec(root, path, notes)
    with _explained(path), warnings.catch_warnings(action="ignore"):  # of attributes that work
        return spec.compile(), meshes


def read_spec(
    root: Element, path: Path, notes: Notes, contacts: bool = False
) -> tuple[Any, dict[str, dict[str, str]]]:
    """The ``MjSpec`` and its meshes. ``contacts`` keeps pairs, whose geoms may be gone."""
    try:
        import mujoco
    except ImportError as error:
        raise extras.missing("mujoco", f"{path}: reading MJCF") from error

    # Left alone, MuJoCo prints its warnings, and writes them to the user's working directory.
    mujoco.set_mju_user_warning(logging.getLogger("mujoco").info)
    folder = path.resolve().parent
    _inline_includes(root, folder, [path.resolve()], depth=0)
    if sum(1 for _ in root.iter()) > MAX_ELEMENTS:
        raise InputError(f"{path}: too many elements. Accepted: up to {MAX_ELEMENTS}")
    _strip(root, folder)
    if not contacts:
        urdf.remove_all(root, "contact")
    with _explained(path):
        spec = mujoco.MjSpec.from_string(ElementTree.tostring(root, encoding="unicode"))
        if len(spec.bodies) > urdf.MAX_LINKS:
            raise InputError(f"{path}: too many bodies. Accepted: up to {urdf.MAX_LINKS}")
        meshes = _keep_found_meshes(spec, folder, notes)
    return spec, meshes


def whole_mjcf(path: Path) -> Element:
    """The file's XML with what it includes."""
    root = read_xml(path)
    _inline_includes(root, path.resolve().parent, [path.resolve()], depth=0)
    return root


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    import mujoco

    try:
        yield
    except (ValueError, mujoco.FatalError) as error:
        # MuJoCo's line numbers count in the text above, not in the user's file.
        lines = [line.split(", line ")[0] for line in str(error).splitlines() if line.strip()]
        raise InputError(f"{path}: not valid MJCF: {'; '.join(lines)}") from error


def _inline_includes(parent: Element, folder: Path, seen: list[Path], depth: int) -> None:
    """Replace each ``include`` by its content. ``seen`` starts with the main file."""
    if depth > MAX_DEPTH:
        raise InputError(f"{seen[0]}: nested too deeply. Accepted: up to {MAX_DEPTH} levels")
    children: list[Element] = []
    for element in parent:
        if element.tag != "include":
            _inline_includes(element, folder, seen, depth + 1)
            children.append(element)
            continue
        choices = [(base / element.get("file", "")).resolve() for base in (seen[0].parent, folder)]
        file = next((choice for choice in choices if choice.is_file()), choices[0])
        if not file.is_file():
            raise InputError(f"{seen[0]}: includes {file}, which is not a file")
        if file in seen or len(seen) > MAX_INCLUDES:
            raise InputError(
                f"{seen[0]}: cannot include {file}. Accepted: up to {MAX_INCLUDES} files, each once"
            )
        seen.append(file)
        included = read_xml(file)
        _inline_includes(included, file.parent, seen, depth + 1)
        children.extend(included)
    parent[:] = children


def _strip(root: Element, folder: Path) -> None:
    for element in list(root.iter()):
        urdf.remove_all(element, *_UNNEEDED)
        element[:] = [part for part in element if "hfield" not in part.attrib]
        element.attrib.pop("material", None)
    for model in root.findall("asset/model"):
        model.set("file", str(folder / model.get("file", "")))


def _keep_found_meshes(spec: Any, folder: Path, notes: Notes) -> dict[str, dict[str, str]]:
    found, missing = {}, set()
    for mesh in [mesh for mesh in spec.meshes if mesh.file]:
        name = mesh.name or Path(mesh.file).stem
        file = os.path.abspath(folder / spec.meshdir / mesh.file)
        if os.path.isfile(file):
            mesh.file = file
            found[name] = {"filename": file, "scale": urdf.spell(mesh.scale)}
        else:
            missing.add(name)
            spec.delete(mesh)
            notes.add("Meshes that were not found are left out", name)
    for geom in [geom for geom in spec.geoms if geom.meshname in missing]:
        body = geom.parent
        weighs = geom.density > 0 and geom.mass != 0
        if weighs and not body.explicitinertial and body.name != "world":
            notes.add(MESHLESS_MASS, body.name)
            _make_ball(geom)
        else:
            spec.delete(geom)
    return found


def _make_ball(geom: Any) -> None:
    import mujoco

    geom.meshname = ""
    geom.type = mujoco.mjtGeom.mjGEOM_SPHERE
    geom.size = [0.02, 0.0, 0.0]
    geom.contype = geom.conaffinity = 0

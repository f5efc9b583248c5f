"""A mesh or point cloud as a scanner or a CAD program wrote it, in metres."""

import io
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import trimesh

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.files import read_text

UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}
_FORMATS = ("obj", "ply", "stl", "glb", "gltf")
# These files name no unit, so the longest side has to tell. Up to the first number it is in
# metres, and from the second in millimetres. Between them it may as well be in cm or inches.
_OBJECT, _ROOM, _MILLIMETRES = 2.5, 8.0, 30.0
_SMALLEST, _LARGEST = 0.002, 40.0  # m


@dataclass(frozen=True)
class Scan:
    """In metres, with the file's own origin and axes."""

    pieces: tuple[trimesh.Trimesh, ...]  # one for each material; none in a point cloud
    points: Array  # (N, 3): the vertices, or the cloud
    unit: str  # of the file
    up: str  # the axis that points up by the format's custom: "y" or "z"

    @property
    def has_colours(self) -> bool:
        """Whether any piece has a texture or colours. One without has ``visual.kind`` None."""
        return any(piece.visual.kind for piece in self.pieces)

    @cached_property
    def surface(self) -> trimesh.Trimesh:
        """All pieces as one mesh without colours, joined where texture seams had split it."""
        bare = [trimesh.Trimesh(each.vertices, each.faces, process=False) for each in self.pieces]
        whole = trimesh.util.concatenate(bare)
        whole.merge_vertices()
        whole.update_faces(whole.unique_faces() & whole.nondegenerate_faces())
        whole.remove_unreferenced_vertices()
        return whole


def read_scan(path: Path, unit: str | None = None, may_be_room: bool = False) -> Scan:
    """Without ``unit``, the size decides between metres and millimetres, or is refused."""
    if unit is not None and unit not in UNITS:
        raise InputError(f"--unit: got '{unit}'. Accepted: {', '.join(UNITS)}")
    kind = path.suffix.lower().lstrip(".")
    if kind not in _FORMATS:
        raise InputError(f"{path}: accepted: a file that ends in .{', .'.join(_FORMATS)}")
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    found = _load(path, kind)
    pieces = [_cleaned(each) for each in found if len(getattr(each, "faces", ()))]
    pieces = [each for each in pieces if len(each.faces)]
    points = np.concatenate([np.empty((0, 3)), *(each.vertices for each in pieces or found)])
    points = points[np.isfinite(points).all(axis=1)]  # depth cameras write NaN for no return
    if len(points) < 3:
        raise InputError(f"{path}: it holds no mesh and no point cloud")
    stray = 0.0 if pieces else 0.002  # a cloud's few far points say nothing of its size
    side = float(np.ptp(np.quantile(points, [stray, 1 - stray], axis=0), axis=0).max())
    unit = unit or _unit_of(path, side, _ROOM if may_be_room else _OBJECT)
    if not _SMALLEST <= side * UNITS[unit] <= _LARGEST:
        raise InputError(
            f"{path}: in {unit} it would be {side * UNITS[unit]:.3g} m long. Check --unit. "
            f"Accepted: {_SMALLEST:g} to {_LARGEST:g} m"
        )
    scaled = tuple(each.apply_scale(UNITS[unit]) for each in pieces)
    return Scan(scaled, points * UNITS[unit], unit, "y" if kind.startswith("gl") else "z")


def _unit_of(path: Path, side: float, most_metres: float) -> str:
    if side <= most_metres:
        return "m"
    if side >= _MILLIMETRES:
        return "mm"
    raise InputError(
        f"{path}: its unit is ambiguous: the longest side is {side:.3g}. "
        f"Give --unit, as one of {', '.join(UNITS)}"
    )


def _load(path: Path, kind: str) -> list[trimesh.parent.Geometry]:
    """Each of the file's geometries, moved to where the file's nodes put it."""
    content = "\n".join(read_text(path).splitlines()).encode() if kind == "obj" else None
    beside = trimesh.resolvers.FilePathResolver(str(path))  # for materials and textures
    try:
        scene = trimesh.load_scene(
            io.BytesIO(content or path.read_bytes()), kind, beside, process=False
        )
        return [each for each in scene.dump() if np.shape(each.vertices)[1:] == (3,)]
    except Exception as error:  # trimesh raises whatever its parser ran into
        raise InputError(
            f"{path}: not a valid {kind.upper()} file, or cut off ({type(error).__name__}: {error})"
        ) from error


def _cleaned(piece: trimesh.Trimesh) -> trimesh.Trimesh:
    if piece.faces.max() >= len(piece.vertices):
        piece.update_faces((piece.faces < len(piece.vertices)).all(axis=1))
    piece.update_faces(np.isfinite(piece.vertices).all(axis=1)[piece.faces].all(axis=1))
    piece.remove_unreferenced_vertices()
    material = getattr(piece.visual, "material", None)
    # Where an OBJ's materials are missing, trimesh makes up a texture of 2 by 2 grey pixels.
    if getattr(getattr(material, "image", None), "size", None) == (2, 2):
        piece.visual = trimesh.visual.ColorVisuals()
    return piece

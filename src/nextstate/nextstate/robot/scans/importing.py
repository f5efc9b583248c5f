"""From a scan to a scene's object: its shapes, its inertia and its place."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from scipy.spatial import KDTree

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.robot.scans import boxes, solid
from nextstate.robot.scans.convex import convex_parts
from nextstate.robot.scans.placing import ARM_RADIUS, Supports, shift_clear_of_arm
from nextstate.robot.scans.reading import Scan

_UPRIGHT = {  # from the file's axes to the scene's, by the axis that points up in the file
    "x": np.array([[0.0, 0, -1], [0, 1, 0], [1, 0, 0]]),
    "y": np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]]),
    "z": np.eye(3),
}
_FURNITURE = 1.0  # m; a longer obstacle is covered with boxes
_VISUAL_FACES = 20000
_FOOT = 0.003  # of the diagonal is cut off below, since a scan's rough underside would rock
_WIDER = 1.1  # times the area that it stands on; a cut that gains less is not made
_MOVED = "If it was taken in the robot's frame, add it with --position 0 0 0"
_DENSITIES = (1.0, 23000.0)  # kg/m^3 of the hull, from an empty carton to the densest metal


@dataclass
class Imported:
    """An object in its own frame, and where that frame is in the scene."""

    parts: list[trimesh.Trimesh]  # convex
    points: Array  # (N, 3), of the scan
    from_file: Array  # (4, 4), from the file's frame, in metres, to the object's
    position: Array
    support: str = ""
    visual: trimesh.Trimesh | None = None
    fields: dict[str, Any] = field(default_factory=dict)  # of its entry in the scene file
    notes: list[str] = field(default_factory=list)

    @property
    def bounds(self) -> Array:
        """The lowest and highest corner (2, 3) of the scan, in the scene."""
        points = self.points + self.position
        return np.array([points.min(axis=0), points.max(axis=0)])

    def write_meshes(self, folder: Path, as_seen: str) -> dict[str, Any]:
        """Returns the object's entry but for its name. ``as_seen`` is ``folder`` in that entry."""
        entry = {"position": _rounded(self.position), **self.fields}
        if self.visual is not None:
            self.visual.export(folder / "visual.obj", header=None, digits=6)
            names = [f"part_{number:02}.obj" for number in range(len(self.parts))]
            for name, part in zip(names, self.parts, strict=True):
                part.export(folder / name, header=None, include_normals=False)
            entry["visual"] = f"{as_seen}/visual.obj"
            entry["parts"] = [{"mesh": f"{as_seen}/{name}"} for name in names]
        return entry


def import_scan(
    scan: Scan,
    supports: Supports,
    mass: float | None = None,
    position: Array | None = None,
    up: str | None = None,
) -> Imported:
    """With a ``mass`` the object is free, and is let down from ``position`` onto its support.

    Without one, the file's origin goes to ``position``, whatever the scan's size and kind.
    """
    if up is not None and up not in _UPRIGHT:
        raise InputError(f"--up: got '{up}'. Accepted: {', '.join(_UPRIGHT)}")
    upright = _frame(_UPRIGHT[up or scan.up], np.zeros(3))
    centred = scan.points - scan.points.mean(axis=0)
    is_solid = bool(scan.pieces) and np.linalg.eigvalsh(np.cov(centred.T))[0] > 1e-4**2
    if mass is not None and not is_solid:
        what = "a flat mesh" if scan.pieces else "a point cloud"
        raise InputError(f"--mass: {what} has no volume. Leave it out, for a fixed obstacle")
    if mass is None and (not is_solid or np.ptp(centred, axis=0).max() > _FURNITURE):
        return _surroundings(scan, upright, position)
    found = _object(scan, upright, mass)
    bounds = trimesh.util.concatenate(found.parts).bounds
    if position is None:
        found.position, found.support = supports.free_spot(bounds, in_reach=mass is not None)
        if mass is None:
            found.notes.append(f"the scan was put {ARM_RADIUS:g} m from the robot. {_MOVED}")
    elif mass is None:
        found.position = position - found.from_file[:3, 3]
    else:
        found.position, found.support, is_level = supports.lower(bounds, position)
        if not is_level:
            found.notes.append(f"'{found.support}' is not level under all of it, so it may fall")
        if not np.clip(0.0, *found.bounds[:, :2]).any():
            found.notes.append(
                "it stands on the robot's base. With --mass, --position is where the object "
                "itself goes, wherever the file has it"
            )
    return found


def _object(scan: Scan, upright: Array, mass: float | None) -> Imported:
    """Its frame is on its underside, below its centre of mass."""
    frame = upright @ _frame(np.eye(3), -scan.points.mean(axis=0))
    surface = scan.surface.copy().apply_transform(frame)
    if mass is not None:
        _check_density(mass, surface, scan.unit)
    whole = solid.closed(surface)
    parts = convex_parts(surface if whole is None else whole, whole is not None)
    together = trimesh.util.concatenate(parts)
    centre, inertia = solid.unit_inertia(together if whole is None else whole)
    turn = np.eye(3) if mass is None else solid.resting_turn(together.vertices, centre)
    depth = -((together.vertices - centre) @ turn[2]).min()
    settle = _frame(turn, np.r_[0, 0, depth] - turn @ centre)
    kept = [part.apply_transform(settle) for part in parts]
    sliver = 0.0 if mass is None else min(_FOOT * surface.scale, depth / 10)
    cut = [rest for part in kept if (rest := solid.cut_below(part, sliver)) is not None]
    if sliver and solid.sole_area(cut) > _WIDER * solid.sole_area(kept):
        kept, depth = [part.apply_translation([0, 0, -sliver]) for part in cut], depth - sliver
        settle[2, 3] -= sliver
    frame = settle @ frame
    points = trimesh.transform_points(scan.points, frame)
    found = Imported(kept, points, frame, np.zeros(3), visual=_visual(scan).apply_transform(frame))
    if whole is None:
        found.notes.append("the mesh has no clear inside, so it is taken for a thin shell")
    if (tilt := np.degrees(np.arccos(min(turn[2, 2], 1.0)))) > 20:
        found.notes.append(f"it toppled by {tilt:.0f} degrees. If it should stand, check --up")
    if mass is not None:
        moments = (mass * turn @ inertia @ turn.T)[np.triu_indices(3)]
        found.fields = {
            "mass": mass,
            "center_of_mass": _rounded(np.r_[0, 0, depth]),
            "inertia": [float(f"{each:.5g}") for each in moments],
        }
    return found


def _check_density(mass: float, surface: trimesh.Trimesh, unit: str) -> None:
    density = mass / surface.convex_hull.volume
    if not _DENSITIES[0] < density < _DENSITIES[1]:
        raise InputError(
            f"--mass: {mass:g} kg in an object of {surface.extents.max():.3g} m is {density:.3g} "
            f"kg/m^3, as nothing is. Give the mass in kg, or --unit if the file is not in {unit}"
        )


def _visual(scan: Scan) -> trimesh.Trimesh:
    """One mesh. It keeps a single texture, and otherwise has the colours on its vertices."""
    first = scan.pieces[0]
    if len(scan.pieces) == 1 and first.visual.kind and len(first.faces) <= _VISUAL_FACES:
        return first.copy()
    visual = solid.decimated(scan.surface, _VISUAL_FACES)
    if scan.has_colours:
        colours = np.concatenate([_vertex_colours(piece) for piece in scan.pieces])
        visual.visual.vertex_colors = colours[KDTree(scan.points).query(visual.vertices)[1]]
    return visual


def _vertex_colours(piece: trimesh.Trimesh) -> Array:
    visual = piece.visual.to_color() if piece.visual.kind == "texture" else piece.visual
    return np.broadcast_to(visual.vertex_colors, (len(piece.vertices), 4))


def _surroundings(scan: Scan, upright: Array, position: Array | None) -> Imported:
    """Its frame is the file's, stood upright."""
    points = boxes.surface_points(scan.surface) if scan.pieces else scan.points
    points, notes = trimesh.transform_points(points, upright), []
    if not scan.pieces:
        points = boxes.without_strays(points)
        if strays := len(scan.points) - len(points):
            notes.append(f"{strays} lone points were left out")
    frame = upright
    if position is None:
        position, shift = np.zeros(3), shift_clear_of_arm(points)
        points, frame = points + shift, _frame(np.eye(3), shift) @ upright
        if shift.any():
            notes.append(
                f"the scan was moved by {_rounded(shift, 2)} m, to leave {ARM_RADIUS:g} m around "
                f"the robot. {_MOVED}"
            )
    cover = boxes.cover(points)
    notes.append(f"the boxes reach up to {cover.excess:.2f} m into free space")
    turn = trimesh.transformations.rotation_matrix(cover.yaw, (0, 0, 1))[:3, :3]
    each = list(zip(cover.sizes, cover.centres, strict=True))
    parts = [trimesh.creation.box(size, _frame(turn, centre)) for size, centre in each]
    rpy = {"rpy": [0, 0, round(cover.yaw, 5)]} if cover.yaw else {}
    listed = [{"box": _rounded(size, 4), "position": _rounded(at, 4), **rpy} for size, at in each]
    return Imported(parts, points, frame, position, fields={"parts": listed}, notes=notes)


def _frame(rotation: Array, position: Array) -> Array:
    return np.block([[rotation, position[:, None]], [np.array([0.0, 0, 0, 1])]])


def _rounded(values: Array, digits: int = 5) -> list[float]:
    return [round(float(each), digits) + 0.0 for each in values]

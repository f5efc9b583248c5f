"""A picture of an imported scan beside the parts that collide for it."""

from pathlib import Path

import numpy as np
import trimesh
from matplotlib import colormaps
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from nextstate.core.arrays import Array
from nextstate.robot.scans.importing import Imported

_SLANTED = trimesh.transformations.euler_matrix(-1.0, 0, -0.5, "rxyz")[:3, :3]  # z to the viewer
_LIGHT = np.array([-0.3, 0.5, 0.81])


def write_picture(path: Path, name: str, found: Imported) -> None:
    """The scan, its parts, and those from above where they stand in the scene."""
    figure = Figure(figsize=(13, 4.6), layout="constrained")
    scan, parts, above = figure.subplots(1, 3)
    if found.visual is None:
        points = found.points[:: max(len(found.points) // 30000, 1)]
        scan.scatter(*(points @ _SLANTED[:2].T).T, s=0.3, c=points[:, 2], linewidths=0)
    else:
        scan.add_collection(_painted([found.visual], _SLANTED, np.zeros(3), "Greys", 1.0))
    opacity = 0.25 if found.visual is None else 1.0  # a room's ceiling would hide all else
    parts.add_collection(_painted(found.parts, _SLANTED, np.zeros(3), "tab20", opacity))
    above.add_collection(_painted(found.parts, np.eye(3), found.position, "tab20", opacity))
    above.plot(0, 0, "k+", markersize=14, label="the robot's base")
    above.set(title="In the scene, from above", xlabel="x (m)", ylabel="y (m)")
    above.legend()
    size = " x ".join(f"{each:.3g}" for each in np.ptp(found.points, axis=0))
    figure.suptitle(name)
    scan.set_title(f"The scan: {size} m")
    parts.set_title(f"Convex parts: {len(found.parts)}")
    for axes in (scan, parts, above):
        axes.autoscale_view()
        axes.set_aspect("equal", "datalim")
    scan.set_axis_off()
    parts.set_axis_off()
    figure.savefig(path, dpi=100)


def _painted(
    meshes: list[trimesh.Trimesh], view: Array, position: Array, palette: str, opacity: float
) -> PolyCollection:
    """Shaded triangles, the farthest first."""
    triangles = (np.concatenate([mesh.triangles for mesh in meshes]) + position) @ view.T
    normals = np.concatenate([mesh.face_normals for mesh in meshes]) @ view.T
    owner = np.repeat(np.arange(len(meshes)), [len(mesh.faces) for mesh in meshes])
    colours = colormaps[palette](owner % 20)
    colours[:, :3] *= 0.4 + 0.55 * np.abs(normals @ _LIGHT)[:, None]
    order = np.argsort(triangles[:, :, 2].mean(axis=1))
    return PolyCollection(
        list(triangles[order, :, :2]),
        facecolors=colours[order],
        linewidths=0,
        antialiased=False,
        alpha=opacity,
    )

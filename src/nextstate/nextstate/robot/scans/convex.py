"""Convex parts of a mesh, by CoACD (Wei et al., 2022), which keeps hollows open.

It runs in a process of its own, since a bad mesh can crash it and no signal interrupts it.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import trimesh
from scipy.spatial import ConvexHull

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.robot.scans.solid import decimated

_FACES = 2000  # enough for the parts' accuracy, and the search takes time in proportion
_MOST_PARTS, _MOST_CORNERS = 32, 100  # each part costs time in every step of a simulator
_CONCAVITY = 0.07  # the deepest dent that a part may cover, as a share of half the longest side
_CONVEX = 0.99  # of its hull's volume; a fuller solid is one part
_PATIENCE = 300.0  # s


def convex_parts(surface: trimesh.Trimesh, is_closed: bool) -> list[trimesh.Trimesh]:
    """A surface that is not closed gets a thickness, of about 3 % of its size."""
    if is_closed and surface.volume > _CONVEX * surface.convex_hull.volume:
        return [_hull(surface.vertices)]
    coarse = decimated(surface, _FACES)
    with TemporaryDirectory() as scratch:
        given, found = Path(scratch, "mesh.npz"), Path(scratch, "parts.npz")
        np.savez(given, vertices=coarse.vertices, faces=coarse.faces)
        # Remeshing copes with anything, but it is slower and swells the object.
        for remesh in ("off", "on") if is_closed else ("on",):
            command = [sys.executable, "-m", __name__, str(given), str(found), remesh]
            try:
                subprocess.run(command, capture_output=True, check=True, timeout=_PATIENCE)
            except subprocess.SubprocessError:
                continue
            with np.load(found) as parts:
                solid = [each for each in parts.values() if _thickness(each) > 1e-4]
            if solid:
                return [_hull(each) for each in solid]
    raise InputError("the mesh could not be split into convex parts. Repair it in a mesh editor")


def _thickness(points: Array) -> float:
    """Roughly, in m."""
    spreads = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    return float(2 * spreads[-1] / np.sqrt(len(points))) if len(points) > 3 else 0.0


def _hull(points: Array) -> trimesh.Trimesh:
    """With few corners: each one that is added is the farthest outside those before."""
    points = np.array(trimesh.convex.convex_hull(points).vertices)
    if len(points) <= _MOST_CORNERS:
        return trimesh.convex.convex_hull(points)
    along = points @ np.linalg.eigh(np.cov(points.T))[1]
    kept = [*along.argmin(axis=0), *along.argmax(axis=0)]
    while len(kept) < _MOST_CORNERS:
        planes = ConvexHull(points[kept], qhull_options="QJ").equations
        kept.append((points @ planes[:, :3].T + planes[:, 3]).max(axis=1).argmax())
    return trimesh.convex.convex_hull(points[kept])


def _decompose(given: str, found: str, remesh: str) -> None:
    import coacd

    with np.load(given) as mesh:
        parts = coacd.run_coacd(
            coacd.Mesh(mesh["vertices"], mesh["faces"]),
            threshold=_CONCAVITY,
            max_convex_hull=_MOST_PARTS,
            preprocess_mode=remesh,
            preprocess_resolution=32,
            # A shallow search: the defaults take minutes, to save a few parts.
            resolution=600,
            mcts_nodes=8,
            mcts_iterations=24,
            mcts_max_depth=2,
        )
    np.savez(found, *(vertices for vertices, _ in parts))


if __name__ == "__main__":
    _decompose(*sys.argv[1:])

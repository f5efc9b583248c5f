"""Mesh files as convex hulls, by Coal."""

import os
from functools import lru_cache
from typing import Any

import numpy as np

from nextstate.core.arrays import Array

try:
    import coal
except ImportError:  # its name beside Pinocchio 2
    import hppfcl as coal

__all__ = ["coal", "read_hull", "triangulate"]


def read_hull(file: str, scale: tuple[float, ...] = (1.0, 1.0, 1.0)) -> tuple[Any, Array] | None:
    """Coal's convex hull of a mesh, and the mesh's vertices. None if it is unreadable or flat."""
    return _hull(file, scale, os.stat(file).st_mtime_ns)


def triangulate(points: Array) -> tuple[Array, Any]:
    """The corners of the points' hull, shape (N, 3), and its triangles, which face outwards."""
    from scipy.spatial import ConvexHull

    hull = ConvexHull(points)
    a, b, c = points[hull.simplices].transpose(1, 0, 2)
    faces_in = np.einsum("ij,ij->i", np.cross(b - a, c - a), hull.equations[:, :3]) < 0
    faces = np.where(faces_in[:, None], hull.simplices[:, ::-1], hull.simplices)
    return points[hull.vertices], np.searchsorted(hull.vertices, faces)


@lru_cache(maxsize=1024)  # every variant of a robot asks for the same ones
def _hull(file: str, scale: tuple[float, ...], _modified: int) -> tuple[Any, Array] | None:
    try:
        mesh = coal.MeshLoader().load(file, np.array(scale))
        vertices = np.array(mesh.vertices())
        if len(vertices) < 4 or np.linalg.matrix_rank(vertices - vertices[0], 1e-6) < 3:
            return None
        mesh.buildConvexHull(False, "Qt")
    except (ValueError, RuntimeError):
        return None
    return mesh.convex, vertices

"""A triangle rasteriser, so that rendering needs no display, GPU or OpenGL."""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from nextstate.core.arrays import Array
from nextstate.core.kernels import OwnMatrix, OwnStack, kernel

Indices = NDArray[np.int32]
OwnIndices = Annotated[Indices, types.int32[:, ::1]]


class Raster(NamedTuple):
    """What each pixel sees."""

    face: Indices  # (height, width); -1 where it sees nothing
    weights: Array  # (height, width, 3) of that face's corners; undefined elsewhere


def rasterise(vertices: Array, faces: Indices, projection: Array, size: tuple[int, int]) -> Raster:
    """``projection`` (3, 4) is K [R t], and ``size`` is height and width."""
    raster = Raster(np.full(size, -1, np.int32), np.empty((*size, 3)))
    _fill(vertices @ projection[:, :3].T + projection[:, 3], faces, *raster)
    return raster


def surface_points(
    vertices: Array, faces: Indices, raster: Raster, rows: NDArray[np.intp], cols: NDArray[np.intp]
) -> Array:
    """The points (n, 3) of the mesh that covered pixels see."""
    corners = vertices[faces[raster.face[rows, cols]]]
    return np.asarray((raster.weights[rows, cols, None] @ corners)[:, 0])


@kernel
def _fill(points: OwnMatrix, faces: OwnIndices, seen: OwnIndices, weights: OwnStack) -> None:
    """Both sides of a face are drawn, since people's meshes are wound either way."""
    height, width = seen.shape
    nearest = np.zeros((height, width))  # 1 / depth
    for v in range(len(points)):
        inverse = 1.0 / points[v, 2]
        points[v, 0] *= inverse
        points[v, 1] *= inverse
        points[v, 2] = inverse
    for f in range(len(faces)):
        a, b, c = faces[f, 0], faces[f, 1], faces[f, 2]
        ax, bx, cx = points[a, 0], points[b, 0], points[c, 0]
        left, right = max(min(ax, bx, cx), 0.0), min(max(ax, bx, cx), width - 1.0)
        if not math.ceil(left) <= right:
            continue
        ay, by, cy = points[a, 1], points[b, 1], points[c, 1]
        top, bottom = max(min(ay, by, cy), 0.0), min(max(ay, by, cy), height - 1.0)
        az, bz, cz = points[a, 2], points[b, 2], points[c, 2]
        area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay)
        if not top <= bottom or area == 0.0 or min(az, bz, cz) <= 0.0:
            continue
        per_area = 1.0 / area
        for y in range(math.ceil(top), int(bottom) + 1):
            for x in range(math.ceil(left), int(right) + 1):
                wa = ((bx - x) * (cy - y) - (cx - x) * (by - y)) * per_area
                wb = ((cx - x) * (ay - y) - (ax - x) * (cy - y)) * per_area
                wc = 1.0 - wa - wb
                if min(wa, wb, wc) < -1e-9:
                    continue
                inverse = wa * az + wb * bz + wc * cz
                if inverse > nearest[y, x]:
                    nearest[y, x], seen[y, x] = inverse, f
                    weights[y, x, 0] = wa * az / inverse
                    weights[y, x, 1] = wb * bz / inverse
                    weights[y, x, 2] = wc * cz / inverse

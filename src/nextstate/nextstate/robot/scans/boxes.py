"""Boxes that cover a point cloud or a room's surfaces, and leave the space between them free."""

import heapq
from dataclasses import dataclass

import numpy as np
import trimesh
from numpy.typing import NDArray
from scipy.ndimage import distance_transform_edt
from scipy.spatial import KDTree

from nextstate.core.arrays import Array

_MOST_BOXES = 150  # each costs time in every collision check
_CELLS, _FINEST = 128, 0.005  # along the longest side, and the least m of one
_SLACK = 2.0  # cells; a box that is nowhere farther from the scan is not split
_THINNEST = 0.004  # m
_Cells = NDArray[np.intp]


@dataclass(frozen=True)
class Cover:
    """The boxes share one yaw, which is that of the walls."""

    centres: Array  # (B, 3)
    sizes: Array  # (B, 3)
    yaw: float
    excess: float  # m, the farthest that any box reaches into free space


def surface_points(surface: trimesh.Trimesh) -> Array:
    """Several in each cell that the surface passes through."""
    count = min(6 * surface.area / _cell(surface.vertices) ** 2, 5e5)
    drawn = trimesh.sample.sample_surface(surface, int(count), seed=0)[0]
    return np.asarray(np.r_[surface.vertices, drawn])


def without_strays(points: Array) -> Array:
    """A cloud without the lone points that a depth sensor scatters through the air."""
    third = KDTree(points).query(points, k=[4])[0][:, 0]
    return np.asarray(points[third <= max(5 * np.median(third), 0.02)])


def cover(points: Array) -> Cover:
    """Split the emptiest box in two, until all are tight or there are too many."""
    yaw = _yaw(points)
    turn = trimesh.transformations.rotation_matrix(yaw, (0, 0, 1))[:3, :3]
    points = points @ turn
    # Cells as wide as the gaps between a sparse cloud's points, so that its walls are whole.
    some = points[:: max(len(points) // 2000, 1)]
    cell = max(_cell(points), np.median(KDTree(points).query(some, k=[min(4, len(points))])[0]))
    indices = ((points - points.min(axis=0)) / cell).astype(int)
    is_free = np.ones(indices.max(axis=0) + 1, dtype=bool)
    is_free[tuple(indices.T)] = False
    depth = distance_transform_edt(is_free)

    def entry(cells: _Cells) -> tuple[float, tuple[int, ...], _Cells]:
        box = tuple(map(slice, cells.min(axis=0), cells.max(axis=0) + 1))
        return -float(depth[box].max()), tuple(cells[0]), cells

    boxes = [entry(np.argwhere(~is_free))]
    while -boxes[0][0] > _SLACK and len(boxes) < _MOST_BOXES:
        for half in _split(heapq.heappop(boxes)[2]):
            heapq.heappush(boxes, entry(half))
    owner = np.zeros(is_free.shape, dtype=int)
    for number, (_, _, cells) in enumerate(boxes):
        owner[tuple(cells.T)] = number
    low, high = np.full((len(boxes), 3), np.inf), np.full((len(boxes), 3), -np.inf)
    np.minimum.at(low, owner[tuple(indices.T)], points)
    np.maximum.at(high, owner[tuple(indices.T)], points)
    sizes = np.maximum(high - low, _THINNEST)
    centres = np.c_[(low + high)[:, :2] / 2, high[:, 2] - sizes[:, 2] / 2]  # a floor keeps its top
    return Cover(centres @ turn.T, sizes, yaw, float(cell * (1 - boxes[0][0])))


def _cell(points: Array) -> float:
    return max(float(np.ptp(points, axis=0).max()) / _CELLS, _FINEST)


def _yaw(points: Array) -> float:
    """The turn about z at which the most points line up with the axes, as on walls."""
    some, width = points[:: max(len(points) // 10000, 1), :2], _cell(points)

    def alignment(yaw: float) -> float:
        turned = some @ np.array([[np.cos(yaw), -np.sin(yaw)], [np.sin(yaw), np.cos(yaw)]])
        bins = ((turned - turned.min(axis=0)) / width).astype(int)
        return sum(float(np.square(np.bincount(each)).sum()) for each in bins.T)

    best = max(np.radians(np.arange(-45, 45, 0.25)), key=alignment)
    return float(best) if alignment(best) > 1.02 * alignment(0.0) else 0.0


def _split(cells: _Cells) -> tuple[_Cells, _Cells]:
    """Where that frees the most space, or else beside a wall, as Berger and Rigoutsos do.

    No single cut frees any of a room, but each wall that is peeled off lets the rest shrink.
    """
    cuts, walls = [], []
    for along in (cells - cells.min(axis=0)).T:
        counts = np.bincount(along)
        if len(counts) > 1:
            steps = np.abs(np.diff(counts))
            walls.append((steps.max(), along <= steps.argmax()))
            cuts += [walls[-1][1], along < len(counts) // 2, along < max(counts.argmin(), 1)]

    def volume(chosen: NDArray[np.bool_]) -> float:
        halves = (cells[chosen], cells[~chosen])
        return sum(float(np.prod(np.ptp(each, axis=0) + 1)) for each in halves)

    best = min(cuts, key=volume)
    if volume(best) > 0.8 * np.prod(np.ptp(cells, axis=0) + 1):
        best = max(walls, key=lambda wall: wall[0])[1]
    return cells[best], cells[~best]

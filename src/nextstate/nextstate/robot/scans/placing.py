"""Where a new object goes in a scene: on a support, beside the others, and clear of the arm."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import trimesh
from scipy.spatial import ConvexHull, KDTree

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.robot.collision.outline import piece_points
from nextstate.robot.description.bodies import check_meshes, frame_of
from nextstate.robot.spec.scene_file import SceneSpec

# A scene does not name its robot. So this much is kept free, which holds most arms at home.
ARM_RADIUS, _ARM_HEIGHTS = 1.0, (0.1, 1.5)  # m from the base's axis, and above the base
_IN_REACH, _BASE_RADIUS, _HIGHEST_TABLE = (0.5, 0.0), 0.25, 1.0  # m
_FAR = 3.0  # m; a scan that is nowhere nearer was not taken in the robot's frame
_LEVEL, _SPACING = 0.001, 0.02  # m of unevenness under an object, and of room around it


@dataclass(frozen=True, eq=False)
class _Piece:
    name: str
    is_fixed: bool
    planes: Array  # (F, 4); a point is inside where all of planes @ (x, y, z, 1) are negative
    bounds: Array  # (2, 3)

    def span(self, spots: Array) -> tuple[Array, Array]:
        """The heights between which it lies over each spot (N, 2). Beside it they are crossed."""
        slope = np.where(np.abs(self.planes[:, 2]) < 1e-9, 1e-9, self.planes[:, 2])
        heights = -(spots @ self.planes[:, :2].T + self.planes[:, 3] - 1e-7) / slope
        return heights[:, slope < 0].max(axis=1), heights[:, slope > 0].min(axis=1)


class Supports:
    """What a scene has to stand on. An object is given by its bounds (2, 3) in its own frame."""

    def __init__(self, scene: SceneSpec, folder: Path) -> None:
        check_meshes(scene, folder)
        has_plane = scene.mounting_plane is not False
        self._ground = ("mounting_plane", 0.0) if has_plane else ("floor", scene.floor)
        self._pieces = []
        for each in scene.objects:
            for own in piece_points(each, folder):
                points = trimesh.transform_points(own, frame_of(each))
                bounds = np.array([points.min(axis=0), points.max(axis=0)])
                planes = ConvexHull(points).equations
                self._pieces.append(_Piece(each.name, each.mass is None, planes, bounds))

    def lower(self, bounds: Array, position: Array) -> tuple[Array, str, bool]:
        """Where an object lands that is let down from there, on what, and whether that is level."""
        heights, name, _ = self._under(bounds[:, :2] + position[:2], position[2] + bounds[1, 2])
        if not np.isfinite(heights.max()):
            raise InputError("--position: the scene has nothing under that point to rest on")
        return np.r_[position[:2], heights.max()], name, _is_level(heights)

    def free_spot(self, bounds: Array, in_reach: bool) -> tuple[Array, str]:
        """On a level, fixed support in front of the robot: in its reach, or just beyond."""
        around = bounds[:, :2] + [[-_SPACING], [_SPACING]]
        wanted = _IN_REACH if in_reach else (ARM_RADIUS - around[0, 0], 0.0)
        step = max(0.04, np.ptp(around, axis=0).max() / 8)
        offsets = step * _grid(np.array([[-30, -30], [30, 30]]), 61)
        for spot in wanted + offsets[np.argsort(np.hypot(*offsets.T), kind="stable")]:
            nearest = np.hypot(*np.clip(0.0, *(around + spot)))
            if nearest < (_BASE_RADIUS if in_reach else ARM_RADIUS) - 1e-9:
                continue
            heights, name, is_fixed = self._under(around + spot, _HIGHEST_TABLE)
            if is_fixed and _is_level(heights) and heights.max() < _HIGHEST_TABLE:
                return np.r_[spot, heights.max()], name
        if in_reach:
            raise InputError("the scene has no level spot that is free. Give --position")
        return np.r_[wanted, 0.0], ""  # what is fixed needs no support

    def _under(self, area: Array, ceiling: float) -> tuple[Array, str, bool]:
        """Heights over a rectangle (2, 2), and the name of the highest, and whether it is fixed."""
        shared = {piece: np.clip(piece.bounds[:, :2], *area) for piece in self._pieces}
        shared = {piece: part for piece, part in shared.items() if np.ptp(part, axis=0).all()}
        # Each piece adds spots of its own, so that a thin one does not slip between the others.
        spots = np.concatenate([_grid(area, 12), *(_grid(part, 5) for part in shared.values())])
        (name, level), is_fixed = self._ground, True
        heights = np.full(len(spots), -np.inf if level is None else level)
        for piece in shared:
            low, high = piece.span(spots)
            tops = np.where((low <= high) & (low < ceiling), high, -np.inf)
            if tops.max() > heights.max():
                name, is_fixed = piece.name, piece.is_fixed
            heights = np.maximum(heights, tops)
        return heights, name, is_fixed


def shift_clear_of_arm(points: Array) -> Array:
    """How to move a room or a cloud, shape (3,). Zero if it may be in the robot's frame as it is.

    Otherwise its lowest part comes level with the base, and the robot stands at the nearest spot
    that has room: inside the scan, if there is one.
    """
    low, high = points.min(axis=0), points.max(axis=0)
    is_near = np.linalg.norm(np.clip(0.0, low, high)) < _FAR
    if is_near and _clearance(points, np.zeros((1, 2)))[0] >= ARM_RADIUS:
        return np.zeros(3)
    heights = points[:, 2]
    floor = np.quantile(heights, 0.02)
    if np.ptp(points[:, :2], axis=0).min() > 2 * ARM_RADIUS:  # a room's floor is never quite level
        floor = np.median(heights[heights < floor + _ARM_HEIGHTS[0]])
    spots = _grid(np.array([low[:2], high[:2]]), 40)
    sides = ConvexHull(points[:, :2], qhull_options="QJ").equations
    spots = spots[(spots @ sides[:, :2].T + sides[:, 2]).max(axis=1) < -ARM_RADIUS]
    spots = spots[_clearance(points - [0, 0, floor], spots) >= ARM_RADIUS]
    beside = np.array([low[0] - ARM_RADIUS, (low[1] + high[1]) / 2])
    return np.asarray(-np.r_[spots[np.hypot(*spots.T).argmin()] if len(spots) else beside, floor])


def _clearance(points: Array, spots: Array) -> Array:
    in_the_way = points[(points[:, 2] > _ARM_HEIGHTS[0]) & (points[:, 2] < _ARM_HEIGHTS[1]), :2]
    return np.asarray(KDTree(np.unique(in_the_way.round(2), axis=0)).query(spots)[0])


def _grid(area: Array, count: int) -> Array:
    """Spots (count * count, 2) over a rectangle, which is given by two corners."""
    return np.stack(np.meshgrid(*np.linspace(area[0], area[1], count).T), axis=-1).reshape(-1, 2)


def _is_level(heights: Array) -> bool:
    return bool(np.isfinite(heights).all() and np.ptp(heights) < _LEVEL)

"""An object that slides on a level support, as seen from above.

Its level frame has its origin and its yaw, and z up. The scene's roll and pitch say how it lies.
"""

from pathlib import Path

import numpy as np
from scipy.spatial import ConvexHull
from transforms3d.euler import euler2mat

from nextstate.core.arrays import Array
from nextstate.robot.collision.shapes import FIXED, Shape
from nextstate.robot.description.bodies import body_link, mass_properties
from nextstate.robot.rotations import rotation_matrix
from nextstate.robot.spec.scene_file import Body

_SOLE = 0.002  # m; what is this near an object's lowest point carries its weight


def piece_points(body: Body, folder: Path) -> list[Array]:
    """Points (N, 3) on each of its convex pieces, in its own frame."""
    found = []
    for collision in body_link(body, "body", folder).findall("collision"):
        if shape := Shape.read("body", FIXED, np.eye(4), collision):
            kind, size = shape.primitive
            points = shape.hull[0] if kind in ("box", "mesh") else _round(kind) * size / 2
            found.append(points @ shape.frame[:3, :3].T + shape.frame[:3, 3])
    return found


def turned(vectors: Array, angle: Array | float) -> Array:
    """Vectors (..., 2), turned anticlockwise."""
    cos, sin, x, y = np.cos(angle), np.sin(angle), vectors[..., 0], vectors[..., 1]
    return np.stack([cos * x - sin * y, sin * x + cos * y], axis=-1)


class Outline:
    """In the object's level frame."""

    def __init__(self, body: Body, folder: Path) -> None:
        self.lying: Array = euler2mat(body.rpy[0], body.rpy[1], 0.0)  # from its own frame
        self.pieces = [points @ self.lying.T for points in piece_points(body, folder)]
        self.centre: Array = self.lying @ mass_properties(body, folder).centre  # of mass, (3,)
        points = np.concatenate(self.pieces)
        self.bottom = float(points[:, 2].min())
        sole = points[points[:, 2] < self.bottom + _SOLE, :2]
        # Corners (N, 2), anticlockwise. A ball's sole is a point, which the margin widens.
        sole = (sole[:, None] + 1e-4 * _round("cylinder")[:16:4, :2]).reshape(-1, 2)
        self.sole: Array = sole[ConvexHull(sole).vertices]

    def yaw(self, orientation: Array) -> Array:
        """From quaternions (..., 4) of its own frame."""
        level = rotation_matrix(orientation) @ self.lying.T
        return np.asarray(np.arctan2(level[..., 1, 0], level[..., 0, 0]))


def _round(kind: str) -> Array:
    """Points on a sphere or a cylinder that fits a cube of side 2."""
    around = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    heights = np.sin(np.linspace(-np.pi / 2, np.pi / 2, 7)) if kind == "sphere" else np.r_[-1, 1]
    radii = np.sqrt(1 - heights**2) if kind == "sphere" else np.ones(2)
    rings = zip(radii, heights, strict=True)
    return np.array([(r * np.cos(a), r * np.sin(a), z) for r, z in rings for a in around])

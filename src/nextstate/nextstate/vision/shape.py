"""The object's geometry, as far as locating it needs that."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from nextstate.core.arrays import Array
from nextstate.vision import maps
from nextstate.vision.crops import pinhole
from nextstate.vision.raster import Indices, Raster, rasterise, surface_points

NOTHING = 255  # in a template, a cell that the object does not cover


@dataclass(frozen=True)
class Shape:
    """A mesh about the centre of its bounding sphere, whose diameter is the unit of length."""

    vertices: Array
    faces: Indices
    patches: Array  # (PATCHES, 3): the middle of each patch of surface

    def render(self, matrix: Array, rotation: Array, centre: Array, size: int) -> Raster:
        """As a square camera with this ``matrix`` sees it."""
        projection = matrix @ np.column_stack([rotation, centre])
        return rasterise(self.vertices, self.faces, projection, (size, size))

    def points(self, raster: Raster, rows: NDArray[np.intp], cols: NDArray[np.intp]) -> Array:
        """The points (n, 3) that covered pixels of a render see."""
        return surface_points(self.vertices, self.faces, raster, rows, cols)

    def templates(self, count: int, crop: int, distance: float) -> NDArray[np.uint8]:
        """(count, cells, cells): the patch in each cell of a crop, at ``even_rotations``."""
        cells, nearest = crop // maps.STRIDE, KDTree(self.patches)
        matrix, centre = pinhole(maps.FILL * cells * distance, cells), np.array([0, 0, distance])
        templates = np.full((count, cells, cells), NOTHING, np.uint8)
        for template, rotation in zip(templates, even_rotations(count).as_matrix(), strict=True):
            raster = self.render(matrix, rotation, centre, cells)
            rows, cols = np.nonzero(raster.face >= 0)
            template[rows, cols] = nearest.query(self.points(raster, rows, cols))[1]
        return templates


def even_rotations(count: int) -> Rotation:
    """Spread evenly over all rotations, on Alexa's super-Fibonacci spiral."""
    steps = np.arange(count) + 0.5
    inner, outer = np.sqrt(steps / count), np.sqrt(1 - steps / count)
    first, second = 2 * np.pi * steps / np.sqrt(2), 2 * np.pi * steps / 1.533751168755204
    parts = [inner * np.sin(first), inner * np.cos(first)]
    return Rotation.from_quat(
        np.column_stack([*parts, outer * np.sin(second), outer * np.cos(second)])
    )

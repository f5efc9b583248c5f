"""Square views of part of an image, as an ideal camera that is turned towards it would see them.

So the network meets neither lens distortion nor the stretch near an image's edge. Lengths are in
diameters of the object's bounding sphere.
"""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from nextstate.core.arrays import Array
from nextstate.vision import maps
from nextstate.vision.camera import Camera
from nextstate.vision.images import Rgb


def pinhole(focal: float, size: int) -> Array:
    """The camera matrix of a square image."""
    middle = (size - 1) / 2
    return np.array([[focal, 0, middle], [0, focal, middle], [0, 0, 1.0]])


@dataclass(frozen=True)
class View:
    """An ideal camera at the place of the real one."""

    axes: Array  # (3, 3): its axes, as columns in the real camera's frame
    focal: float  # pixels
    size: int  # pixels

    @classmethod
    def of(cls, centre: Array, size: int, fill: float = maps.FILL, roll: float = 0.0) -> "View":
        """The view in which an object at ``centre`` takes ``fill`` of the width."""
        distance = float(np.linalg.norm(centre))
        forward = centre / distance
        right = np.array([forward[2], 0.0, -forward[0]]) / np.hypot(forward[0], forward[2])
        axes = np.column_stack([right, np.cross(forward, right), forward])
        cos, sin = np.cos(roll), np.sin(roll)
        return cls(axes @ [[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]], fill * size * distance, size)

    @property
    def matrix(self) -> Array:
        """Its camera matrix."""
        return pinhole(self.focal, self.size)

    def centre_at(self, pixel: Array, diameter: float) -> Array:
        """In the real camera's frame, an object that appears here ``diameter`` pixels wide."""
        ray = np.linalg.solve(self.matrix, [*pixel, 1.0])
        return np.asarray(self.axes @ ray * self.focal / diameter)


class Photo:
    """An image from a known camera, from which views are cut."""

    def __init__(self, image: Rgb, camera: Camera) -> None:
        self.camera = camera.resized(image.shape[1], image.shape[0])
        self.image = Image.fromarray(image)
        self._reduced = {1: image}

    def crop(self, view: View) -> Rgb:
        """(size, size, 3)."""
        rows, cols = np.indices((view.size, view.size), float)
        grid = np.stack([cols, rows, np.ones_like(rows)], -1)
        pixels = self.camera.project(grid @ (view.axes @ np.linalg.inv(view.matrix)).T)
        middle = view.size // 2
        step = np.linalg.norm(pixels[middle, middle] - pixels[middle, middle - 1])
        factor = int(np.clip(step + 0.3, 1, 16))  # averaging first avoids aliasing
        if factor not in self._reduced:
            self._reduced[factor] = np.asarray(self.image.reduce(factor))
        at = np.moveaxis((pixels[..., ::-1] + 0.5) / factor - 0.5, -1, 0)
        planes = np.moveaxis(self._reduced[factor], -1, 0)
        return np.stack(
            [ndimage.map_coordinates(p, at, order=1, cval=maps.OUTSIDE) for p in planes], -1
        )

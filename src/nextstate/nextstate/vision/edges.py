"""The edges that an image really has near a render's outline.

The network draws the outline that it expects, which is blurred, and too small where it is unsure.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from nextstate.core.arrays import Array
from nextstate.vision.images import Rgb

_OPPONENTS = np.array([[0.3, 0.5, 0.2], [1.0, -1.0, 0.0], [-0.5, -0.5, 1.0]])  # brightness, hues
_BLACK = 0.06  # added before the logarithm, so that noise in the dark is no edge
_FAINT = 0.003  # the squared gradient of an edge that counts for half
_STEPS = np.arange(-3, 4)[:, None]  # pixels across the outline, where an edge is looked for
_LIKELY = np.exp(-0.5 * (_STEPS / 1.5) ** 2)


def outline_pixels(covered: NDArray[np.bool_]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The rows and columns (2, n) of covered pixels, and of their uncovered neighbours."""
    down = np.array(np.nonzero(covered[1:] != covered[:-1]))
    across = np.array(np.nonzero(covered[:, 1:] != covered[:, :-1]))
    first = np.hstack([down, across])
    second = np.hstack([down + np.array([[1], [0]]), across + np.array([[0], [1]])])
    is_inner = covered[*first]
    return np.where(is_inner, first, second), np.where(is_inner, second, first)


class Matches(NamedTuple):
    """For each of the n pixels of an outline."""

    pixels: NDArray[np.intp]  # (2, n): row and column
    normals: Array  # (2, n), in that order too
    away: Array  # pixels along the normal to the image's edge
    clarity: Array  # from 0 to 1: how clear and how parallel that edge is


class Edges:
    """The structure tensor of a square image, over the logarithms of its colours."""

    def __init__(self, image: Rgb) -> None:
        down, across = np.gradient(np.log(image / 255 + _BLACK) @ _OPPONENTS.T, axis=(0, 1))
        yy, xx, xy = ((a * b).sum(-1) for a, b in ((down, down), (across, across), (down, across)))
        self._energy = yy + xx
        # The cosine and sine of twice its angle.
        self._directions = np.array([yy - xx, 2 * xy]) / (self._energy + _FAINT)

    def match(self, covered: NDArray[np.bool_]) -> Matches:
        """``covered`` is where a render of the same size shows the object."""
        inner, outer = outline_pixels(covered)
        slopes = np.array(np.gradient(ndimage.gaussian_filter(covered.astype(float), 1.2)))
        normals = slopes[:, *inner] + slopes[:, *outer]
        normals /= np.linalg.norm(normals, axis=0) + 1e-9
        doubled = np.array([normals[0] ** 2 - normals[1] ** 2, 2 * normals[0] * normals[1]])
        outline = (inner + outer)[:, None] / 2
        near = np.round(outline + _STEPS * normals[:, None]).astype(int).clip(0, len(covered) - 1)
        parallel = (self._directions[:, *near] * doubled[:, None]).sum(0)
        clear = np.maximum(parallel, 0) ** 2
        weights = clear * _LIKELY * self._energy[*near]
        offsets = ((near - outline) * normals[:, None]).sum(0)
        away = (weights * offsets).sum(0) / (weights.sum(0) + 1e-9)
        return Matches(inner, normals, away, clear.max(0))

"""What the network should say about a crop, given the object's pose in it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextstate.core.arrays import Array
from nextstate.vision import maps
from nextstate.vision.raster import Raster
from nextstate.vision.shape import Shape

FINE = 2  # renders have this many samples across a pixel
UNKNOWN = -1.0  # a label that no loss uses
_NEAR = 0.12  # diameters from the centre, within which a cell should report it

Floats = NDArray[np.float32]


class Example(NamedTuple):
    """A crop and its labels, with channels first. A map has one value for each cell."""

    image: Floats  # (3, size, size), from 0 to 1
    canonical: Floats  # the same shape: what is seen of the object, rendered plainly
    outline: Floats  # (1, size, size): the share of each pixel that the object covers, seen or not
    centre: Floats  # a map: 1 near the object's centre and 0 far from it
    place: Floats  # three maps: OFFSET and SIZE
    visible: Floats  # a map
    covered: Floats  # a map: 1 where ``points`` holds
    points: Floats  # three maps: the point of the object's surface in the middle of the cell


def shrink(image: NDArray[Any], factor: int) -> Floats:
    """The mean of each block of ``factor`` x ``factor`` pixels."""
    rows = sum((image[i::factor] for i in range(1, factor)), image[::factor].astype(np.float32))
    blocks = sum((rows[:, i::factor] for i in range(1, factor)), rows[:, ::factor])
    return np.asarray(blocks / factor**2, np.float32)


def finer(matrix: Array) -> Array:
    """The camera matrix of a render with ``FINE`` samples across each of ``matrix``'s pixels."""
    shift = (FINE - 1) / 2
    return np.asarray(np.array([[FINE, 0, shift], [0, FINE, shift], [0, 0, 1]]) @ matrix)


def without_object(image: Floats) -> Example:
    """``image`` is (size, size, 3)."""
    size, planes = len(image), np.moveaxis(image, -1, 0)
    cells = size // maps.STRIDE
    blank = [np.zeros((count, cells, cells), np.float32) for count in (1, 3, 1, 1, 3)]
    grey = np.full_like(planes, maps.OUTSIDE / 255)
    return Example(planes, grey, np.zeros((1, size, size), np.float32), *blank)


def with_object(
    image: Floats, shape: Shape, raster: Raster, matrix: Array, centre: Array
) -> Example:
    """``raster`` is of ``finer(matrix)``. What hides the object is left unknown."""
    example, size = without_object(image), len(image)
    example.outline[0] = shrink(raster.face >= 0, FINE)
    example.visible[:] = UNKNOWN
    step = FINE * maps.STRIDE
    rows, cols = np.nonzero(raster.face[step // 2 :: step, step // 2 :: step] >= 0)
    example.covered[0, rows, cols] = 1
    at = (step * index + step // 2 for index in (rows, cols))
    example.points[:, rows, cols] = shape.points(raster, *at).T

    x, y = (matrix @ centre)[:2] / centre[2]
    diameter = np.sqrt(np.linalg.det(matrix)) / centre[2]
    middles = maps.cell_centres(size // maps.STRIDE)
    example.place[0] = (x - middles) / maps.STRIDE
    example.place[1] = (y - middles[:, None]) / maps.STRIDE
    example.place[2] = np.log(diameter / size)
    away = maps.STRIDE * np.hypot(*example.place[:2]) / max(_NEAR * diameter, 0.8 * maps.STRIDE)
    example.centre[0] = np.where(away < 1, 1, np.where(away < 2.5, UNKNOWN, 0))
    return example

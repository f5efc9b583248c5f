"""Ground that is not flat: endless, and made of boxes, which every engine collides with alike.

An engine keeps a fixed number of boxes, and moves those that the robot has left behind to its
front. A height field would end somewhere, and cannot have a step's upright face.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nextstate.core.arrays import Array

STEEPEST = 0.7  # rad
HIGHEST_STEP = ROUGHEST = 0.3  # m
TILE, TREAD = 0.3, 1.0  # m, by default

_SLAB = 20.0  # m, the side of a box along which nothing changes
_THICKNESS = 0.2  # m, beyond the steps between boxes
_PATTERN = 61  # tiles, after which rough ground repeats

Cell = tuple[int, int]
Reach = tuple[float, float]  # m from the base along x and y, within which a robot needs ground


@dataclass(frozen=True)
class Blocks:
    """N boxes. Each keeps its index and its size wherever the robot goes."""

    centres: Array  # m, shape (N, 3)
    turns: Array  # quaternions, wxyz, shape (N, 4)
    half_sizes: Array  # m, shape (N, 3)


@dataclass(frozen=True)
class Ground:
    """Level at height 0 around the origin. What rises along x falls along -x."""

    clearing: float  # m from the origin that stay level, at least
    slope: float = 0.0  # rad
    step_height: float = 0.0  # m
    step_length: float = TREAD  # m
    flight: int | None = None  # steps after which they lead the other way
    roughness: float = 0.0  # m between the middles of the lowest and the highest tiles
    tile: float = TILE  # m
    seed: int = 0

    @property
    def is_flat(self) -> bool:
        """Whether the description's own floor will do."""
        return not (self.slope or self.step_height or self.roughness)

    def height(self, x: float, y: float) -> float:
        """Of the surface, in m."""
        if abs(x) < self._shift or not math.isfinite(x + y):
            return 0.0
        cell = self.cell(x, y)
        if self._is_cleared(cell):
            return 0.0
        middle_x, middle_y, z, along_x, along_y = self._top(cell)
        return z + along_x * (x - middle_x) + along_y * (y - middle_y)

    def cell(self, x: float, y: float) -> Cell:
        """The column and the row of a place. ``blocks`` changes only when this does."""
        if not math.isfinite(x + y):
            return 0, 0
        beyond = math.copysign(max(abs(x) - self._shift, 0.0), x)
        return math.floor(beyond / self._length), round(y / self._width)

    def block_count(self, reach: Reach) -> int:
        """How many boxes ``blocks`` gives."""
        columns, rows = self._around(reach)
        return 1 + (2 * columns + 1) * (2 * rows + 1)

    def blocks(self, cell: Cell, reach: Reach) -> Blocks:
        """The ground within reach of a cell. The first box is the clearing."""
        columns, rows = map(_ring, cell, self._around(reach))
        cells = [(column, row) for column in columns for row in rows]
        middle = 0.0 if self.roughness else cell[1] * self._width
        tops = np.array([(0.0, middle, 0.0, 0.0, 0.0), *map(self._top, cells)])
        half_sizes = np.tile(self._half_sizes[1], (len(tops), 1))
        half_sizes[0] = self._half_sizes[0]
        normals = np.c_[-tops[:, 3:], np.ones(len(tops))]
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        turns = np.c_[1 + normals[:, 2], -normals[:, 1], normals[:, 0], np.zeros(len(tops))]
        turns /= np.linalg.norm(turns, axis=1, keepdims=True)
        return Blocks(tops[:, :3] - half_sizes[:, 2:] * normals, turns, half_sizes)

    def _top(self, cell: Cell) -> tuple[float, float, float, float, float]:
        """The middle of a box's upper face, and its gradients along x and y."""
        (column, row), length = cell, self._length
        side = math.copysign(1.0, column + 0.5)
        x, y = (column + 0.5) * length + side * self._shift, row * self._width
        if self._is_cleared(cell):
            return x, y, -1.0, 0.0, 0.0  # out of the way
        z = along_x = along_y = 0.0
        if (beyond := abs(x) - self._edge) > 0:
            along_x, steps = math.tan(self.slope), math.ceil(beyond / self.step_length)
            if self.flight:
                steps = self.flight - abs(steps % (2 * self.flight) - self.flight)
            z = side * (along_x * beyond + self.step_height * steps)
        if self.roughness:
            lift, pitch, roll = self._pattern[column % _PATTERN, row % _PATTERN].tolist()
            z, along_x, along_y = z + lift, along_x + pitch / length, roll / length
        return x, y, z, along_x, along_y

    def _is_cleared(self, cell: Cell) -> bool:
        return abs(cell[0] + 0.5) < self._cleared and abs(cell[1]) <= self._cleared

    def _around(self, reach: Reach) -> tuple[int, int]:
        rows = math.ceil(reach[1] / self._width) if self.roughness else 0
        return math.ceil(reach[0] / self._length), rows

    @cached_property
    def _length(self) -> float:
        """Of a cell along x. A tread is a whole number of tiles."""
        if not self.step_height:
            return self.tile if self.roughness else _SLAB
        tiles = round(self.step_length / self.tile) if self.roughness else 1
        return self.step_length / max(tiles, 1)

    @cached_property
    def _width(self) -> float:
        """Between rows. Smooth ground has one wide row, which follows the robot sideways."""
        return self._length if self.roughness else _SLAB / 4

    @cached_property
    def _cleared(self) -> int:
        """How many tiles the clearing takes on each side of the origin."""
        return math.ceil(self.clearing / self._length) if self.roughness else 0

    @cached_property
    def _shift(self) -> float:
        """Smooth ground's cells begin at the clearing's edge, and tiles at the origin."""
        return 0.0 if self.roughness else self.clearing

    @cached_property
    def _edge(self) -> float:
        return self._shift + self._cleared * self._length

    @cached_property
    def _half_sizes(self) -> Array:
        """The clearing's and the others', which still cover their cells when they are tilted."""
        tilt = self.roughness / 2 / self._length
        half = self._length / 2 * math.hypot(1.0, abs(math.tan(self.slope)) + tilt)
        depth = _THICKNESS / 2 + abs(self.step_height) + self.roughness
        widths = [_SLAB / 2] * 2
        if self.roughness:
            widths = [self._edge + self._width / 2, self._width / 2 * math.hypot(1.0, tilt)]
        return np.array([[self._edge, widths[0], depth], [half, widths[1], depth]])

    @cached_property
    def _pattern(self) -> Array:
        """Each tile's height, and how much it rises across itself along x and y."""
        rng = np.random.default_rng([self.seed, 0x6D])
        return rng.uniform(-self.roughness / 2, self.roughness / 2, (_PATTERN, _PATTERN, 3))


class Paving:
    """Keeps the ground under one robot."""

    def __init__(self, ground: Ground, reach: Reach) -> None:
        self._ground, self._reach, self._cell = ground, reach, (0, 0)
        self.blocks = ground.blocks(self._cell, reach)

    def follow(self, position: Array) -> list[int]:
        """Take the base's position, and give the indices of the boxes that have to move."""
        cell = self._ground.cell(float(position[0]), float(position[1]))
        if cell == self._cell:
            return []
        before, self._cell = self.blocks, cell
        self.blocks = self._ground.blocks(cell, self._reach)
        return list(np.flatnonzero((self.blocks.centres != before.centres).any(axis=1)).tolist())


def _ring(middle: int, each_side: int) -> list[int]:
    """The indices around one, in an order in which each keeps its place as the middle moves."""
    count = 2 * each_side + 1
    return sorted(range(middle - each_side, middle + each_side + 1), key=lambda i: i % count)

"""A mesh with its colours, ready to be rendered many times."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import trimesh
from scipy.cluster.vq import kmeans2

from nextstate.core.arrays import Array
from nextstate.vision import maps
from nextstate.vision.raster import Indices
from nextstate.vision.shape import Shape

_GRIDS = (500, 200, 140, 100, 70)  # cells in a diameter; the last is about a pixel of a crop
_MOST_FACES = 16_000  # more would slow rendering
_TEXTURE_SIZE = 256  # pixels; more would only alias in a crop
_CREASE = np.cos(np.radians(40))  # a sharper edge than this is not smoothed
WHITE = np.ones((1, 1, 3))


@dataclass(frozen=True)
class Surface:
    """Centred, and in diameters of its bounding sphere, as a ``Shape`` is."""

    vertices: Array
    faces: Indices
    corners: Array  # (faces, 3, 9): each corner's normal, RGB from 0 to 1, u, v and texture page
    texture: Array  # (pages * side, side, 3), which multiplies that colour
    coloured: bool  # whether the colours say anything about the real object

    @cached_property
    def brightness(self) -> float:
        """The median of its strongest colour channel, or 1 if it may have any colour."""
        _, colours = self.sample(200, np.random.default_rng(0))
        return float(np.median(colours.max(1))) if self.coloured else 1.0

    def painted(self, colour: Array) -> "Surface":
        """In one colour all over."""
        corners = self.corners.copy()
        corners[..., 3:6], corners[..., 8] = colour, 0
        return replace(self, corners=corners, texture=WHITE, coloured=True)

    def sample(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Points (count, 3) spread evenly by area, and their colours."""
        triangles = self.vertices[self.faces]
        areas = trimesh.triangles.area(triangles)
        faces = rng.choice(len(areas), count, p=areas / areas.sum())
        weights = rng.dirichlet(np.ones(3), count)[:, None]
        mixed = (weights @ self.corners[faces])[:, 0]
        side, pages = self.texture.shape[1], self.corners[faces, 0, 8].astype(int)
        cols, rows = np.floor(mixed[:, 6:8] * side).astype(int).T % side
        colours = mixed[:, 3:6] * self.texture[pages * side + rows, cols]
        return (weights @ triangles[faces])[:, 0], colours

    def shape(self) -> Shape:
        """Its geometry, divided into patches of like area."""
        points, _ = self.sample(4000, np.random.default_rng(0))
        patches, _ = kmeans2(points, points[: maps.PATCHES], 20, minit="matrix")
        return Shape(self.vertices, self.faces, patches)


def bounding_sphere(vertices: Array) -> tuple[Array, float]:
    """Its centre and diameter, by Badoiu and Clarkson's steps towards the farthest point."""
    vertices = np.asarray(vertices)
    centre, few = (vertices.min(0) + vertices.max(0)) / 2, vertices[:: 1 + len(vertices) // 5000]
    for step in range(10, 200):
        centre = centre + (few[np.square(few - centre).sum(1).argmax()] - centre) / step
    return centre, 2 * float(np.linalg.norm(vertices - centre, axis=1).max())


def surface_of(pieces: Sequence[Any]) -> Surface:
    """From a ``trimesh.Trimesh`` for each material, without detail that no crop would show."""
    exact, faces = trimesh.util.append_faces(
        *zip(*((p.vertices, p.faces) for p in pieces), strict=True)
    )
    centre, diameter = bounding_sphere(exact)
    vertices, faces, kept = _simplified((exact - centre) / diameter, faces)
    pages: list[Array] = []
    colours = np.concatenate([_colours(piece, pages) for piece in pieces])
    texture = np.vstack([np.ones_like(pages[0]), *pages]) if pages else WHITE
    corners = np.concatenate([_normals(vertices, faces), colours[kept]], -1)
    surface = Surface(vertices, faces, np.ascontiguousarray(corners), texture, True)
    # Exporters give a mesh that has no colours one grey or white.
    _, seen = surface.sample(200, np.random.default_rng(0))
    return replace(surface, coloured=bool(np.ptp(seen) > 0.02))


def _simplified(vertices: Array, faces: Indices) -> tuple[Array, Indices, Indices]:
    """Merge the vertices in each cell of a grid. Also returns which faces remain."""
    for across in _GRIDS:
        cells = np.round(vertices * across).astype(np.int64) @ (1, 1000, 1000_000)
        _, merged, counts = np.unique(cells, return_inverse=True, return_counts=True)
        corners = merged[faces].astype(np.int32)
        kept = np.flatnonzero((corners != np.roll(corners, 1, 1)).all(1))
        if len(kept) <= _MOST_FACES:
            break
    means = np.column_stack([np.bincount(merged, axis) / counts for axis in vertices.T])
    return means, np.ascontiguousarray(corners[kept]), kept.astype(np.int32)


def _normals(vertices: Array, faces: Indices) -> Array:
    """(faces, 3, 3): smooth on a scan, and flat beside a machined edge."""
    crossed = trimesh.triangles.cross(vertices[faces])
    summed = np.zeros_like(vertices)
    np.add.at(summed, faces, crossed[:, None])
    flat, smooth = trimesh.unitize(crossed)[:, None], trimesh.unitize(summed)[faces]
    return np.asarray(np.where((flat * smooth).sum(-1, keepdims=True) > _CREASE, smooth, flat))


def _colours(mesh: Any, pages: list[Array]) -> Array:
    """(faces, 3, 6): each corner's colour, u, v and page. A texture is added to ``pages``."""
    visual, corners = mesh.visual, np.zeros((len(mesh.faces), 3, 6))
    corners[..., :3] = 1.0
    if visual.kind == "vertex":
        corners[..., :3] = visual.vertex_colors[mesh.faces, :3] / 255
    elif visual.kind == "face":
        corners[..., :3] = visual.face_colors[:, None, :3] / 255
    elif visual.kind == "texture":
        material = visual.material
        image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
        if image is None or visual.uv is None:
            corners[..., :3] = np.asarray(material.main_color[:3]) / 255
        else:
            pages.append(np.asarray(image.convert("RGB").resize((_TEXTURE_SIZE,) * 2))[::-1] / 255)
            corners[..., 3:5], corners[..., 5] = np.asarray(visual.uv)[mesh.faces], len(pages)
    return corners

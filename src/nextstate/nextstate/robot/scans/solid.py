"""A scanned surface as a solid: decimated, closed, with its inertia and the side it rests on."""

from collections import defaultdict

import fast_simplification
import numpy as np
import trimesh
from scipy.sparse import coo_array
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from nextstate.core.arrays import Array

_OPENING = 0.3  # of the footprint; so much more hole above than below is the mouth of a cup
_FLAT = 1e-5  # m; points this near to a plane lie in it


def decimated(surface: trimesh.Trimesh, faces: int) -> trimesh.Trimesh:
    """With about that many triangles, or as it is if it has fewer."""
    if len(surface.faces) <= faces:
        return surface.copy()
    # The library's thresholds are lengths, made for a mesh of about this size.
    centre, size = surface.bounds.mean(axis=0), surface.scale
    points, triangles = fast_simplification.simplify(
        (surface.vertices - centre) / size, np.asarray(surface.faces), target_count=faces
    )
    return trimesh.Trimesh(points * size + centre, triangles)


def closed(surface: trimesh.Trimesh) -> trimesh.Trimesh | None:
    """With a fan of triangles over each hole, and facing out. None for a sheet with no inside."""
    once = trimesh.grouping.group_rows(surface.edges_sorted, require_count=1)
    holes = _loops(surface.edges[once].reshape(-1, 2).tolist())
    centres = np.reshape([surface.vertices[hole].mean(axis=0) for hole in holes], (-1, 3))
    fans = [
        np.c_[np.roll(hole, -1), hole, np.full(len(hole), centre)]
        for centre, hole in enumerate(holes, len(surface.vertices))
    ]
    solid = trimesh.Trimesh(
        np.r_[surface.vertices, centres], np.concatenate([surface.faces, *fans]), process=False
    )
    # Where faces agree on which side is out, each edge is walked as often one way as the other.
    walks = coo_array((np.ones(len(solid.edges)), tuple(solid.edges.T)), (len(solid.vertices),) * 2)
    if abs(walks - walks.T).sum() > 0.01 * len(solid.edges):
        return None
    if solid.volume < 0:
        solid.invert()
    upward = (solid.area_faces * solid.face_normals[:, 2])[len(surface.faces) :]
    has_mouth = upward.sum() > _OPENING * surface.extents[:2].prod()
    share = solid.volume / ConvexHull(surface.vertices).volume
    return None if has_mouth or not 0.01 < share < 1.01 else solid


def _loops(edges: list[list[int]]) -> list[list[int]]:
    """The vertices around each hole. Two holes that share a vertex stay two."""
    onward, loops = defaultdict(list), []
    for start, end in edges:
        onward[start].append(end)
    for start, _ in edges:
        path = {start: None}  # as an ordered set
        while ends := onward[next(reversed(path))]:
            if (vertex := ends.pop()) in path:
                loop = [path.popitem()[0]]
                while loop[-1] != vertex:
                    loop.append(path.popitem()[0])
                loops.append(loop[::-1])
            path[vertex] = None
    return loops


def unit_inertia(solid: trimesh.Trimesh) -> tuple[Array, Array]:
    """The centre of mass, and the inertia (3, 3) about it of 1 kg that fills it evenly."""
    return np.array(solid.center_mass), np.array(solid.moment_inertia / solid.mass)


def resting_turn(points: Array, centre: Array) -> Array:
    """The rotation (3, 3) by which a body topples to rest on a level surface.

    It falls onto the face of its hull that is under its centre of mass. That lowers the centre,
    so the falls end, on a face that stays under it.
    """
    planes = ConvexHull(points - centre).equations
    normals, distances = planes[:, :3], -planes[:, 3]
    start = down = np.array([0.0, 0.0, -1.0])
    for _ in planes:
        under = normals[np.argmax(normals @ down / distances)]
        if np.allclose(under, down, rtol=0, atol=1e-12):
            break
        down = under
    return np.array(Rotation.align_vectors([start], [down])[0].as_matrix())


def sole_area(parts: list[trimesh.Trimesh]) -> float:
    """Of the polygon on which they stand, in m^2."""
    points = np.concatenate([part.vertices for part in parts])
    lowest = points[points[:, 2] < points[:, 2].min() + _FLAT, :2]
    return float(ConvexHull(lowest, qhull_options="QJ").volume) if len(lowest) > 2 else 0.0


def cut_below(part: trimesh.Trimesh, height: float) -> trimesh.Trimesh | None:
    """What is left of a convex part above a level plane, if anything is."""
    above = part.vertices[:, 2] - height
    if above.max() < 2e-4:  # a sliver has no volume for a simulator
        return None
    a, b = part.edges_unique[np.prod(above[part.edges_unique], axis=1) < 0].T
    share = (above[a] / (above[a] - above[b]))[:, None]
    crossings = part.vertices[a] + share * (part.vertices[b] - part.vertices[a])
    return trimesh.convex.convex_hull(np.r_[part.vertices[above >= 0], crossings])

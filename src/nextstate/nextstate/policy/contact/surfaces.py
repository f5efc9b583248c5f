"""The surfaces that the tool is meant to touch, and which of them it is at."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from nextstate.core.arrays import Array
from nextstate.robot.collision.obstacles import object_shapes
from nextstate.robot.collision.shapes import Shape, Skeleton, coal, transform
from nextstate.robot.robot import Robot
from nextstate.robot.rotations import frame_of_pose

_APART = 1e-6  # m, below which two nearest points give no direction
_ALIKE = 0.3  # the sine between two normals that count as one
_IN_PLACE = np.zeros(3)


@dataclass(frozen=True)
class Surface:
    """The point of a convex piece that is nearest to the tool, where the scene has it."""

    gap: float  # m, negative in an overlap
    normal: Array  # toward the tool, in the base frame
    tolerance: float  # m
    is_fixed: bool
    if_moved: Callable[[Array], tuple[float, Array]]  # its gap and normal, were it so far off


class Surfaces:
    """Not thread-safe."""

    def __init__(self, robot: Robot) -> None:
        self._robot, self._body = robot, robot.tool_frame[0]
        self._tool = [shape for shape in Skeleton(robot).shapes if shape.body == self._body]
        self._objects = [
            (index, each, pieces, _Spheres(pieces))
            for index, each in enumerate(robot.surroundings.objects)
            if each.is_touched and (pieces := object_shapes(robot, each))
        ]
        self._tool_spheres = _Spheres(self._tool)
        self._request, self._result = coal.DistanceRequest(), coal.DistanceResult()

    def near(self, position: Array, objects: Array | None, beyond: float = 0.0) -> list[Surface]:
        """Those within their tolerance and ``beyond`` more, the nearest first.

        ``objects`` is as in a ``Measurement``.
        """
        body = self._robot.dynamics.joint_frames(position)[self._body]
        found = []
        for index, spec, pieces, spheres in self._objects:
            is_seen = objects is not None and np.isfinite(objects[index]).all()
            pose = (objects if objects is not None and is_seen else self._robot.object_poses)[index]
            frame = frame_of_pose(pose)
            within = spec.tolerance + beyond
            for own, other in np.argwhere(self._tool_spheres.gaps(body, spheres, frame) < within):
                between = partial(self._between, self._tool[own], body, pieces[other], frame)
                gap, normal = between(_IN_PLACE)
                if gap < within:
                    found.append(Surface(gap, normal, spec.tolerance, spec.mass is None, between))
        return sorted(found, key=lambda each: each.gap)

    def _between(
        self, own: Shape, body: Array, other: Shape, frame: Array, shift: Array
    ) -> tuple[float, Array]:
        result = self._result
        result.clear()
        there = frame @ other.frame
        there[:3, 3] += shift
        places = transform(body @ own.frame), transform(there)
        gap = coal.distance(own.solid, places[0], other.solid, places[1], self._request, result)
        if gap > _APART:
            return gap, (result.getNearestPoint1() - result.getNearestPoint2()) / gap
        return gap, -np.array(result.normal)


class _Spheres:
    """One around each shape."""

    def __init__(self, shapes: list[Shape]) -> None:
        self.centres = np.reshape([shape.points.mean(axis=0) for shape in shapes], (-1, 3))
        pairs = zip(shapes, self.centres, strict=True)
        self.radii = np.array([np.linalg.norm(s.points - c, axis=1).max() for s, c in pairs])

    def gaps(self, frame: Array, others: "_Spheres", their_frame: Array) -> Array:
        """Lower bounds on the distances, shape (own, others)."""
        own = self.centres @ frame[:3, :3].T + frame[:3, 3]
        theirs = others.centres @ their_frame[:3, :3].T + their_frame[:3, 3]
        apart = np.linalg.norm(own[:, None] - theirs, axis=-1)
        return np.asarray(apart - self.radii[:, None] - others.radii)


def blocked_directions(surfaces: list[Surface]) -> Array:
    """An orthonormal basis of those in which they may push, shape (1 to 3, 3).

    The scene is only right within its tolerance. So a tool that it has beside an edge, or in the
    mouth of a hole, may be on top of it. Between two sides that face each other it may be wedged.
    """
    nearest, normals = surfaces[0], np.array([each.normal for each in surfaces])
    if (normals @ nearest.normal).min() < -_ALIKE:
        return np.eye(3)
    basis = _distinct(normals)
    shifts = nearest.tolerance * np.linalg.svd(basis)[2][len(basis) :]
    moved = [nearest.if_moved(sign * shift)[1] for shift in shifts for sign in (1, -1)]
    return _distinct(np.vstack([normals, *moved]))


def _distinct(normals: Array) -> Array:
    basis, rest = [normals[0]], normals
    while len(basis) < 3:
        rest = rest - np.outer(rest @ basis[-1], basis[-1])
        sizes = np.linalg.norm(rest, axis=1)
        if sizes.max() < _ALIKE:
            break
        basis.append(rest[sizes.argmax()] / sizes.max())
    return np.array(basis)


def free_directions(normals: Array) -> Array:
    """Shape (6, 6), as in ``Touch``. A push that is off the tool's centre also turns it."""
    free, along = np.zeros((6, 6)), normals.T @ normals
    free[:3, :3] = np.eye(3) - along
    if len(normals) == 1:
        free[3:, 3:] = along
    return free

"""Where an arm's tool can push an object: an observation term for the pushing policy."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.spatial import ConvexHull

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.policy.learned.senses import object_index
from nextstate.policy.learned.terms import View
from nextstate.robot.collision.outline import Outline, piece_points, turned
from nextstate.robot.robot import Robot

RAYS = 120
_STEEPEST = 0.6  # the vertical part of a side's normal, from which the tool would ride up it


@dataclass(frozen=True)
class Contacts:
    """The tool's place when it touches, on rays from the centre of mass, in the level frame."""

    pose: Array  # (3,): x and y of the centre of mass, and the yaw, in the base frame
    centre: Array  # (2,), of mass
    spread: float  # m, the radius at which the support's friction acts
    height: float  # m, of the tool in the base frame
    radii: Array  # (RAYS,), at even angles from the x axis
    normals: Array  # (RAYS, 2), into the object; zero where the tool must not push

    @classmethod
    def of(cls, row: Array) -> "Contacts":
        """From the term's values."""
        radii, normals = row[7 : 7 + RAYS], row[7 + RAYS :].reshape(RAYS, 2)
        return cls(row[:3], row[3:5], float(row[5]), float(row[6]), radii, normals)


def contacts(view: View, object: str, height: float = 0.015) -> Array:
    """A row of ``Contacts``, for a tool whose origin is ``height`` above the object's support."""
    outline, fixed = _shape(view.robot, object, height)
    pose = view.object(object)
    yaw = outline.yaw(pose[3:7])
    return np.concatenate([pose[:2] + turned(outline.centre[:2], yaw), [yaw], fixed])


@lru_cache(maxsize=8)
def _shape(robot: Robot, name: str, height: float) -> tuple[Outline, Array]:
    scene = robot.surroundings
    body = scene.objects[object_index(robot, name)]
    if scene.tool is None or body.mass is None or body.topic is None:
        raise InputError(f"pushing needs a scene with a tool, and a mass and a topic for '{name}'")
    outline, upright = Outline(body, robot.scene_folder), robot.tool_pose(robot.home)[0][:3, :3]
    tool = [points @ upright.T for points in piece_points(scene.tool, robot.scene_folder)]
    tool.sort(key=lambda points: points[:, 2].min())  # only the lowest piece is to touch
    angles = np.linspace(0, 2 * np.pi, RAYS, endpoint=False)
    rays = np.c_[np.cos(angles), np.sin(angles), np.zeros(RAYS)]
    start = np.r_[outline.centre[:2], outline.bottom + height]
    radii, normals = np.zeros(RAYS), np.zeros((RAYS, 3))
    for index, tip in enumerate(tool):
        for piece in outline.pieces:
            # The tool touches a piece where its origin is on their Minkowski difference.
            radius, normal = _exits((piece[:, None] - tip).reshape(-1, 3) - start, rays)
            is_outer = radius > radii
            radii[is_outer], normals[is_outer] = radius[is_outer], normal[is_outer] * (index == 0)
    inward = -normals[:, :2] * (np.abs(normals[:, 2:]) < _STEEPEST)
    inward /= np.maximum(np.linalg.norm(inward, axis=1, keepdims=True), 1e-9)
    if inward.any(axis=1).mean() < 0.25:
        raise InputError(
            f"at {height:g} m above its support the tool's tip finds no sides of '{name}' to push. "
            "They slope, or the tool meets an overhang first. Change params.height or the tool, or "
            "lay the object on another side with scene add --up"
        )
    spread = 0.7 * np.linalg.norm(outline.sole - outline.centre[:2], axis=1).mean()
    level = body.position[2] + start[2]
    return outline, np.r_[start[:2], max(spread, 0.01), level, radii, inward.ravel()]


def _exits(points: Array, rays: Array) -> tuple[Array, Array]:
    """How far from the origin each ray leaves the points' hull, or 0, and the normal there."""
    planes = ConvexHull(points).equations
    rates = rays @ planes[:, :3].T
    rates[np.abs(rates) < 1e-9] = 1e-9
    crossings = -planes[:, 3] / rates
    exits = np.where(rates > 0, crossings, np.inf)
    is_hit = np.where(rates < 0, crossings, 0.0).max(axis=1) < exits.min(axis=1)
    return np.where(is_hit, exits.min(axis=1), 0.0), planes[exits.argmin(axis=1), :3]

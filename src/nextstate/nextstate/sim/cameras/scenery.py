"""All that a camera can see, as pieces for a renderer: the arm, the objects and a room."""

import math
from typing import Any

import numpy as np
import trimesh
from PIL import ImageColor

from nextstate.core.arrays import Array
from nextstate.robot.collision.obstacles import planes
from nextstate.robot.collision.shapes import FIXED, Skeleton
from nextstate.robot.robot import Robot
from nextstate.robot.rotations import frame_of_pose
from nextstate.robot.spec.scene_file import TOOL, Body
from nextstate.robot.visuals import link_meshes, object_meshes
from nextstate.sim.cameras.renderer import Piece
from nextstate.sim.gaps.camera_effects import ROOM
from nextstate.vision.images import Rgb

_LINK, _OBJECT, _FLOOR, _WALL = (205, 208, 212), (150, 160, 175), (120, 120, 120), (190, 190, 190)
_CREASE = math.cos(math.radians(40))  # a sharper edge than this is not smoothed
_FEWEST_SHADES = 2000  # triangles, each of one colour, over which vertex colours blend
_LARGEST_TEXTURE = 1024  # pixels
_BELOW_TABLES = 0.001  # m by which a plane is lowered, so that a top that lies in it shows


class Scenery:
    """The frames of a picture are the room's, then each joint's, then each object's."""

    def __init__(self, robot: Robot, eyes: Array) -> None:
        """The room is made large enough for ``eyes``, points of shape (n, 3)."""
        self._robot, skeleton, scene = robot, Skeleton(robot), robot.surroundings
        self.pieces: list[Piece] = []
        for name, mesh in link_meshes(robot, skeleton):
            body = 0 if skeleton.bodies[name] == FIXED else 1 + skeleton.bodies[name]
            paint = _paint(scene.tool) if name == TOOL else None
            self.pieces.append(_piece(name, body, mesh, _LINK, paint))
        farthest = max(skeleton.length, np.abs(eyes).max(), abs(scene.floor or 0.0))
        for body, each in enumerate(scene.objects, 1 + len(robot.joints)):
            for mesh in object_meshes(robot, each):
                self.pieces.append(_piece(each.name, body, mesh, _OBJECT, _paint(each)))
                farthest = max(farthest, np.abs(mesh.bounds).max() + np.abs(each.position).max())
        size = 4 * farthest
        walls = trimesh.creation.box([size] * 3)
        walls.invert()
        self.pieces.append(_piece(ROOM, 0, walls.subdivide(iterations=2), _WALL))
        for slab in planes(robot, skeleton, scene):
            height = slab.solid.halfSide[2] - _BELOW_TABLES
            corners = [[x, y, height] for x in (-size, size) for y in (-size, size)]
            top = trimesh.Trimesh(corners, [[0, 2, 3], [0, 3, 1]]).apply_transform(slab.frame)
            self.pieces.append(_piece(ROOM, 0, top.subdivide(iterations=4), _FLOOR))

    def frames(self, position: Array, objects: Array) -> Array:
        """For the joints' positions and the objects' poses, shape (B, 4, 4)."""
        joints = self._robot.dynamics.joint_frames(position)
        return np.array([np.eye(4), *joints, *map(frame_of_pose, objects)])


def _paint(body: Body | None) -> tuple[int, ...] | None:
    return ImageColor.getrgb(body.colour)[:3] if body and body.colour else None


def _piece(
    name: str, body: int, mesh: Any, usual: tuple[int, ...], paint: tuple[int, ...] | None = None
) -> Piece:
    """In ``paint`` if there is any, or else in its own colours, or else in the ``usual`` one."""
    flat, smooth = mesh.face_normals[:, None], mesh.vertex_normals[mesh.faces]
    normals = np.where((flat * smooth).sum(-1, keepdims=True) > _CREASE, smooth, flat)
    corners, visual = np.asarray(mesh.triangles), mesh.visual
    kind = None if paint else visual.kind
    colours = np.broadcast_to(paint or usual, corners.shape)
    if kind == "texture":
        material = visual.material
        image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
        if image is not None and visual.uv is not None:
            (image := image.convert("RGB")).thumbnail((_LARGEST_TEXTURE,) * 2)
            return Piece(name, body, corners, normals, visual.uv[mesh.faces], np.array(image))
        colours = np.broadcast_to(material.main_color[:3], corners.shape)
    elif kind == "face":
        colours = np.broadcast_to(visual.face_colors[:, None, :3], corners.shape)
    elif kind == "vertex":
        colours = visual.vertex_colors[mesh.faces, :3]
    values = np.concatenate([corners, normals, colours], -1)
    while len(values) < _FEWEST_SHADES and np.ptp(values[..., 6:], axis=1).any():
        values = _quartered(values)
    return Piece(name, body, values[..., :3], values[..., 3:6], *_palette(values[..., 6:].mean(1)))


def _quartered(values: Array) -> Array:
    """Each triangle as four, with the values at its corners blended."""
    with_middles = np.hstack([values, (values + np.roll(values, -1, 1)) / 2])
    quarters = with_middles[:, [[0, 3, 5], [3, 1, 4], [5, 4, 2], [3, 4, 5]]]
    return np.asarray(quarters.reshape(-1, *values.shape[1:]))


def _palette(colours: Array) -> tuple[Array, Rgb]:
    """A texture with a pixel for each triangle's colour, and all three corners at its middle."""
    shades, which = np.unique(colours.round().astype(np.uint8), axis=0, return_inverse=True)
    side = 2 ** math.ceil(math.log(max(len(shades), 2), 4))
    rows, cols = np.divmod(which.ravel(), side)
    uv = np.column_stack([cols + 0.5, side - rows - 0.5]) / side
    return np.repeat(uv[:, None], 3, 1), np.resize(shades, (side, side, 3))

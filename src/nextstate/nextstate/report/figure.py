"""A robot as triangle meshes, one for each body, for films and for the viewer."""

import numpy as np
import trimesh

from nextstate.core.arrays import Array
from nextstate.core.ticks import Base
from nextstate.logs.log import Log
from nextstate.robot.collision.shapes import FIXED, Skeleton, placement
from nextstate.robot.robot import Robot
from nextstate.robot.rotations import frame_of_pose, rotation_matrix
from nextstate.robot.spec.scene_file import SceneObject
from nextstate.robot.visuals import link_meshes, object_meshes

ROBOT_COLOUR, GHOST_COLOUR, OBSTACLE_COLOUR = (225, 228, 232), (255, 140, 30), (150, 160, 175)
FREE_COLOUR, TOUCHED_COLOUR = (70, 140, 230), (120, 175, 140)
GHOST_OPACITY = 0.45


class Figure:
    """A link has its visual shapes, or else its collision shapes, or else capsules."""

    def __init__(self, robot: Robot) -> None:
        self._robot, skeleton = robot, Skeleton(robot)
        parts: dict[int, list[trimesh.Trimesh]] = {}
        for name, mesh in link_meshes(robot, skeleton):
            parts.setdefault(skeleton.bodies[name], []).append(mesh)
        self.bodies = {body: _joined(each) for body, each in parts.items()}
        self.objects = [_object(robot, each) for each in robot.surroundings.objects]
        self.size = skeleton.length  # m
        # An MJCF's base may lie anywhere in the description's root frame.
        base = skeleton.frames[robot.scene.base_link] if robot.has_free_base else np.eye(4)
        self._root_in_base = np.linalg.inv(base)

    def frames(self, position: Array, base: Array | None = None) -> dict[int, Array]:
        """Each body's, shape (4, 4). ``base`` is a row of a floating ``Base``."""
        if base is None and self._robot.has_free_base:
            base = Base.upright(self._robot.scene.height).row()
        root = np.eye(4)
        if base is not None:
            root = placement(base[:3], rotation_matrix(base[3:7])) @ self._root_in_base
        joints = self._robot.dynamics.joint_frames(position)
        return {body: root if body == FIXED else root @ joints[body] for body in self.bodies}

    def object_frames(self, poses: Array | None) -> list[Array]:
        """From poses of shape (N, 7). An object with none is where the scene file says."""
        believed = self._robot.object_poses
        poses = believed if poses is None else poses
        is_known = np.isfinite(poses).all(axis=1, keepdims=True)
        return [frame_of_pose(pose) for pose in np.where(is_known, poses, believed)]

    def corners(self, position: Array, base: Array | None = None) -> Array:
        """Of a box around each body in a pose, shape (N, 3)."""
        frames = self.frames(position, base)
        boxes = ((trimesh.bounds.corners(m.bounds), frames[b]) for b, m in self.bodies.items())
        return np.concatenate([trimesh.transform_points(*each) for each in boxes])


def logged_poses(robot: Robot, log: Log, row: int) -> Array:
    """The objects' poses in a log's row, shape (N, 7), and NaN for those that it lacks."""
    poses = np.full_like(robot.object_poses, np.nan)
    for pose, each in zip(poses, robot.surroundings.objects, strict=True):
        if log.objects and each.name in log.objects:
            pose[:] = log.objects[each.name][row, :7]
    return poses


def _object(robot: Robot, body: SceneObject) -> tuple[trimesh.Trimesh, tuple[int, int, int]]:
    """Its mesh in its own frame, and its colour."""
    fixed = TOUCHED_COLOUR if body.is_touched else OBSTACLE_COLOUR
    return _joined(object_meshes(robot, body)), FREE_COLOUR if body.mass else fixed


def _joined(meshes: list[trimesh.Trimesh]) -> trimesh.Trimesh:
    """Without their own colours."""
    return trimesh.util.concatenate([trimesh.Trimesh(m.vertices, m.faces) for m in meshes])

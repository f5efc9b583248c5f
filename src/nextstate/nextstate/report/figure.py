"""A robot as triangle meshes, one for each body, for films and for the viewer."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import trimesh

from nextstate.core.arrays import Array
from nextstate.core.ticks import Base
from nextstate.logs.log import Log
from nextstate.robot.collision.obstacles import object_shapes
from nextstate.robot.collision.shapes import FIXED, Shape, Skeleton, coal, placement
from nextstate.robot.description import urdf
from nextstate.robot.description.bodies import body_link
from nextstate.robot.robot import Robot
from nextstate.robot.rotations import frame_of_pose, rotation_matrix
from nextstate.robot.spec.scene_file import SceneObject

ROBOT_COLOUR, GHOST_COLOUR, OBSTACLE_COLOUR = (225, 228, 232), (255, 140, 30), (150, 160, 175)
FREE_COLOUR, TOUCHED_COLOUR = (70, 140, 230), (120, 175, 140)
GHOST_OPACITY = 0.45


class Figure:
    """A link has its visual shapes, or else its collision shapes, or else capsules."""

    def __init__(self, robot: Robot) -> None:
        self._robot, skeleton = robot, Skeleton(robot)
        text = robot.description.simulation_urdf(robot.joints, visuals=True)
        parts: dict[int, list[trimesh.Trimesh]] = {}
        for name, link in urdf.by_name(ElementTree.fromstring(text), "link").items():
            visuals = (_visual(each, skeleton.frames[name]) for each in link.findall("visual"))
            meshes = [mesh for mesh in visuals if mesh is not None]
            meshes = meshes or [_solid(shape) for shape in skeleton.shapes if shape.name == name]
            parts.setdefault(skeleton.bodies[name], []).extend(meshes)
        self.bodies = {body: trimesh.util.concatenate(each) for body, each in parts.items() if each}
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
    look = body_link(body, body.name, robot.scene_folder).findall("visual")[0]
    mesh = _visual(look, np.eye(4)) if body.visual else None
    if mesh is None:
        mesh = trimesh.util.concatenate([_solid(shape) for shape in object_shapes(robot, body)])
    fixed = TOUCHED_COLOUR if body.is_touched else OBSTACLE_COLOUR
    return mesh, FREE_COLOUR if body.mass else fixed


def _visual(visual: Element, frame: Array) -> trimesh.Trimesh | None:
    """None for a mesh that cannot be read."""
    given = visual.findall("geometry/*")[0]
    radius, length = urdf.number(given, "radius"), urdf.number(given, "length")
    if given.tag == "mesh":
        scale = urdf.numbers(given, "scale", (1, 1, 1))
        try:
            read = coal.MeshLoader().load(given.attrib["filename"], scale)
        except (ValueError, RuntimeError):
            return None
        triangles = map(read.tri_indices, range(read.num_tris))
        mesh = trimesh.Trimesh(read.vertices(), [(each[0], each[1], each[2]) for each in triangles])
    elif given.tag == "box":
        mesh = trimesh.creation.box(urdf.numbers(given, "size", (0, 0, 0)))
    elif given.tag == "sphere":
        mesh = trimesh.creation.icosphere(2, radius)
    elif given.get(urdf.CAPSULE):
        mesh = trimesh.creation.capsule(length, radius, (12, 12))
    else:
        mesh = trimesh.creation.cylinder(radius, length)
    return (
        mesh.apply_transform(frame @ placement(*urdf.origin(visual))) if len(mesh.faces) else None
    )


def _solid(shape: Shape) -> trimesh.Trimesh:
    solid = shape.solid
    if isinstance(solid, coal.Capsule):  # a guess is drawn slim, so that the links stay apart
        radius = solid.radius * (0.6 if shape.is_guess else 1.0)
        return trimesh.creation.capsule(2 * solid.halfLength, radius, (12, 12), shape.frame)
    if isinstance(solid, coal.Cylinder):
        return trimesh.creation.cylinder(solid.radius, 2 * solid.halfLength, transform=shape.frame)
    if isinstance(solid, coal.Sphere):
        return trimesh.creation.icosphere(2, solid.radius).apply_transform(shape.frame)
    return trimesh.convex.convex_hull(shape.points)

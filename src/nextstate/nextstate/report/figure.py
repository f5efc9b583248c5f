"""A robot as triangle meshes, one for each body, for films and for the viewer."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import trimesh

from nextstate.core.arrays import Array
from nextstate.core.ticks import Base
from nextstate.robot.collision.obstacles import obstacles
from nextstate.robot.collision.shapes import FIXED, Shape, Skeleton, coal, placement
from nextstate.robot.description import urdf
from nextstate.robot.robot import Robot
from nextstate.robot.rotations import rotation_matrix

ROBOT_COLOUR, GHOST_COLOUR, OBSTACLE_COLOUR = (225, 228, 232), (255, 140, 30), (150, 160, 175)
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
        named = {each.name for each in robot.surroundings.objects}
        around = obstacles(robot, skeleton, robot.surroundings)
        self.obstacles = [_solid(shape) for shape in around if shape.name in named]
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

    def corners(self, position: Array, base: Array | None = None) -> Array:
        """Of a box around each body in a pose, shape (N, 3)."""
        frames = self.frames(position, base)
        boxes = ((trimesh.bounds.corners(m.bounds), frames[b]) for b, m in self.bodies.items())
        return np.concatenate([trimesh.transform_points(*each) for each in boxes])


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

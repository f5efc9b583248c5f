"""What a robot's links and a scene's objects look like, as triangle meshes."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import trimesh

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.robot.collision.shapes import Shape, Skeleton, coal, placement
from nextstate.robot.description import urdf
from nextstate.robot.description.bodies import body_link
from nextstate.robot.robot import Robot
from nextstate.robot.scans.reading import read_scan
from nextstate.robot.spec.scene_file import SceneObject


def link_meshes(robot: Robot, skeleton: Skeleton) -> Iterator[tuple[str, trimesh.Trimesh]]:
    """With the link's name, in its body's frame, and in its material's colour if it has one.

    A link has its visual shapes, or else its collision shapes, or else capsules.
    """
    text = robot.description.simulation_urdf(robot.joints, visuals=True)
    for name, link in urdf.by_name(ElementTree.fromstring(text), "link").items():
        visuals = (_visual(each, skeleton.frames[name]) for each in link.findall("visual"))
        meshes = [mesh for mesh in visuals if mesh is not None]
        meshes = meshes or [_solid(shape) for shape in skeleton.shapes if shape.name == name]
        yield from ((name, mesh) for mesh in meshes)


def object_meshes(robot: Robot, body: SceneObject) -> list[trimesh.Trimesh]:
    """In its own frame, with its files' textures and colours. Without a readable ``visual``, it
    has its parts."""
    meshes: list[trimesh.Trimesh] = []
    for visual in body_link(body, body.name, robot.scene_folder).findall("visual"):
        meshes += _coloured(visual) or filter(None, [_visual(visual, np.eye(4))])
    if body.visual and not meshes:
        return object_meshes(robot, body.model_copy(update={"visual": None}))
    return meshes


def _coloured(visual: Element) -> list[trimesh.Trimesh]:
    """Coal reads more formats, but no colours."""
    if (mesh := visual.find("geometry/mesh")) is not None:
        with suppress(InputError):
            pieces = read_scan(Path(mesh.attrib["filename"]), "m").pieces
            return [each.apply_transform(placement(*urdf.origin(visual))) for each in pieces]
    return []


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
    if not len(mesh.faces):
        return None
    if (colour := visual.find("material/color")) is not None:
        mesh.visual.face_colors = np.clip(urdf.numbers(colour, "rgba", (1, 1, 1, 1)), 0.0, 1.0)
    return mesh.apply_transform(frame @ placement(*urdf.origin(visual)))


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

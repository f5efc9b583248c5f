"""Shapes as URDF elements and mesh files, for the engines that read those."""

from xml.etree.ElementTree import Element, SubElement

import numpy as np

from nextstate.robot.collision.shapes import Shape
from nextstate.robot.description import urdf


def collision(shape: Shape, files: dict[str, str], folder: str = "") -> Element:
    """Its ``collision``. A hull's text is added to ``files``, which belong in ``folder``."""
    element, (kind, size) = Element("collision"), shape.primitive
    urdf.set_origin(element, shape.frame[:3, 3], shape.frame[:3, :3])
    solid = SubElement(SubElement(element, "geometry"), kind)
    if kind == "mesh":
        name = f"hull{len(files)}.obj"
        files[name] = _obj(shape)
        solid.set("filename", folder + name)
    elif kind == "box":
        solid.set("size", urdf.spell(size))
    else:
        solid.set("radius", urdf.spell([size[0] / 2]))
        if kind != "sphere":
            solid.set("length", urdf.spell([size[2]]))
    return element


def _obj(shape: Shape) -> str:
    """With normals, without which Gazebo drops a mesh."""
    vertices, faces = shape.hull
    outwards = vertices - vertices.mean(axis=0)
    outwards /= np.linalg.norm(outwards, axis=1, keepdims=True)
    lines = [f"v {x:.9g} {y:.9g} {z:.9g}" for x, y, z in vertices.tolist()]
    lines += [f"vn {x:.3f} {y:.3f} {z:.3f}" for x, y, z in outwards.tolist()]
    lines += [f"f {a}//{a} {b}//{b} {c}//{c}" for a, b, c in (faces + 1).tolist()]
    return "\n".join([*lines, ""])

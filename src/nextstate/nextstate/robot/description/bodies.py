"""A scene's objects and tool as URDF links, and the tool as a part of the robot's description."""

from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np
from transforms3d.affines import compose
from transforms3d.euler import euler2mat

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.robot.description import urdf
from nextstate.robot.description.description import Description
from nextstate.robot.description.meshes import read_hull, triangulate
from nextstate.robot.description.urdf_inertia import Inertial
from nextstate.robot.description.urdf_repair import add_joint
from nextstate.robot.spec.scene_file import LARGEST, TOOL, Body, Part, SceneSpec, ToolSpec

__all__ = [
    "TOOL",
    "body_link",
    "check_meshes",
    "frame_of",
    "mass_properties",
    "mesh_points",
    "with_tool",
]

_MOUNT = f"{TOOL}_mount"


def frame_of(part: Part) -> Array:
    """Its ``position`` and ``rpy``, shape (4, 4)."""
    return np.asarray(compose(part.position, euler2mat(*part.rpy), np.ones(3)))


def check_meshes(scene: SceneSpec, folder: Path) -> None:
    """Refuse a mesh that is missing, or that has no convex hull in metres."""
    bodies: dict[str, Body] = {f"objects[{i}]": each for i, each in enumerate(scene.objects)}
    for field, body in (bodies | ({"tool": scene.tool} if scene.tool else {})).items():
        if body.visual and not (file := _file(body.visual, folder)).is_file():
            raise InputError(f"{field}.visual: there is no file {file}")
        for index, piece in enumerate(body.pieces):
            if piece.mesh and (problem := _mesh_problem(_file(piece.mesh, folder))):
                raise InputError(f"{field}{f'.parts[{index}]' * bool(body.parts)}.mesh: {problem}")


def mesh_points(body: Body, folder: Path) -> list[Array]:
    """The vertices (N, 3) of its ``visual``, and those of its pieces, where they are meshes."""
    found, looks = [], (Part(mesh=body.visual),) if body.visual else ()
    for parts in filter(None, (looks, body.pieces)):
        hulls = [part.mesh and read_hull(str(_file(part.mesh, folder))) for part in parts]
        placed = [
            hull[1] @ frame[:3, :3].T + frame[:3, 3]
            for hull, frame in zip(hulls, map(frame_of, parts), strict=True)
            if hull
        ]
        if len(placed) == len(parts):
            found.append(np.vstack(placed))
    return found


def mass_properties(body: Body, folder: Path) -> Inertial:
    """In its own frame. What its file leaves out is that of its pieces, filled evenly."""
    mass, moments = body.mass or 0.0, np.zeros((4, 4))
    for piece in body.pieces:
        frame = frame_of(piece)
        moments += frame @ _moments(piece, folder) @ frame.T
    moments /= moments[3, 3] or 1.0
    centre = moments[:3, 3]
    spread = mass * (moments[:3, :3] - np.outer(centre, centre))
    inertia = np.trace(spread) * np.eye(3) - spread
    given = Inertial(
        mass,
        centre if body.center_of_mass is None else np.array(body.center_of_mass),
        inertia if body.inertia is None else body.inertia_matrix,
    )
    return given.possible() if mass else given


def body_link(body: Body, name: str, folder: Path) -> Element:
    """Its shapes as a link, with meshes by absolute path."""
    link = Element("link", name=name)
    looks = (Part(mesh=body.visual),) if body.visual else body.pieces
    for tag, pieces in (("collision", body.pieces), ("visual", looks)):
        for piece in pieces:
            shape = SubElement(link, tag)
            SubElement(shape, "origin", xyz=urdf.spell(piece.position), rpy=urdf.spell(piece.rpy))
            SubElement(shape, "geometry").append(_geometry(piece, folder))
    return link


def with_tool(description: Description, tool: ToolSpec | None, folder: Path) -> Description:
    """With the tool as a fixed link, in place of the one that an earlier scene gave it."""
    if tool is None and not description.has_tool:
        return description
    robot = ElementTree.fromstring(description.urdf)
    robot[:] = [each for each in robot if each.get("name") not in (TOOL, _MOUNT)]
    if tool is not None:
        if tool.link not in (links := urdf.by_name(robot, "link")):
            accepted = urdf.listing(links, 60)
            raise InputError(f"tool.link: there is no link '{tool.link}'. Accepted: {accepted}")
        robot.append(link := body_link(tool, TOOL, folder))
        mass_properties(tool, folder).write(link)
        joint = add_joint(robot, _MOUNT, "fixed", tool.link, TOOL)
        SubElement(joint, "origin", xyz=urdf.spell(tool.position), rpy=urdf.spell(tool.rpy))
    text = ElementTree.tostring(robot, encoding="unicode")
    return replace(description, urdf=text, has_tool=tool is not None)


def _file(name: str, folder: Path) -> Path:
    return (folder / Path(name).expanduser()).absolute()


def _mesh_problem(file: Path) -> str:
    if not file.is_file():
        return f"there is no file {file}"
    if (hull := read_hull(str(file))) is None:
        return f"{file} is flat, or cannot be read. Accepted: an OBJ or STL file of a solid"
    if (size := np.ptp(hull[1], axis=0).max()) > LARGEST:
        return f"{file} is {size:.0f} units long. Accepted: metres. `nextstate scene add` converts"
    return ""


def _geometry(piece: Part, folder: Path) -> Element:
    if piece.box:
        return Element("box", size=urdf.spell(piece.box))
    if piece.cylinder:
        return Element("cylinder", radius=repr(piece.cylinder[0]), length=repr(piece.cylinder[1]))
    if piece.mesh:
        return Element("mesh", filename=str(_file(piece.mesh, folder)))
    return Element("sphere", radius=repr(piece.sphere))


def _moments(piece: Part, folder: Path) -> Array:
    """The integral of p p^T over its volume, with p = (x, y, z, 1), shape (4, 4)."""
    if piece.box:
        return np.asarray(np.prod(piece.box) * np.diag([*np.square(piece.box) / 12, 1]))
    if piece.cylinder:
        radius, length = piece.cylinder
        return np.pi * radius**2 * length * np.diag([*[radius**2 / 4] * 2, length**2 / 12, 1])
    if piece.sphere:
        return 4 / 3 * np.pi * piece.sphere**3 * np.diag([*[piece.sphere**2 / 5] * 3, 1])
    hull = read_hull(str(_file(piece.mesh or "", folder)))
    if hull is None:
        raise InputError(_mesh_problem(_file(piece.mesh or "", folder)))
    vertices, faces = triangulate(hull[1])
    # A tetrahedron from each face to a point inside.
    corners = np.ones((len(faces), 4, 4))
    corners[:, :3, :3], corners[:, 3, :3] = vertices[faces], vertices.mean(axis=0)
    volumes = np.abs(np.linalg.det(corners)) / 6
    return np.asarray(np.einsum("t,tai,ab,tbj->ij", volumes / 20, corners, 1 + np.eye(4), corners))

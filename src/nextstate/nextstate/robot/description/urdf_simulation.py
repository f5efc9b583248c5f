"""The subset of URDF on whose meaning Pinocchio, PyBullet, MuJoCo and Gazebo agree."""

from collections.abc import Collection
from xml.etree.ElementTree import Element, SubElement

import numpy as np
from transforms3d.euler import euler2mat

from nextstate.robot.description import urdf
from nextstate.robot.description.packages import Packages
from nextstate.robot.description.urdf import MOVING, UNLIMITED, Tree
from nextstate.robot.description.urdf_inertia import Inertial
from nextstate.robot.description.urdf_repair import WORLD, add_joint

# PyBullet gives a link without mass one kilogram, and Gazebo drops it.
_FRAME = Inertial(1e-5, np.zeros(3), 1e-11 * np.eye(3))


def simplify(
    robot: Element, moving: Collection[str], shapes: Collection[str], packages: Packages
) -> Element:
    """Take a repaired robot apart for a new one. ``shapes`` names the tags to keep."""
    tree = Tree(robot)
    names = {name: name for name in tree.links}
    # MuJoCo and Gazebo give this name a meaning, and engines fix the base themselves.
    names[WORLD] = urdf.unused(f"{WORLD}_frame", tree.links)
    colours = {material.get("name"): material for material in robot.findall("material")}
    result = Element("robot", name=robot.attrib["name"])
    for name, source in tree.links.items():
        link = SubElement(result, "link", name=names[name])
        inertial = Inertial.of(source)
        (inertial if inertial.mass >= _FRAME.mass else _weightless(inertial)).write(link)
        for shape in source:
            if shape.tag in shapes:
                _add_shape(link, shape, colours, packages)
    taken = {*names.values(), *tree.joints}
    for name, source in tree.joints.items():
        ends = names[urdf.end(source, "parent")], names[urdf.end(source, "child")]
        if name in moving:
            _fill_moving(add_joint(result, name, "revolute", *ends), source)
        else:  # Gazebo wants links and joints named apart, and a locked joint's name is free
            label = urdf.unused(name, taken) if name in tree.links else name
            _fill_locked(add_joint(result, label, "fixed", *ends), source)
    return result


def mount(robot: Element, rpy: tuple[float, float, float]) -> None:
    """Turn a repaired robot's root by a roll, pitch and yaw, under a level ``world`` link."""
    if not any(rpy):
        return
    tree = Tree(robot)
    if WORLD in tree.links:  # it keeps its shapes and joints, under another name
        renamed = urdf.unused("mounting", {*tree.links, *tree.joints})
        tree.links[WORLD].set("name", renamed)
        for end in robot.iterfind(f"joint/*[@link='{WORLD}']"):
            end.set("link", renamed)
        tree = Tree(robot)
    SubElement(robot, "link", name=WORLD)
    name = urdf.unused("mounting_joint", {*tree.links, *tree.joints})
    urdf.set_origin(add_joint(robot, name, "fixed", WORLD, tree.root), np.zeros(3), euler2mat(*rpy))


def _weightless(inertial: Inertial) -> Inertial:
    return Inertial(_FRAME.mass, inertial.centre, inertial.inertia + _FRAME.inertia)


def joint_range(joint: Element) -> tuple[float, float]:
    """A repaired joint's lower and upper limit."""
    limit = joint.find("limit")
    return urdf.number(limit, "lower", -UNLIMITED), urdf.number(limit, "upper", UNLIMITED)


def _fill_moving(joint: Element, source: Element) -> None:
    if source.get("type") == "prismatic":
        joint.set("type", "prismatic")
    joint.extend(urdf.child(source, tag) for tag in ("origin", "axis"))
    # Only some engines enforce effort and velocity limits. The robot file's are the ones that act.
    limits = (*joint_range(source), UNLIMITED, UNLIMITED)
    names = ("lower", "upper", "effort", "velocity")
    SubElement(joint, "limit", {k: urdf.spell([v]) for k, v in zip(names, limits, strict=True)})
    given = urdf.child(source, "dynamics")
    SubElement(joint, "dynamics", {key: given.get(key, "0") for key in ("damping", "friction")})


def _fill_locked(joint: Element, source: Element) -> None:
    """Lock a joint as near to zero, or to its mimic offset, as its limits allow."""
    if source.get("type") in MOVING:
        rest = np.clip(urdf.number(source.find("mimic"), "offset"), *joint_range(source))
        urdf.move_origin(source, float(rest))
    joint.append(urdf.child(source, "origin"))


def _add_shape(
    link: Element, source: Element, colours: dict[str | None, Element], packages: Packages
) -> None:
    given = source.findall("geometry/*")[0]
    solid = Element(given.tag, given.attrib)
    if solid.tag == "mesh":
        file = packages.locate(solid.attrib["filename"])
        if file is None:
            return
        solid.set("filename", str(file))
    shape = SubElement(link, source.tag)
    shape.append(urdf.child(source, "origin"))
    SubElement(shape, "geometry").append(solid)
    for material in source.findall("material")[:1]:
        named = colours.get(material.get("name"), material)
        for colour in (material.findall("color") or named.findall("color"))[:1]:
            label = f"{link.attrib['name']}_{len(link)}"
            SubElement(shape, "material", name=label).append(colour)

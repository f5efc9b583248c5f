"""Turning a URDF as published into one that ROS's parser accepts, with the same joints."""

from xml.etree.ElementTree import Element, SubElement

import numpy as np

from nextstate.robot.description import urdf
from nextstate.robot.description.urdf import MOVING, UNLIMITED, Notes, Tree, UrdfError
from nextstate.robot.description.urdf_inertia import repair_inertias
from nextstate.robot.description.xml_reader import declare_prefixes

WORLD = "world"
_TYPES = (*MOVING, "fixed", "floating", "planar")
_SHAPE_SIZES = {
    "box": {"size": 3},
    "cylinder": {"radius": 1, "length": 1},
    "sphere": {"radius": 1},
    "mesh": {"scale": 3},
}


def repair(robot: Element, notes: Notes) -> Tree:
    """Repair a ``robot`` element in place."""
    robot.set("name", robot.get("name") or "robot")
    robot.attrib.pop("version", None)
    _drop_leftovers(robot, notes)
    _repair_root(robot, notes)
    _name_links_apart(robot, notes)
    tree = Tree(robot)
    for joint in tree.joints.values():
        _repair_joint(joint, tree, notes)
    for link in tree.links.values():
        _repair_shapes(link, notes)
    repair_inertias(tree, notes)
    declare_prefixes(robot)
    return tree


def _drop_leftovers(robot: Element, notes: Notes) -> None:
    for parent in list(robot.iter()):
        if leftovers := [element.tag for element in parent if element.tag.startswith("xacro:")]:
            notes.add("Calls of xacro macros that the file never defines were dropped", *leftovers)
            urdf.remove_all(parent, *leftovers)
    seen = {""}
    for material in robot.findall("material"):
        if material.get("name", "") in seen or len(material) == 0:
            robot.remove(material)
        seen.add(material.get("name", ""))


def _repair_root(robot: Element, notes: Notes) -> None:
    links, joints = urdf.by_name(robot, "link"), urdf.by_name(robot, "joint")
    if not links:
        raise UrdfError(robot, "no links. Accepted: a whole robot, not a file of macros")
    joined = {urdf.end(joint, side) for joint in joints.values() for side in ("parent", "child")}
    if WORLD in joined and WORLD not in links:
        robot.insert(0, Element("link", name=WORLD))
        notes.add("The link 'world' is used but never defined, so it was added")
    for name, link in links.items():
        if joined and name not in joined:
            robot.remove(link)
            notes.add("Links that no joint connects were dropped", name)


def _name_links_apart(robot: Element, notes: Notes) -> None:
    """Gazebo refuses a link with a joint's name, and logs and commands need the joint's."""
    links, joints = urdf.by_name(robot, "link"), urdf.by_name(robot, "joint")
    for name, link in links.items():
        if name in joints and joints[name].get("type") in MOVING:
            renamed = urdf.unused(f"{name}_link", {*links, *joints})
            link.set("name", renamed)
            for end in robot.iterfind("joint/*[@link]"):
                if end.get("link") == name:
                    end.set("link", renamed)
            notes.add("Links named like a moving joint were renamed to", renamed)


def _repair_joint(joint: Element, tree: Tree, notes: Notes) -> None:
    name = joint.attrib["name"]
    if joint.get("type") == "spherical":
        joint.set("type", "fixed")
        notes.add("Ball joints, which URDF cannot hold, are locked", name)
    if joint.get("type") not in _TYPES:
        raise UrdfError(joint, f"type is '{joint.get('type', '')}'. Accepted: {', '.join(_TYPES)}")
    _respell_origin(joint)
    if joint.get("type") not in MOVING:
        urdf.remove_all(joint, "limit", "mimic", "dynamics", "safety_controller", "calibration")
        if joint.get("type") != "planar":
            urdf.remove_all(joint, "axis")
        return
    _repair_axis(joint)
    _repair_limit(joint, notes)
    _repair_friction(joint, notes)
    _repair_mimic(joint, tree, notes)
    for controller in joint.findall("safety_controller"):
        controller.attrib.setdefault("k_velocity", "0")
        for attribute in {"soft_lower_limit", "soft_upper_limit"} & set(controller.attrib):
            _respell(controller, attribute, (0,))


def _respell(element: Element, attribute: str, default: tuple[float, ...]) -> None:
    element.set(attribute, urdf.spell(urdf.numbers(element, attribute, default)))


def _respell_origin(parent: Element) -> None:
    for attribute in ("xyz", "rpy"):
        _respell(urdf.child(parent, "origin"), attribute, (0, 0, 0))


def _repair_axis(joint: Element) -> None:
    element = urdf.child(joint, "axis")
    axis = urdf.numbers(element, "xyz", (1, 0, 0))
    if np.linalg.norm(axis) < 1e-9:
        raise UrdfError(element, "axis is zero. Accepted: a direction, such as '0 0 1'")
    element.set("xyz", urdf.spell(axis / np.linalg.norm(axis)))


def _repair_limit(joint: Element, notes: Notes) -> None:
    limit = urdf.child(joint, "limit")
    for attribute in ("effort", "velocity"):  # zero stands for "not given"
        limit.set(attribute, urdf.spell([max(urdf.number(limit, attribute), 0.0)]))
    if joint.get("type") == "continuous":
        limit.attrib = {key: limit.attrib[key] for key in ("effort", "velocity")}
        if not any(urdf.number(limit, key) for key in limit.attrib):
            joint.remove(limit)
        return
    lower, upper = urdf.number(limit, "lower"), urdf.number(limit, "upper")
    if lower >= upper:
        lower, upper = -UNLIMITED, UNLIMITED
        notes.add("Joints with a missing or empty range move without limit", joint.attrib["name"])
    limit.attrib.update(lower=urdf.spell([lower]), upper=urdf.spell([upper]))


def _repair_friction(joint: Element, notes: Notes) -> None:
    for dynamics in joint.findall("dynamics"):
        for attribute in ("damping", "friction"):
            value = urdf.number(dynamics, attribute)
            if value < 0:
                notes.add("Negative damping or friction counts as zero", joint.attrib["name"])
            dynamics.set(attribute, urdf.spell([max(value, 0.0)]))


def _repair_mimic(joint: Element, tree: Tree, notes: Notes) -> None:
    for mimic in joint.findall("mimic"):
        _respell(mimic, "multiplier", (1,))
        _respell(mimic, "offset", (0,))
        if tree.joints.get(mimic.get("joint", ""), joint) is joint:
            joint.remove(mimic)
            notes.add("Joints that mimic no other joint are independent", joint.attrib["name"])


def _repair_shapes(link: Element, notes: Notes) -> None:
    for shape in [*link.findall("visual"), *link.findall("collision")]:
        try:
            _repair_shape(shape)
        except UrdfError:
            link.remove(shape)
            notes.add("Shapes that cannot be read were dropped from", link.attrib["name"])


def _repair_shape(shape: Element) -> None:
    _respell_origin(shape)
    solid = shape.find("geometry/*")
    if solid is not None and solid.tag == "capsule":  # known to PyBullet and Drake, not to ROS
        solid.tag = "cylinder"
        solid.set(urdf.CAPSULE, "true")
    if solid is None or solid.tag not in _SHAPE_SIZES:
        raise UrdfError(shape, "unknown geometry")
    is_mesh = solid.tag == "mesh"
    for attribute, count in _SHAPE_SIZES[solid.tag].items():
        size = urdf.numbers(solid, attribute, (float(is_mesh),) * count)
        if not (solid.get("filename") if is_mesh else np.all(size > 0)):
            raise UrdfError(shape, "empty geometry")
        solid.set(attribute, urdf.spell(size))
    for material in shape.findall("material"):
        material.attrib.setdefault("name", "")


def add_joint(robot: Element, name: str, kind: str, parent: str, child: str) -> Element:
    """Append a joint between two links."""
    joint = SubElement(robot, "joint", name=name, type=kind)
    SubElement(joint, "parent", link=parent)
    SubElement(joint, "child", link=child)
    return joint

"""A robot's URDF with an engine's parameters written into it."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from nextstate.robot.robot import Robot
from nextstate.sim.engine import BodyChanges
from nextstate.sim.loads import add_loads, change_masses


def loaded_urdf(robot: Robot, parameters: BodyChanges, visuals: bool = False) -> Element:
    """The simulation URDF with loads and dry friction. URDF has no rotor inertia or gravity."""
    urdf = robot.description.simulation_urdf(robot.joints, visuals)
    root = ElementTree.fromstring(
        add_loads(change_masses(urdf, parameters.masses), parameters.loads)
    )
    friction = robot.dynamics.dry_friction
    if parameters.dry_friction is not None:
        friction = friction + parameters.dry_friction
    for name, value in zip(robot.joints, friction, strict=True):
        joint_part(root, name, "dynamics").set("friction", str(value))
    return root


def joint_part(root: Element, joint: str, tag: str) -> Element:
    """A joint's child element, which is added if it is missing."""
    element = next(each for each in root.findall("joint") if each.get("name") == joint)
    found = element.find(tag)
    return SubElement(element, tag) if found is None else found

"""Fixing point masses to a URDF's links, and changing the links' own masses."""

from collections.abc import Sequence
from xml.etree import ElementTree

from nextstate.robot.description.urdf_inertia import Inertial
from nextstate.sim.engine import Load, MassChange


def change_masses(urdf: str, changes: Sequence[MassChange]) -> str:
    """The URDF with heavier or lighter links."""
    if not changes:
        return urdf
    root = ElementTree.fromstring(urdf)
    links = {link.attrib["name"]: link for link in root.findall("link")}
    for change in changes:
        old, scale = Inertial.of(links[change.link]), change.scale
        new = Inertial(scale * old.mass, old.centre + change.shift, scale * old.inertia)
        new.write(links[change.link])
    return ElementTree.tostring(root, encoding="unicode")


def add_loads(urdf: str, loads: Sequence[Load]) -> str:
    """The URDF with one more fixed link for each load."""
    root = ElementTree.fromstring(urdf)
    for index, load in enumerate(loads):
        name = f"nextstate_load_{index}"
        inertial = ElementTree.SubElement(
            ElementTree.SubElement(root, "link", name=name), "inertial"
        )
        ElementTree.SubElement(inertial, "mass", value=str(load.mass))
        tiny = "1e-9"  # engines refuse a true point mass
        moments = {"ixx": tiny, "iyy": tiny, "izz": tiny, "ixy": "0", "ixz": "0", "iyz": "0"}
        ElementTree.SubElement(inertial, "inertia", moments)
        joint = ElementTree.SubElement(root, "joint", name=f"{name}_mount", type="fixed")
        ElementTree.SubElement(joint, "parent", link=load.link)
        ElementTree.SubElement(joint, "child", link=name)
        ElementTree.SubElement(joint, "origin", xyz=" ".join(map(str, load.offset)))
    return ElementTree.tostring(root, encoding="unicode")

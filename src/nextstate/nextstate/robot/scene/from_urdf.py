"""A URDF robot as a MuJoCo spec with a base that can be set free."""

from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from nextstate.robot.description.urdf import Notes

if TYPE_CHECKING:
    from nextstate.robot.robot import Robot

_MESH_FORMATS = (".stl", ".obj")


def urdf_spec(robot: "Robot", visuals: bool, notes: Notes) -> Any:
    """Its links collide with the floor and not with each other, since URDF does not say which."""
    import mujoco

    text = robot.description.simulation_urdf(robot.joints, visuals, collisions=True)
    root = ElementTree.fromstring(text)
    prepare_for_mujoco(root, visuals)
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(root, encoding="unicode"))
    spec.option.timestep = 0.005
    for geom in spec.geoms:
        geom.conaffinity = 0
    notes.add("Links collide with the floor, and not with each other")
    return spec


def prepare_for_mujoco(urdf: Element, visuals: bool) -> None:
    """Add MuJoCo's import options, and drop the meshes that it cannot read."""
    options = {"discardvisual": str(not visuals).lower(), "strippath": "false"}
    SubElement(SubElement(urdf, "mujoco"), "compiler", options, fusestatic="false")
    for link in urdf.findall("link"):
        for shape in link.findall("*[geometry]"):
            files = [mesh.attrib["filename"] for mesh in shape.iter("mesh")]
            if any(Path(file).suffix.lower() not in _MESH_FORMATS for file in files):
                link.remove(shape)

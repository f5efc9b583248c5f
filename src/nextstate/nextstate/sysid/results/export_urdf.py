"""The description with identified inertias, damping and friction, and all else as it was."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from scipy.linalg import eigh

from nextstate.core.arrays import Array
from nextstate.robot.description import urdf
from nextstate.robot.description.packages import Packages, package_of
from nextstate.robot.description.urdf_inertia import Inertial
from nextstate.robot.description.urdf_simulation import mount
from nextstate.robot.robot import Robot
from nextstate.sysid.offline import inertias
from nextstate.sysid.offline.parameters import Parameters

# PyBullet would give a link without any inertial one kilogram.
_FRAME = Inertial(1e-6, np.zeros(3), 1e-10 * np.eye(3))


def identified_urdf(robot: Robot, parameters: Parameters, mounted: bool = True) -> str:
    """The text of a URDF that can be saved in any folder. Unless it is ``mounted``, it needs a
    robot file to say how its base is turned."""
    tree = ElementTree.fromstring(robot.description.urdf)
    set_dynamics(tree, robot, parameters)
    if mounted:
        mount(tree, robot.spec.mounting.rpy)
    packages = mesh_search(robot)
    for mesh in tree.iter("mesh"):
        name = mesh.get("filename", "")
        if package_of(name) is None and (found := packages.locate(name)):
            mesh.set("filename", str(found))
    ElementTree.indent(tree)
    return '<?xml version="1.0"?>\n' + ElementTree.tostring(tree, encoding="unicode") + "\n"


def mesh_search(robot: Robot) -> Packages:
    """Finds meshes as they were found beside the original description."""
    return Packages(robot.description.path.parent, robot.description.packages)


def set_dynamics(tree: Element, robot: Robot, parameters: Parameters) -> None:
    """Write the bodies, and the joints' damping and friction, into a URDF of the robot."""
    links, joints = urdf.by_name(tree, "link"), urdf.by_name(tree, "joint")
    frames = robot.dynamics.moving_links()
    for index, name in enumerate(robot.joints):
        dynamics = urdf.child(joints[name], "dynamics")
        dynamics.set("damping", urdf.spell([parameters.viscous[index]]))
        dynamics.set("friction", urdf.spell([parameters.coulomb[index]]))
        first = urdf.end(joints[name], "child")
        attached = [
            (links[link], frame)
            for link, (body, frame) in frames.items()
            if body == index and link != first
        ]
        _share_out(parameters.bodies[index], links[first], attached)


def _share_out(body: Array, first: Element, attached: list[tuple[Element, Array]]) -> None:
    """Links that are fixed to the first keep their inertia, as far as the body has room for it."""
    whole, others = inertias.pseudo_inertia(body), np.zeros((4, 4))
    parts = [_FRAME if link.find("inertial") is None else Inertial.of(link) for link, _ in attached]
    for part, (_, frame) in zip(parts, attached, strict=True):
        others += frame @ inertias.pseudo_inertia(inertias.from_inertial(part)) @ frame.T
    share = 0.95 / max(eigh(others, whole, eigvals_only=True)[-1], 0.95)
    for part, (link, _) in zip(parts, attached, strict=True):
        Inertial(share * part.mass, part.centre, share * part.inertia).write(link)
    inertias.to_inertial(inertias.from_pseudo_inertia(whole - share * others)).write(first)

"""A robot description of any format, reduced to a URDF that every engine accepts."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from nextstate.core.errors import InputError
from nextstate.robot.description import urdf
from nextstate.robot.description.mjcf import JointHints, convert_mjcf
from nextstate.robot.description.mjcf_compile import MESHLESS_MASS
from nextstate.robot.description.packages import Packages, missing_package, package_of
from nextstate.robot.description.urdf import MOVING, Notes, Tree, UrdfError
from nextstate.robot.description.urdf_inertia import GUESSED_MASS
from nextstate.robot.description.urdf_repair import WORLD, repair
from nextstate.robot.description.urdf_simulation import mount, simplify
from nextstate.robot.description.xacro_reader import expand_xacro, is_xacro
from nextstate.robot.description.xml_reader import parse_xml, read_xml

_LEG_OR_WHEEL = re.compile(r"wheel|thigh|knee|calf|ankle|(?<![a-z])(hip|leg|shin|foot)", re.I)


@dataclass(frozen=True)
class Description:
    """A loaded description."""

    path: Path
    urdf: str  # expanded and repaired, with the input's joint names, order and types
    joints: tuple[str, ...]  # the independent moving joints
    assumptions: tuple[str, ...] = ()
    floating_base: bool = False
    hints: Mapping[str, JointHints] = field(default_factory=dict)  # by joint name
    packages: Mapping[str, Path] = field(default_factory=dict)
    mounting: tuple[float, float, float] = (0.0, 0.0, 0.0)  # roll, pitch and yaw; not in ``urdf``
    has_tool: bool = False  # whether a scene's tool was added to ``urdf``

    @property
    def has_guessed_masses(self) -> bool:
        """Whether a moving link's mass is a guess of ours."""
        return any(line.startswith((GUESSED_MASS, MESHLESS_MASS)) for line in self.assumptions)

    def joint_elements(self) -> list[Element]:
        """The repaired URDF's joints."""
        return parse_xml(self.urdf, self.path).findall("joint")

    def simulation_urdf(
        self, joints: Sequence[str], visuals: bool = False, collisions: bool = False
    ) -> str:
        """A self-contained URDF in which only ``joints`` move, all revolute or prismatic.

        Its root is an ordinary link, never ``world``, and is level however the robot is mounted,
        so gravity is along -z in every library. Shapes come only when asked for, their meshes by
        absolute path, and without those whose file cannot be found.
        """
        shapes = ["visual"] * visuals + ["collision"] * collisions
        packages = Packages(self.path.absolute().parent, self.packages)
        robot = parse_xml(self.urdf, self.path)
        mount(robot, self.mounting)
        return _text(simplify(robot, set(joints), shapes, packages))


def resolve_description(
    reference: str, folder: Path, packages: Mapping[str, Path] | None = None
) -> Path:
    """The file that a robot file's ``description`` names."""
    search = Packages(folder.absolute(), packages or {})
    name = package_of(reference)
    if name is None:
        return folder / os.path.expanduser(reference.removeprefix("file://"))
    if found := search.locate(reference):
        return found
    package = search.find(name)
    problem = f"no such file in {package}" if package else missing_package(name)
    raise InputError(f"{reference}: {problem}")


def load_description(
    path: Path, args: Mapping[str, str] | None = None, packages: Mapping[str, Path] | None = None
) -> Description:
    """Read a URDF, xacro or MJCF file. ``args`` are xacro's; ``packages`` maps names to folders."""
    notes = Notes()
    robot = read_xml(path)
    search = Packages(path.resolve().parent, packages or {})
    hints: dict[str, JointHints] = {}
    if is_xacro(robot):
        robot = expand_xacro(path, args or {}, search, notes)
    elif args:
        notes.add("The file is not xacro, so these arguments have no effect", *args)
    if robot.tag == "mujoco":
        robot, hints = convert_mjcf(robot, path, notes)
    if robot.tag != "robot":
        raise InputError(
            f"{path}: starts with <{robot.tag}>. Accepted: <robot> (URDF, xacro) or <mujoco> (MJCF)"
        )
    try:
        tree = repair(robot, notes)
        joints = _independent_joints(robot, tree, notes)
    except UrdfError as error:
        raise InputError(f"{path}{_place(robot, error.element)}: {error}") from error
    hints = hints or _initial_positions(robot)
    floating = _has_floating_base(tree, notes)
    return Description(
        path.resolve(), _text(robot), joints, notes.lines(), floating, hints, search.given
    )


def _text(robot: Element) -> str:
    ElementTree.indent(robot)
    return ElementTree.tostring(robot, encoding="unicode")


def _place(robot: Element, element: Element) -> str:
    line = getattr(element, "line", None)
    owners = (part for part in robot if element in part.iter() and part.get("name"))
    owner = next((f": {part.tag} '{part.get('name')}'" for part in owners), "")
    return f", line {line}{owner}" if line else owner


def _independent_joints(robot: Element, tree: Tree, notes: Notes) -> tuple[str, ...]:
    joints = []
    for name, joint in tree.joints.items():
        if joint.find("mimic") is not None:
            notes.add("Mimic joints get no command, and are locked in simulation", name)
        elif joint.get("type") in MOVING:
            joints.append(name)
        elif joint.get("type") != "fixed":
            notes.add("Floating and planar joints are locked in simulation", name)
    if not joints:
        raise UrdfError(robot, f"no joint moves. Accepted: at least one of {', '.join(MOVING)}")
    return tuple(joints)


def _initial_positions(robot: Element) -> dict[str, JointHints]:
    """The start pose in a ``ros2_control`` block, of which nothing else is used."""
    hints = {}
    for joint in robot.findall("ros2_control/joint"):
        text = joint.findtext("state_interface[@name='position']/param[@name='initial_value']", "")
        with suppress(UrdfError):  # such blocks often keep unexpanded expressions
            if home := urdf.number(Element("param", value=text), "value"):
                hints[joint.get("name", "")] = JointHints(home=home)
    return hints


def _has_floating_base(tree: Tree, notes: Notes) -> bool:
    """URDF rarely says so, but a robot with legs or wheels that is not bolted down moves about."""
    base = tree.subtree(tree.root, rigid=True)
    joints = [joint for link in base for joint in tree.below[link]]
    for joint in joints:
        carried = tree.subtree(urdf.end(joint, "child"))[1:]
        articulated = any(tree.above[link].get("type") in MOVING for link in carried)
        if joint.get("type") in ("floating", "planar") and articulated:  # not a scene's loose ball
            return True
    limbs = [joint for joint in joints if joint.get("type") in MOVING]
    if tree.root == WORLD or sum(_is_leg_or_wheel(tree, joint) for joint in limbs) < 2:
        return False
    notes.add("The base has legs or wheels and is not fixed to 'world', so it counts as floating")
    return True


def _is_leg_or_wheel(tree: Tree, joint: Element) -> bool:
    links = tree.subtree(urdf.end(joint, "child"))
    names = [*links, *(tree.above[link].attrib["name"] for link in links)]
    spins = joint.get("type") == "continuous" and links == tree.subtree(links[0], rigid=True)
    return spins or any(_LEG_OR_WHEEL.search(name) for name in names)

"""Drafting a robot file from a description."""

import os
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import yaml

from nextstate.core.text import printable
from nextstate.robot.collision.checker import CollisionChecker
from nextstate.robot.collision.home import clear_home
from nextstate.robot.description.description import (
    Description,
    load_description,
    resolve_description,
)
from nextstate.robot.description.packages import Packages, package_folders, package_of
from nextstate.robot.description.urdf import Notes, Tree, end
from nextstate.robot.drafting.gripper import gripper_entry, gripper_joints
from nextstate.robot.drafting.joint_defaults import describe_joints
from nextstate.robot.robot import Robot
from nextstate.robot.spec.robot import CommandKind, CommandSpec, GripperSpec, JointSpec, RobotSpec

RATE = 100.0  # Hz
_COMPENSATED = 0.8  # share of the mass; a model often leaves out its gripper

_GRAVITY_COMMENT = """\
  # Hardware has no default for this. Set it to true if the robot adds its own gravity torque to
  # the one it is sent, as KUKA and Franka arms do, and to false if it takes the full torque.
  # adds_gravity:
"""
_STOP_COMMENT = """\
  # Hardware does not arm without a way to secure the robot when nextstate cannot. Give one of:
  # stop_action: {kind: trigger, service: brake}
  # stop_action:
  #   kind: switch_controller
  #   service: controller_manager/switch_controller
  #   activate: [joint_trajectory_controller]
  #   deactivate: [forward_effort_controller]
  # driver_timeout: 0.1  # s, if the driver itself stops the robot when commands cease
"""
_GRIPPER_COMMENT = """\
# Its commands follow the arm's, in the same message. If it has a controller of its own, add
#   command: {kind: position, interface: forward, topic: gripper_controller/commands}
# If another program commands it, as with a GripperCommand action, delete this section.
"""
_JOINTS_COMMENT = """\
# In the order that the robot's controller takes its commands. Units are SI, angles in radians.
# A joint without lower and upper turns freely. A joint that is not listed is locked in simulation.
"""


@dataclass(frozen=True)
class Draft:
    """A robot file that has not been written yet."""

    spec: RobotSpec
    assumptions: tuple[str, ...]

    def text(self) -> str:
        """The file as commented YAML."""
        spec = self.spec
        parts = [comment("Check this file against the robot before arming it.")]
        parts += [comment("Assumed:")] if self.assumptions else []
        parts += [comment(line, "- ") for line in self.assumptions]
        always = {"format_version", "name", "description", "rate", "state_topic"}
        used = {f for f in ("description_args", "packages", "floating_base") if getattr(spec, f)}
        parts.append(_yaml(spec.model_dump(include=always | used)))
        parts.append(_yaml({"command": spec.command.model_dump(exclude_none=True)}))
        if spec.command.kind == "effort" and spec.command.adds_gravity is None:
            parts.append(_GRAVITY_COMMENT)
        joints = [joint.model_dump(exclude_defaults=True) for joint in spec.joints]
        parts += [_JOINTS_COMMENT, "joints:\n"]
        parts += [textwrap.indent(_yaml([joint]), "  ") for joint in joints]
        if spec.gripper:
            parts += [
                _GRIPPER_COMMENT,
                _yaml({"gripper": spec.gripper.model_dump(exclude_none=True)}),
            ]
        parts.append(_yaml({"policy": spec.policy.model_dump(include={"amplitude", "frequency"})}))
        parts.append(_yaml({"safety": {"fallback": spec.safety.fallback}}))
        if spec.command.kind != "position":
            parts.append(_STOP_COMMENT)
        return "".join(parts)


def draft_robot_file(
    reference: str,
    out: Path,
    args: Mapping[str, str] | None = None,
    packages: Mapping[str, str] | None = None,
    kind: CommandKind = "effort",
    gently: bool = True,
) -> Draft:
    """The robot file to be saved at ``out``, for a description's path or ``package://`` URL.

    Unless it is drafted ``gently``, an arm keeps its description's speed limits, and a gripper
    counts as a part of it.
    """
    folders = package_folders(packages or {}, Path.cwd())
    description = load_description(resolve_description(reference, Path(), folders), args, folders)
    notes, is_arm = Notes(), not description.floating_base
    joints, policy = describe_joints(description, kind, 1 / RATE, notes, gently and is_arm)
    robot = ElementTree.fromstring(description.urdf)
    _note_commands(robot, kind, notes)
    gripper = _gripper(description, kind, notes) if is_arm and gently else None
    if is_arm and gently:
        joints = _from_base_to_tip(robot, joints)
    fingers = [joint.name for joint in gripper.joints] if gripper else []
    if description.floating_base:
        notes.add(
            "floating_base is set, but simulators hold the base until it has a learned policy"
        )
    folder = out.resolve().parent
    spec = RobotSpec(
        name=robot.attrib["name"],
        description=reference_from(reference, description, folder, folders),
        description_args=dict(args or {}),
        packages={name: path_from(folder, path) for name, path in folders.items()},
        floating_base=description.floating_base,
        rate=RATE,
        state_topic="joint_states",
        command=CommandSpec(
            kind=kind,
            topic=f"forward_{kind}_controller/commands",
            adds_gravity=_adds_gravity(description, notes),
        ),
        joints=[joint for joint in joints if joint.name not in fingers],
        gripper=gripper,
        policy=policy,
    )
    if not description.floating_base:
        spec = _with_clear_home(Robot(spec, description, out.resolve()), notes)
    return Draft(spec, description.assumptions + notes.lines())


def _from_base_to_tip(robot: ElementTree.Element, joints: list[JointSpec]) -> list[JointSpec]:
    """As controllers and arrays have them. Only a joint that comes before its carrier is moved."""
    tree, left = Tree(robot), list(joints)

    def is_carried(joint: JointSpec) -> bool:
        above = (tree.joints[each.name] for each in left if each is not joint)
        link = end(tree.joints[joint.name], "child")
        return any(link in tree.subtree(end(each, "child")) for each in above)

    ordered = []
    while left:
        ordered.append(next(joint for joint in left if not is_carried(joint)))
        left.remove(ordered[-1])
    return ordered


def _gripper(description: Description, kind: CommandKind, notes: Notes) -> GripperSpec | None:
    robot = ElementTree.fromstring(description.urdf)
    if not (names := gripper_joints(robot, description.joints)):
        return None
    servos = describe_joints(description, "position", 1 / RATE, Notes(), gently=True)[0]
    fingers = [each for each in servos if each.name in names and each.lower is not None]
    if not fingers:
        return None
    notes.add(
        "These are taken for a gripper, with a gentle grip and guessed gains",
        *(each.name for each in fingers),
    )
    return GripperSpec(joints=[gripper_entry(robot, each, kind) for each in fingers])


def _with_clear_home(robot: Robot, notes: Notes) -> RobotSpec:
    """A home that the description states is moved only if it is not clear itself."""
    checker, home = CollisionChecker(robot, robot.surroundings), robot.home
    is_stated = any(hints.home is not None for hints in robot.description.hints.values())
    if checker.problem(home) or not is_stated:
        home = np.round(clear_home(robot, checker), 12)
    moved = ~np.isclose(home, robot.home)
    joints = [
        joint.model_copy(update={"home": float(value)}) if is_moved else joint
        for joint, value, is_moved in zip(robot.spec.joints, home, moved, strict=True)
    ]
    spec = robot.spec.model_copy(update={"joints": joints})
    if moved.any():
        notes.add("home was moved away from collisions, for", *np.array(robot.joints)[moved])
        checker = CollisionChecker(Robot(spec, robot.description, robot.path), robot.surroundings)
    if problem := checker.problem(home):
        notes.add(f"No clear home was found, and nothing moves until you set one: {problem}")
    for caveat in checker.caveats():
        notes.add(caveat)
    return spec


def _adds_gravity(description: Description, notes: Notes) -> bool | None:
    """True if an MJCF's ``gravcomp`` carries the robot. Other descriptions do not say."""
    shares = [hints.gravcomp for hints in description.hints.values()]
    if not any(shares):
        return None
    if description.floating_base or abs(shares[0] - 1) > 1 - _COMPENSATED:
        notes.add("gravcomp is left out, since it does not carry the whole of a fixed-base robot")
        return None
    notes.add("adds_gravity is true, as gravcomp says. Check that the real controller adds it too")
    return True


def _note_commands(robot: ElementTree.Element, kind: CommandKind, notes: Notes) -> None:
    notes.add(f"Every independent joint has a motor, and takes {kind} commands at {RATE:g} Hz")
    offered = {part.get("name", "") for part in robot.iterfind("ros2_control/*/command_interface")}
    if offered and kind not in offered:
        notes.add("Check --command, since the ros2_control block offers only", *sorted(offered))


def reference_from(
    given: str, description: Description, folder: Path, folders: Mapping[str, Path]
) -> str:
    """A package URL holds on other machines too, so it is kept if it resolves from ``folder``."""
    found = Packages(folder, folders).locate(given) if package_of(given) else None
    if found and found.resolve() == description.path:
        return given
    return path_from(folder, description.path)


def path_from(folder: Path, target: Path) -> str:
    """Relative for neighbours, which tend to move together, and otherwise absolute."""
    relative = Path(os.path.relpath(target, folder))
    return str(relative if relative.parts.count("..") <= 1 else target)


def comment(text: str, bullet: str = "") -> str:
    """Text as YAML comment lines."""
    lines = textwrap.wrap(
        printable(text),
        width=100,
        initial_indent=f"# {bullet}",
        subsequent_indent="# " + " " * len(bullet),
        break_on_hyphens=False,
    )
    return "\n".join(lines) + "\n"


def _yaml(data: object) -> str:
    return yaml.safe_dump(data, sort_keys=False, allow_unicode=True, width=10_000)

"""Telling a gripper's joints from the arm's."""

import re
from xml.etree.ElementTree import Element

from nextstate.robot.description import urdf
from nextstate.robot.spec.robot import CommandKind, GripperJointSpec, JointSpec

_GRIPPER = re.compile(r"grip|finger|jaw|knuckle|claw", re.I)
_OF_A_WRIST = re.compile(r"roll|pitch|yaw|rotat|wrist", re.I)
_SATURATING = 0.25  # of its range: a real servo gives all that it has within this error
_GENTLE_FORCE, _GENTLE_TORQUE = 20.0, 1.0  # N; N m, which is as much on a jaw of 5 cm


def gripper_joints(robot: Element, joints: tuple[str, ...]) -> list[str]:
    """Those named as a gripper's, or that slide a mimic joint along, and that carry no other.

    A hand that has no arm has no gripper either.
    """
    tree = urdf.Tree(robot)
    leaders = {mimic.get("joint") for mimic in robot.iterfind("joint/mimic")}

    def looks_like_one(name: str) -> bool:
        joint = tree.joints[name]
        is_finger = joint.get("type") == "prismatic" or _GRIPPER.search(urdf.end(joint, "child"))
        is_named = _GRIPPER.search(name) and not _OF_A_WRIST.search(name)
        return joint.get("type") != "continuous" and bool(
            is_named or (name in leaders and is_finger)
        )

    def carried(name: str) -> list[str]:
        links = tree.subtree(urdf.end(tree.joints[name], "child"))
        return [each for link in links if (each := tree.above[link].attrib["name"]) in joints]

    found = [name for name in joints if all(map(looks_like_one, carried(name)))]
    return found if len(found) < len(joints) else []


def gripper_entry(robot: Element, servo: JointSpec, kind: CommandKind) -> GripperJointSpec:
    """From the entry that the joint would have as a position-controlled arm's."""
    slides = urdf.by_name(robot, "joint")[servo.name].get("type") == "prismatic"
    grip = min(servo.max_effort, _GENTLE_FORCE if slides else _GENTLE_TORQUE)
    fields = servo.model_dump(include=set(GripperJointSpec.model_fields))
    if kind == "position":  # too soft a guess would let it grip harder than its limit
        least = servo.max_effort / (_SATURATING * (fields["upper"] - fields["lower"]))
        fields["stiffness"] = max(fields["stiffness"], float(f"{least:.2g}"))
    return GripperJointSpec(**fields | {"max_effort": grip})

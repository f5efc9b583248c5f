"""The robot file with which a walker runs a trajectory on a test stand."""

from typing import Any

import yaml

from nextstate.robot.description import urdf
from nextstate.robot.description.packages import package_folders
from nextstate.robot.robot import Robot

_HEADER = """\
# Written by nextstate excite. It has no policy, so the tracker moves the legs: hang the robot up
# or lay it on its back, with its trunk fixed and its feet clear of everything.
"""
_FASTEST = 30.0  # rad/s, whatever the description allows
_FOR_WALKING: dict[str, Any] = {
    **dict.fromkeys(("policy", "policies", "task"), True),
    "adaptation": {"payload_link"},
    "simulation": {"physics_step"},  # a trainer's long step would pass for less delay
}


def with_described_limits(robot: Robot) -> Robot:
    """A policy's limits are those of its training, and the tracker may not exceed the robot's."""
    limits = {each.get("name"): each.find("limit") for each in robot.description.joint_elements()}
    joints = []
    for joint in robot.spec.joints:
        velocity, effort = (urdf.number(limits[joint.name], key) for key in ("velocity", "effort"))
        lowered = {
            "max_velocity": min(joint.max_velocity, velocity or _FASTEST, _FASTEST),
            "max_effort": min(joint.max_effort, effort or joint.max_effort),
        }
        joints.append(joint.model_copy(update=lowered))
    return Robot(robot.spec.model_copy(update={"joints": joints}), robot.description, robot.path)


def hanging_robot_file(robot: Robot) -> str:
    """The text of a walker's own file without what is for walking. It may lie in any folder."""
    data = robot.spec.model_dump(mode="json", exclude_unset=True, exclude=_FOR_WALKING)
    folders = package_folders(robot.spec.packages, robot.path.parent)
    data |= {
        "base": data.get("base", {}) | {"on_stand": True},
        "description": str(robot.description.path),
        "packages": {name: str(folder) for name, folder in folders.items()},
        "scene": robot.scene_file and str(robot.scene_file.resolve()),
    }
    kept = {key: value for key, value in data.items() if value not in (None, {})}
    return _HEADER + yaml.safe_dump(kept, sort_keys=False, allow_unicode=True, width=10_000)

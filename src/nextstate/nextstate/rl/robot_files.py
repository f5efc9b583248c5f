"""The robot that a run trains, and the robot file that it writes."""

from pathlib import Path
from typing import Any

import numpy as np
import yaml

from nextstate.core.errors import InputError
from nextstate.policy.learned.entry_points import entry_point_file
from nextstate.robot.description.packages import package_folders
from nextstate.robot.drafting.robot_file import path_from, reference_from
from nextstate.robot.robot import Robot
from nextstate.robot.spec.policy import ActionSpec, PolicySpec, TermSpec

POLICY_FILE, ROBOT_FILE = "policy.onnx", "robot.yaml"

_WALKING = ("base_lin_vel", "base_ang_vel", "projected_gravity", "velocity_commands")
_REACHING = ("goal_point", "goal_offset", "goal_pull")
_STRIDE = 0.5  # rad that a walker's position command can move from its default pose


def trainable(robot: Robot) -> Robot:
    """The robot itself, or if it has no learned policy yet, with the usual terms and actions."""
    spec = robot.spec
    if spec.policy.observations:
        return robot
    if spec.policy.action.tool or spec.task.insertion:
        raise InputError(
            f"{robot.path}: policy.observations: there are none. Accepted for action.tool or an "
            "insertion: terms of your choice, as in the shipped robot peg"
        )
    walks = spec.floating_base
    terms = (*(_WALKING if walks else _REACHING), "joint_pos_rel", "joint_vel", "last_action")
    reach = np.minimum(np.maximum(robot.upper - robot.home, robot.home - robot.lower), np.pi)
    scale = {
        "effort": robot.max_effort / 2,  # the rest is headroom for the inverse model
        "velocity": robot.max_velocity / 2,
        "position": np.minimum(reach, _STRIDE) if walks else reach,
    }[spec.command.kind]
    policy = PolicySpec(
        kind="onnx",
        file=POLICY_FILE,
        observations=[TermSpec(term=term) for term in terms],
        action=ActionSpec(scale=scale.round(4).tolist(), clip=(-1.0, 1.0)),
    )
    task = spec.task
    if not walks and task.kind != "reach":
        task = task.model_copy(update={"kind": "reach"})
    changed = spec.model_copy(update={"policy": policy, "task": task})
    return Robot(changed, robot.description, robot.path)


def robot_file_text(robot: Robot, folder: Path) -> str:
    """The robot's file for another folder, with the policy that lies there."""
    spec, home, folder = robot.spec, robot.path.parent, folder.resolve()
    packages = package_folders(spec.packages, home)
    data = {"format_version": spec.format_version}
    data |= spec.model_dump(mode="json", exclude_unset=True)
    changes: dict[str, Any] = {
        "description": reference_from(spec.description, robot.description, folder, packages)
    }
    if packages:
        changes["packages"] = {name: path_from(folder, path) for name, path in packages.items()}
    if robot.scene_file:
        changes["scene"] = path_from(folder, robot.scene_file.resolve())
    if spec.policies:
        others = {name: home / Path(path).expanduser() for name, path in spec.policies.items()}
        changes["policies"] = {name: path_from(folder, at.resolve()) for name, at in others.items()}
    policy = spec.policy.model_dump(mode="json", exclude_unset=True, exclude={"entry_point"})
    for term in policy["observations"]:
        if file := entry_point_file(term["term"], home):
            function = term["term"].rpartition(":")[2]
            term["term"] = f"{path_from(folder, file)}:{function}"
    changes["policy"] = policy | {"kind": "onnx", "file": POLICY_FILE}
    return "# Written by nextstate policy train.\n" + yaml.safe_dump(
        data | changes, sort_keys=False, allow_unicode=True, default_flow_style=None, width=100
    )

"""From ``trajectory_msgs`` and ``control_msgs`` to the core's types."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from trajectory_msgs.msg import JointTrajectory

from nextstate.core.arrays import Array
from nextstate.policy.motion.execution import Code, RefusalError, Tolerances
from nextstate.policy.motion.path import Points
from nextstate.robot.robot import Robot
from nextstate_ros.convert import seconds_of


def points_of(message: JointTrajectory, robot: Robot) -> Points:
    """A field counts if every point has it. Efforts are not used: the model supplies them."""
    names, both = list(message.joint_names), robot.joints + robot.gripper_joints
    if sorted(names) not in (sorted(robot.joints), sorted(both)):
        accepted = f"Accepted, in any order: {', '.join(robot.joints)}"
        accepted += "; and the gripper's, if it is to move" * bool(robot.gripper_joints)
        raise RefusalError(
            f"its joints are {', '.join(names[:40])}. {accepted}", Code.INVALID_JOINTS
        )
    order, count = [names.index(joint) for joint in both[: len(names)]], len(robot.joints)

    def rows(field: str, is_required: bool = False) -> Array | None:
        values = [getattr(point, field) for point in message.points]
        for index, row in enumerate(values):
            if len(row) != len(names) and (is_required or len(row)):
                raise RefusalError(f"point {index} has {len(row)} {field} for {len(names)} joints")
        return np.reshape(values, (-1, len(names)))[:, order] if all(map(len, values)) else None

    time = np.array([seconds_of(point.time_from_start) for point in message.points])
    position, velocity = np.asarray(rows("positions", True)), rows("velocities")
    rates = velocity, None if velocity is None else rows("accelerations")
    velocity, acceleration = (None if each is None else each[:, :count] for each in rates)
    grip = Points(time, position[:, count:]) if len(names) > count else None
    return Points(time, position[:, :count], velocity, acceleration, grip)


def tolerances_of(goal: Any, robot: Robot) -> Tolerances:
    """Of a ``FollowJointTrajectory`` goal. Accelerations are not measured, and so not judged."""
    tolerances = Tolerances.default(robot)
    _override(tolerances.path, goal.path_tolerance, robot)
    _override(tolerances.goal, goal.goal_tolerance, robot)
    if (seconds := seconds_of(goal.goal_time_tolerance)) > 0:
        tolerances.goal_time = seconds
    return tolerances


def _override(rows: Array, given: Sequence[Any], robot: Robot) -> None:
    """0 keeps the default, and -1 erases it."""
    for each in given:
        if each.name in robot.gripper_joints:  # it may stall
            continue
        if each.name not in robot.joints:
            raise RefusalError(f"a tolerance names '{each.name}', no joint", Code.INVALID_JOINTS)
        for row, value in zip(rows, (each.position, each.velocity), strict=True):
            if not (value >= 0 or value == -1):
                raise RefusalError(
                    f"a tolerance of {each.name} is {value}. Accepted: 0 or more, or -1"
                )
            if value:
                row[robot.joints.index(each.name)] = np.inf if value == -1 else value

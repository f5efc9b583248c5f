"""Where a training episode has the scene's objects, and where an insertion starts."""

from collections.abc import Mapping

import numpy as np
from scipy.spatial.transform import Rotation

from nextstate.core.arrays import Array, clip
from nextstate.core.errors import InputError
from nextstate.policy.learned.goals import insertion_points
from nextstate.policy.learned.senses import object_index
from nextstate.rl.ranges import OBJECT_POSE
from nextstate.robot.robot import Robot
from nextstate.robot.spec.policy import InsertionSpec
from nextstate.robot.tool_space import least_motion, pose_error

_STEPS, _LONGEST_STEP, _ARRIVED = 100, 0.1, 1e-5  # rad; m and rad


def placed_objects(robot: Robot, values: Mapping[str, float]) -> Array:
    """Poses, shape (N, 7), with those that the tool touches moved by randomised values."""
    poses = robot.object_poses.copy()
    *shift, yaw = (values.get(name, 0.0) for name in OBJECT_POSE)
    for pose, each in zip(poses, robot.solid_objects, strict=True):
        if each.is_touched:
            pose[:3] += shift
            pose[3:] = (Rotation.from_euler("z", yaw) * Rotation.from_quat(pose[3:])).as_quat()
    return poses


def hole_error(robot: Robot, task: InsertionSpec, rng: np.random.Generator) -> Array:
    """How far each object is from where it is believed, shape (N, 3).

    For the hole that is uniform in a disc across the way in.
    """
    start, goal = insertion_points(robot, task, robot.object_poses)
    side = np.cross(goal - start, rng.standard_normal(3))
    errors = np.zeros((len(robot.object_poses), 3))
    radius = task.uncertainty * np.sqrt(rng.uniform())
    errors[object_index(robot, task.object)] = radius * side / np.linalg.norm(side)
    return errors


def joints_at(robot: Robot, point: Array) -> Array:
    """The pose near home that has the tool at a point, turned as it is at home."""
    position, wanted = robot.home, robot.tool_pose(robot.home)[0].copy()
    wanted[:3, 3] = point
    for _ in range(_STEPS):
        pose, jacobian = robot.tool_pose(position)
        if np.abs(error := pose_error(wanted, pose)).max() < _ARRIVED:
            return position
        step = least_motion(jacobian, np.diag(robot.radian**2)) @ error
        step /= max(np.abs(step).max() / _LONGEST_STEP, 1.0)
        position = clip(position + step, robot.lower, robot.upper)
    raise InputError(
        f"{robot.path}: task.insertion.start: the tool does not reach {point.round(3).tolist()} "
        "when it is turned as at home. Move the object, or choose another home"
    )

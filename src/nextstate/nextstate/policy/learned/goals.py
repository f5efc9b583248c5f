"""What a learned policy is asked to do at each moment, and the reward for how it does."""

import math
from dataclasses import dataclass

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import State
from nextstate.policy.learned.senses import object_index, tool_motion
from nextstate.robot.robot import Robot
from nextstate.robot.rotations import into_body, rotation_matrix
from nextstate.robot.spec.policy import InsertionSpec

_SPEED_TOLERANCE = 0.25  # (m/s)^2 and (rad/s)^2, as in legged_gym's tracking rewards
_TURNING_WEIGHT = 0.5


@dataclass(frozen=True)
class Goal:
    """Arrays have shape (3,), or leading dimensions for a batch of robots."""

    time: Array | float  # s since the task started
    velocity: Array  # forward and sideways in m/s, and turning in rad/s
    point: Array  # m, where the tip should be


def draw_goal(robot: Robot, rng: np.random.Generator) -> Goal:
    """A velocity within the task's ranges, or a point that the tip can reach."""
    task, nothing = robot.spec.task, np.zeros(3)
    if task.kind == "velocity":
        return Goal(0.0, np.asarray(rng.uniform(*velocity_range(robot))), nothing)
    if task.kind == "reach":
        lower, upper = np.maximum(robot.lower, -np.pi), np.minimum(robot.upper, np.pi)
        margin = 0.1 * (upper - lower)
        return Goal(0.0, nothing, tip_position(robot, rng.uniform(lower + margin, upper - margin)))
    return Goal(0.0, nothing, nothing)


def velocity_range(robot: Robot) -> Array:
    """The least and the greatest velocity command, shape (2, 3)."""
    task = robot.spec.task
    return np.array([task.forward, task.sideways, task.turning]).T


def tip_position(robot: Robot, position: Array) -> Array:
    """Where a fixed-base robot's tip is, from shape (..., J) to (..., 3)."""
    if position.ndim == 1:
        return robot.dynamics.link_position(position, tip_link(robot))
    return robot.dynamics.chain(tip_link(robot)).position(position)


def tip_link(robot: Robot) -> str:
    """The link that reaches."""
    return robot.check_link(robot.spec.task.tip or robot.payload_link, f"{robot.path}: task.tip")


def insertion_points(robot: Robot, task: InsertionSpec, objects: Array) -> tuple[Array, Array]:
    """The start and the goal in the base frame, from objects' poses of shape (..., N, 8)."""
    hole = objects[..., object_index(robot, task.object), :]
    points = hole[..., :3, None] + rotation_matrix(hole[..., 3:7]) @ np.transpose(
        [task.start, task.goal]
    )
    return points[..., 0], points[..., 1]


def is_inserted(robot: Robot, position: Array, objects: Array) -> bool:
    """For the joints' positions, and the objects' true poses of shape (N, 7)."""
    task = robot.spec.task.insertion
    if task is None:
        return False
    goal = insertion_points(robot, task, objects)[1]
    return math.dist(robot.tool_position(position), goal) < task.tolerance


class Goals:
    """An episode's goals, each held for the task's ``hold_time``."""

    def __init__(self, robot: Robot, seed: int) -> None:
        self._robot, self._seed = robot, seed
        self._index = -1

    def at(self, time: float) -> Goal:
        """The goal some seconds into the episode."""
        index = int(max(time, 0.0) / self._robot.spec.task.hold_time + 1e-9)
        if index != self._index:
            rng = np.random.default_rng([self._seed, 0x60A, index])
            self._index, self._drawn = index, draw_goal(self._robot, rng)
        return Goal(time, self._drawn.velocity, self._drawn.point)


def task_reward(robot: Robot, before: State, action: Array, after: State, goal: Goal) -> Array:
    """The reward for one tick, or for a batch. ``action`` is the policy's own, before scaling."""
    task = robot.spec.task
    reward: Array = task.alive - task.action_cost * (action * action).sum(-1)
    if task.kind == "reach":
        miss = tip_position(robot, after.position) - goal.point
        reached: Array = reward - np.sqrt((miss * miss).sum(-1))
        return reached
    if insertion := task.insertion:
        left = np.linalg.norm(tool_motion(robot, after)[0][..., :3, 3] - goal.point, axis=-1)
        way = math.dist(insertion.start, insertion.goal)
        return np.asarray(reward + (left < insertion.tolerance) - left / way)
    base = after.floating_base
    if task.kind == "run":
        progress = base.position[..., 0] - before.floating_base.position[..., 0]
        reward = reward + progress / robot.period
        return reward
    slip = (into_body(rotation_matrix(base.orientation), base.velocity) - goal.velocity)[..., :2]
    spin = base.angular_velocity[..., 2] - goal.velocity[..., 2]
    follows = np.exp(-(slip * slip).sum(-1) / _SPEED_TOLERANCE)
    followed: Array = reward + follows + _TURNING_WEIGHT * np.exp(-spin * spin / _SPEED_TOLERANCE)
    return followed

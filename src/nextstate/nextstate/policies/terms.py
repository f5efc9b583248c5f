"""The built-in observation terms. Each works on one robot, or on a batch along the first axis.

A term is ``function(view, **params)``. A user's own has the same form.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nextstate.arrays import Array
from nextstate.errors import InputError
from nextstate.policies.goals import Goal, tip_position
from nextstate.robot.robot import Robot
from nextstate.robot.rotations import into_body, rotation_matrix
from nextstate.ticks import Base, State


@dataclass
class View:
    """All that a policy may see on one tick. Joint arrays are in the policy's order."""

    robot: Robot
    state: State  # in the robot file's order
    goal: Goal
    position: Array
    velocity: Array
    default_pose: Array
    last_action: Array

    @property
    def base(self) -> Base:
        """The floating base."""
        if self.state.base is None:
            raise InputError("it needs a floating base, and the robot file has none")
        return self.state.base

    @cached_property
    def rotation(self) -> Array:
        """From the base's frame to the world's, shape (..., 3, 3)."""
        return rotation_matrix(self.base.orientation)


Term = Callable[..., Array]


def base_lin_vel(view: View, offset: Sequence[float] | None = None) -> Array:
    """In the base's frame, of its origin or of a sensor ``offset`` metres from it."""
    velocity = into_body(view.rotation, view.base.velocity)
    if offset is None:
        return velocity
    x, y, z = offset
    crossed: Array = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return velocity + view.base.angular_velocity @ crossed


def base_world_vel(view: View) -> Array:
    """In the world's frame."""
    return view.base.velocity


def base_ang_vel(view: View) -> Array:
    """In the base's frame."""
    return view.base.angular_velocity


def projected_gravity(view: View) -> Array:
    """The unit vector that points down, in the base's frame."""
    return -view.rotation[..., 2, :]


def base_height(view: View) -> Array:
    """Above the floor."""
    return view.base.position[..., 2:]


def heading(view: View) -> Array:
    """The world's x and y parts of the base's forward axis."""
    return view.rotation[..., :2, 0]


def joint_pos(view: View) -> Array:
    """As measured."""
    return view.position


def joint_pos_rel(view: View) -> Array:
    """Minus the default pose."""
    return view.position - view.default_pose


def joint_pos_cos_sin(view: View) -> Array:
    """All cosines, then all sines."""
    return np.concatenate([np.cos(view.position), np.sin(view.position)], axis=-1)


def joint_vel(view: View) -> Array:
    """As measured."""
    return view.velocity


def last_action(view: View) -> Array:
    """The policy's last output, before scaling; zero when it takes over."""
    return view.last_action


def velocity_commands(view: View) -> Array:
    """Forward, sideways and turning."""
    return view.goal.velocity


def gait_phase(
    view: View,
    period: float,
    offsets: Sequence[float] = (0.0,),
    order: str = "sin_cos",
    still_below: float = 0.0,
) -> Array:
    """A clock for each offset (in turns). It reads zero while the command is ``still_below``."""
    if order not in ("sin_cos", "cos_sin") or period <= 0:
        raise InputError("params: accepted are a positive period, and order sin_cos or cos_sin")
    angle = 2 * np.pi * (np.asarray(view.goal.time)[..., None] / period + np.asarray(offsets))
    parts = [np.sin(angle), np.cos(angle)]
    moving = np.linalg.norm(view.goal.velocity, axis=-1, keepdims=True) >= still_below
    return np.asarray(moving * np.concatenate(parts[:: 1 if order == "sin_cos" else -1], axis=-1))


def goal_point(view: View) -> Array:
    """Where the tip should be."""
    return view.goal.point


def goal_offset(view: View) -> Array:
    """From the tip to where it should be."""
    return view.goal.point - tip_position(view.robot, view.state.position)


TERMS: dict[str, Term] = {
    term.__name__: term
    for term in (
        *(base_lin_vel, base_world_vel, base_ang_vel, projected_gravity, base_height, heading),
        *(joint_pos, joint_pos_rel, joint_pos_cos_sin, joint_vel, last_action),
        *(velocity_commands, gait_phase, goal_point, goal_offset),
    )
}

"""The built-in observation terms. Each works on one robot, or on a batch along the first axis.

A term is ``function(view, **params)``. A user's own has the same form.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.ticks import Base, State
from nextstate.policy.learned.goals import Goal, tip_link, tip_position
from nextstate.policy.learned.senses import Senses, object_index, quaternion_of, tool_motion
from nextstate.robot.robot import Robot
from nextstate.robot.rotations import into_body, rotation_matrix

if TYPE_CHECKING:
    from nextstate.policy.learned.motion import MotionClip

Names = Sequence[str] | None  # some of the policy's joints; None is all
Numbers = Sequence[float] | None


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
    joints: Sequence[str] = ()
    motion: "MotionClip | None" = None  # of a motion-tracking export
    senses: Senses | None = None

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

    @cached_property
    def tool(self) -> tuple[Array, Array]:
        """An arm's tool: its frame, shape (..., 4, 4), and its velocity and spin (..., 6)."""
        return tool_motion(self.robot, self.state)

    @property
    def wrench(self) -> Array:
        """The force and the torque on the tool, shape (..., 6)."""
        return np.zeros_like(self.tool[1]) + self._senses.wrench

    def object(self, name: str) -> Array:
        """A scene's object, shape (..., 8): position, quaternion xyzw, and the pose's age in s."""
        row = self._senses.objects[..., object_index(self.robot, name), :]
        if name not in self.robot.spec.policy.observed_objects:
            raise InputError(f"name '{name}' as params.object, so that a stale pose is noticed")
        return np.broadcast_to(row, (*self.position.shape[:-1], 8))

    @cached_property
    def _senses(self) -> Senses:
        return self.senses or Senses.described(self.robot)


Term = Callable[..., Array]


def _in_sensor(vector: Array, orientation: Numbers) -> Array:
    """From the base's frame to that of a sensor which is turned by an xyzw quaternion."""
    if orientation is None:
        return vector
    if len(orientation) != 4 or abs(np.linalg.norm(orientation) - 1) > 0.01:
        raise InputError("params.orientation: accepted is a unit quaternion, xyzw")
    return np.asarray(vector @ rotation_matrix(np.array(orientation)))


def _of_joints(view: View, values: Array, joints: Names) -> Array:
    if joints is None:
        return values
    if unknown := [name for name in joints if name not in view.joints]:
        raise InputError(f"params.joints: got '{unknown[0]}'. Accepted: {', '.join(view.joints)}")
    return values[..., [view.joints.index(name) for name in joints]]


def base_lin_vel(view: View, offset: Numbers = None, orientation: Numbers = None) -> Array:
    """In the base's frame, of its origin or of a sensor ``offset`` metres from it."""
    velocity = into_body(view.rotation, view.base.velocity)
    if offset is not None:
        x, y, z = offset
        crossed: Array = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
        velocity = velocity + view.base.angular_velocity @ crossed
    return _in_sensor(velocity, orientation)


def base_world_vel(view: View) -> Array:
    """In the world's frame."""
    return view.base.velocity


def base_ang_vel(view: View, orientation: Numbers = None) -> Array:
    """In the base's frame."""
    return _in_sensor(view.base.angular_velocity, orientation)


def projected_gravity(view: View, orientation: Numbers = None) -> Array:
    """The unit vector that points down, in the base's frame."""
    return _in_sensor(-view.rotation[..., 2, :], orientation)


def base_quat_xyzw(view: View) -> Array:
    """The base's orientation in the order of ROS, PyBullet and Isaac Gym, with w >= 0."""
    quaternion = view.base.orientation
    return np.where(quaternion[..., 3:] < 0, -quaternion, quaternion)


def base_quat_wxyz(view: View) -> Array:
    """The same in MuJoCo's order."""
    return np.roll(base_quat_xyzw(view), 1, axis=-1)


def base_height(view: View) -> Array:
    """Above the floor."""
    return view.base.position[..., 2:]


def heading(view: View) -> Array:
    """The world's x and y parts of the base's forward axis."""
    return view.rotation[..., :2, 0]


def base_qpos(view: View, skip: int = 0) -> Array:
    """The base's part of MuJoCo's ``qpos``, less its first values, as Gymnasium gives it."""
    scene = view.robot.scene
    return scene.coordinates(view.state)[0][..., int(skip) : 3 if scene.planar else 7]


def base_qvel(view: View) -> Array:
    """The base's part of MuJoCo's ``qvel``."""
    scene = view.robot.scene
    return scene.coordinates(view.state)[1][..., : scene.base_dofs]


def joint_pos(view: View, joints: Names = None) -> Array:
    """As measured."""
    return _of_joints(view, view.position, joints)


def joint_pos_rel(view: View, joints: Names = None) -> Array:
    """Minus the default pose."""
    return _of_joints(view, view.position - view.default_pose, joints)


def joint_pos_cos_sin(view: View) -> Array:
    """All cosines, then all sines."""
    return np.concatenate([np.cos(view.position), np.sin(view.position)], axis=-1)


def joint_vel(view: View, joints: Names = None) -> Array:
    """As measured."""
    return _of_joints(view, view.velocity, joints)


def last_action(view: View, low: Numbers = None, high: Numbers = None) -> Array:
    """The policy's last output, before scaling; zero when it takes over."""
    if low is None and high is None:
        return view.last_action
    return np.asarray(np.clip(view.last_action, low, high))


def constant(view: View, values: Sequence[float] = (0.0,)) -> Array:
    """Settings that the policy takes and nobody changes, such as a gait's."""
    return np.zeros((*view.position.shape[:-1], len(values))) + values


def velocity_commands(view: View) -> Array:
    """Forward, sideways and turning."""
    return view.goal.velocity


def gait_phase(
    view: View,
    period: float,
    offsets: Sequence[float] = (0.0,),
    order: str = "sin_cos",
    still_below: float = 0.0,
    still_at: float | None = None,
) -> Array:
    """A clock for each offset (in turns).

    While the command is ``still_below``, each stands ``still_at`` so many turns, or reads zero.
    """
    if order not in ("sin_cos", "cos_sin") or period <= 0:
        raise InputError("params: accepted are a positive period, and order sin_cos or cos_sin")
    angle = 2 * np.pi * (np.asarray(view.goal.time)[..., None] / period + np.asarray(offsets))
    moving = np.linalg.norm(view.goal.velocity, axis=-1, keepdims=True) >= still_below
    if still_at is not None:
        angle = np.where(moving, angle, 2 * np.pi * still_at)
    parts = [np.sin(angle), np.cos(angle)]
    clocks = np.concatenate(parts[:: 1 if order == "sin_cos" else -1], axis=-1)
    return np.asarray(moving * clocks) if still_at is None else clocks


def goal_point(view: View) -> Array:
    """Where the tip should be."""
    return view.goal.point


def goal_offset(view: View) -> Array:
    """From the tip to where it should be."""
    return view.goal.point - tip_position(view.robot, view.state.position)


def goal_pull(view: View) -> Array:
    """The torques of a unit spring from the tip to its goal, in the robot file's order."""
    dynamics, link, position = view.robot.dynamics, tip_link(view.robot), view.state.position
    if position.ndim == 1:
        return goal_offset(view) @ dynamics.jacobian(position, link)
    return dynamics.chain(link).gradient(position, goal_offset(view))


def tool_pos(view: View) -> Array:
    """In the base frame, as all of the tool's and the objects' terms are."""
    return view.tool[0][..., :3, 3]


def tool_quat(view: View) -> Array:
    """xyzw, with w >= 0."""
    return quaternion_of(view.tool[0][..., :3, :3])


def tool_lin_vel(view: View) -> Array:
    """Of the tool's origin."""
    return view.tool[1][..., :3]


def tool_ang_vel(view: View) -> Array:
    """Its spin."""
    return view.tool[1][..., 3:]


def tool_force(view: View) -> Array:
    """On the tool, measured or estimated."""
    return view.wrench[..., :3]


def tool_torque(view: View) -> Array:
    """Likewise, about its origin."""
    return view.wrench[..., 3:]


def object_pos(view: View, object: str) -> Array:
    """Its origin."""
    return view.object(object)[..., :3]


def object_quat(view: View, object: str) -> Array:
    """xyzw, with w >= 0."""
    return quaternion_of(rotation_matrix(view.object(object)[..., 3:7]))


def object_offset(view: View, object: str) -> Array:
    """From the tool to the object."""
    return object_pos(view, object) - tool_pos(view)


def object_pose_in_tool(view: View, object: str) -> Array:
    """Its position, then its quaternion, in the tool's frame."""
    axes, own = view.tool[0][..., :3, :3], rotation_matrix(view.object(object)[..., 3:7])
    turn = quaternion_of(axes.swapaxes(-1, -2) @ own)
    return np.concatenate([into_body(axes, object_offset(view, object)), turn], axis=-1)


def object_age(view: View, object: str) -> Array:
    """The s since its pose was taken."""
    return view.object(object)[..., 7:]


def _motion(view: View) -> "MotionClip":
    if view.motion is None:
        raise InputError("it needs an export that holds its motion, with a time_step input")
    return view.motion


def _anchor(view: View, link: str, body: int) -> tuple[Array, Array]:
    view.robot.check_link(link, "params.link")
    return _motion(view).seen_from(int(body), *view.robot.scene.link_pose(view.state, link))


def motion_command(view: View) -> Array:
    """The reference motion's joint positions, then its velocities. One robot only."""
    return np.concatenate(_motion(view).joints())


def motion_anchor_pos_b(view: View, link: str, body: int) -> Array:
    """Where the motion has its ``body``, in the frame of the robot's same ``link``."""
    return _anchor(view, link, body)[0]


def motion_anchor_ori_b(view: View, link: str, body: int) -> Array:
    """How it is turned there: the first two columns of the rotation, row by row."""
    return _anchor(view, link, body)[1][:, :2].ravel()


TERMS: dict[str, Term] = {
    term.__name__: term
    for term in (
        *(base_lin_vel, base_world_vel, base_ang_vel, projected_gravity, base_height, heading),
        *(joint_pos, joint_pos_rel, joint_pos_cos_sin, joint_vel, last_action),
        *(
            velocity_commands,
            gait_phase,
            goal_point,
            goal_offset,
            goal_pull,
            base_quat_xyzw,
            base_quat_wxyz,
        ),
        *(base_qpos, base_qvel, constant),
        *(tool_pos, tool_quat, tool_lin_vel, tool_ang_vel, tool_force, tool_torque),
        *(object_pos, object_quat, object_offset, object_pose_in_tool, object_age),
        *(motion_command, motion_anchor_pos_b, motion_anchor_ori_b),
    )
}

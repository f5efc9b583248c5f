"""What a policy knows of an arm's tool and of the scene. Each array may have leading dimensions."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.ticks import State
from nextstate.robot.robot import Robot


@dataclass(frozen=True)
class Senses:
    """All in the base frame's axes."""

    objects: Array  # shape (N, 8), as in ``Measurement``
    wrench: Array  # on the tool, shape (6,)

    @classmethod
    def described(cls, robot: Robot) -> "Senses":
        """Every object is where the scene file says, and nothing touches the tool."""
        return cls(np.pad(robot.object_poses, [(0, 0), (0, 1)]), np.zeros(6))


def object_index(robot: Robot, name: str) -> int:
    """Its row among the scene's objects."""
    names = [each.name for each in robot.surroundings.objects]
    if name not in names:
        accepted = ", ".join(names) or "an object of a scene file, which `scene` names"
        raise InputError(f"the scene has no object '{name}'. Accepted: {accepted}")
    return names.index(name)


def tool_motion(robot: Robot, state: State) -> tuple[Array, Array]:
    """The tool's frame, shape (..., 4, 4), and its velocity and spin, shape (..., 6)."""
    if robot.has_free_base:
        raise InputError("it needs a fixed base, and the robot file has a floating one")
    batch, joints = state.position.shape[:-1], len(robot.joints)
    poses, jacobians = zip(*map(robot.tool_pose, state.position.reshape(-1, joints)), strict=True)
    twists = np.array(jacobians) @ state.velocity.reshape(-1, joints, 1)
    return np.reshape(poses, (*batch, 4, 4)), twists.reshape(*batch, 6)


def quaternion_of(rotation: Array) -> Array:
    """From shape (..., 3, 3) to xyzw, with w >= 0."""
    quaternions = Rotation.from_matrix(rotation.reshape(-1, 3, 3)).as_quat(canonical=True)
    return np.reshape(quaternions, (*rotation.shape[:-2], 4))

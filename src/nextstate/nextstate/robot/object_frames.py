"""From the frames in which objects' poses are published to the scene's."""

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.robot.description.urdf_repair import WORLD
from nextstate.robot.robot import Robot
from nextstate.robot.rotations import frame_of_pose, pose_of_frame
from nextstate.robot.spec.scene_file import LARGEST


class ObjectFrames:
    """A pose may be given in ``world``, which is the scene's frame, or in a link that is fixed."""

    def __init__(self, robot: Robot) -> None:
        self._frames = {WORLD: np.eye(4)} | robot.dynamics.fixed_links()

    def in_scene(self, pose: Array, frame: str) -> Array:
        """From a position and a quaternion (xyzw), shape (7,). No frame means the scene's."""
        if (base := self._frames.get(frame.lstrip("/") or WORLD)) is None:
            accepted = ", ".join(self._frames)
            raise InputError(f"its frame '{frame}' is no fixed link. Accepted: {accepted}, or none")
        size = float(np.linalg.norm(pose[3:]))
        if not 0.5 < size < 2:
            raise InputError("its quaternion is not finite, or not of length 1")
        if not np.abs(pose[:3]).max() <= LARGEST:
            raise InputError("its position is not finite, or not in metres")
        if abs(size - 1) > 1e-9:  # else it stays the same to the bit
            pose = np.concatenate([pose[:3], pose[3:] / size])
        return pose if (base == np.eye(4)).all() else pose_of_frame(base @ frame_of_pose(pose))

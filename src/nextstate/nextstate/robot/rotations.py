"""Orientations as unit quaternions in ROS's order, xyzw. Any leading dimensions are kept."""

import numpy as np
import pinocchio

from nextstate.core.arrays import Array


def _quadratic_form() -> Array:
    """Shape (16, 9): a rotation matrix is linear in the products of its quaternion's parts."""
    form = np.zeros((4, 4, 3, 3))
    form[3, 3] = np.eye(3)
    for i, axis in enumerate(np.eye(3)):
        form[i, i] -= np.eye(3)
        form[3, i] = 2 * np.cross(np.eye(3), axis)
        for j in range(3):
            form[i, j, i, j] += 2
    return form.reshape(16, 9)


_FORM = _quadratic_form()
_FORM_BY_CELL: Array = np.ascontiguousarray(_FORM.T.reshape(9, 4, 4))


def rotation_matrix(orientation: Array) -> Array:
    """From the body's frame to the world's, shape (..., 3, 3). SciPy's takes ten times as long."""
    if orientation.ndim == 1:
        return np.asarray(_FORM_BY_CELL.dot(orientation).dot(orientation).reshape(3, 3))
    batch = orientation.shape[:-1]
    products = (orientation[..., :, None] * orientation[..., None, :]).reshape(*batch, 16)
    matrices: Array = (products @ _FORM).reshape(*batch, 3, 3)
    return matrices


def into_body(rotation: Array, vector: Array) -> Array:
    """A vector of the world's frame in the body's, shape (..., 3)."""
    if rotation.ndim == 2 and vector.ndim == 1:
        return np.asarray(vector.dot(rotation))
    turned: Array = (vector[..., None, :] @ rotation)[..., 0, :]
    return turned


def angle_between(first: Array, second: Array) -> float:
    """Of two directions, shape (3,), in rad."""
    return float(np.arctan2(np.linalg.norm(np.cross(first, second)), first @ second))


def frame_of_pose(pose: Array) -> Array:
    """A position and a quaternion, shape (7,), as a frame, shape (4, 4)."""
    frame = np.eye(4)
    frame[:3, :3], frame[:3, 3] = rotation_matrix(pose[3:7]), pose[:3]
    return frame


def pose_of_frame(frame: Array) -> Array:
    """The reverse of ``frame_of_pose``, with w never negative."""
    orientation = pinocchio.Quaternion(np.array(frame[:3, :3])).coeffs()
    return np.concatenate([frame[:3, 3], orientation if orientation[3] >= 0 else -orientation])

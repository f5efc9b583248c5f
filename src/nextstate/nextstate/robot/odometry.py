"""A floating base as ``nav_msgs/Odometry`` lists it. Only this converts its velocity's frame.

A row is position, orientation (xyzw), then linear and angular velocity, both in the base's frame.
"""

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import Base
from nextstate.robot.rotations import into_body, rotation_matrix

_ROUNDING = 1e-9  # of a quaternion's length; so little is left alone, to keep every bit
_SLOPPINESS = 0.1  # a length further from 1 is no orientation


def odometry_row(base: Base) -> Array:
    """Shape (..., 13)."""
    row = base.row()
    row[..., 7:10] = into_body(rotation_matrix(base.orientation), base.velocity)
    return row


def base_of_odometry(row: Array) -> Base:
    """The reverse. Without a usable orientation, that and the velocity are NaN."""
    orientation = unit_quaternion(row[..., 3:7])
    velocity = (rotation_matrix(orientation) @ row[..., 7:10, None])[..., 0]
    return Base(row[..., :3], orientation, velocity, row[..., 10:])


def unit_quaternion(quaternion: Array) -> Array:
    """Made exact if it was rounded, and NaN if it is far from unit length, as zeros are."""
    length = np.hypot.reduce(quaternion, axis=-1, keepdims=True)
    error = np.abs(length - 1)
    if (error < _ROUNDING).all():
        return quaternion
    return np.asarray(quaternion / np.where(error < _SLOPPINESS, length, np.nan))

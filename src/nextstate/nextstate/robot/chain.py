"""A link's position for many poses at once. Pinocchio takes them one at a time."""

import numpy as np

from nextstate.core.arrays import Array


class Chain:
    """A point that joints carry, as a product of screw motions away from the zero pose."""

    def __init__(self, point: Array, twists: Array, order: list[int]) -> None:
        """``twists``, shape (J, 6), are linear then angular. ``order`` runs from tip to base."""
        self._point, self._order = np.append(point, 1.0), order
        self._powers = np.zeros((len(twists), 3, 4, 4))
        for powers, twist in zip(self._powers, twists, strict=True):
            powers[0, :3, :3], powers[0, :3, 3] = np.cross(np.eye(3), twist[3:]), twist[:3]
            powers[1] = powers[0] @ powers[0]
            powers[2] = powers[1] @ powers[0]

    def position(self, poses: Array) -> Array:
        """From shape (..., J) to (..., 3)."""
        points = np.broadcast_to(self._point, (*poses.shape[:-1], 4))
        for joint in self._order:
            angle = poses[..., joint, None]
            once, twice, thrice = (points @ power.T for power in self._powers[joint])
            turned = (1 - np.cos(angle)) * twice + (angle - np.sin(angle)) * thrice
            points = points + angle * once + turned
        return points[..., :3]

    def gradient(self, poses: Array, direction: Array) -> Array:
        """How far a unit of each joint moves the point along ``direction``, shape (..., J)."""
        step = 1e-6
        moved = poses[..., None, :] + step * np.eye(poses.shape[-1])
        slopes = (self.position(moved) - self.position(poses)[..., None, :]) / step
        return np.asarray((slopes @ direction[..., None])[..., 0])

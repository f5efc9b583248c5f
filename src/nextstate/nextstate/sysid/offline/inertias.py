"""Coordinates in which every point is the inertia of a body that could exist.

A body is possible exactly when its pseudo-inertia, the second moment of its mass in homogeneous
coordinates, is positive definite (Wensing, Kim and Slotine 2018). That matrix is written here by
its Cholesky factor: the logarithm of the mass, the centre, and a triangular root of the mass's
spread about the centre.
"""

import numpy as np

from nextstate.core.arrays import Array
from nextstate.robot.description.urdf_inertia import Inertial

_TRIANGLE = np.tril_indices(3)  # also the order of a body's six moments
_MARGIN = 1e-5  # of the spread; keeps rods and plates inside the triangle inequality


def to_bodies(coordinates: Array) -> Array:
    """Bodies' parameters, shape (..., 10), from coordinates of the same shape."""
    mass, centre = np.exp(coordinates[..., :1]), coordinates[..., 1:4]
    root = np.zeros((*coordinates.shape[:-1], 3, 3))
    root[..., _TRIANGLE[0], _TRIANGLE[1]] = coordinates[..., 4:]
    spread = root @ np.swapaxes(root, -1, -2)
    spread += _MARGIN * _trace(spread) + 1e-12 * np.eye(3)
    second = spread + centre[..., :, None] * centre[..., None, :]
    moments = (_trace(second) - second)[..., _TRIANGLE[0], _TRIANGLE[1]]
    return np.asarray(mass * np.concatenate([np.ones_like(mass), centre, moments], axis=-1))


def to_coordinates(body: Array, least_radius: float = 0.0) -> Array:
    """The inverse, for one body. A thinner one than ``least_radius`` (m) is thickened."""
    inertial = to_inertial(body)
    moments, axes = np.linalg.eigh(inertial.inertia / inertial.mass)
    spread = np.maximum(moments.sum() / 2 - moments, max(least_radius, 1e-6) ** 2)
    root = np.linalg.cholesky(axes @ np.diag(spread) @ axes.T)
    return np.concatenate([[np.log(inertial.mass)], inertial.centre, root[_TRIANGLE]])


def pseudo_inertia(body: Array) -> Array:
    """Shape (4, 4). A rigid transform T moves it to T P T', and those of joined parts add."""
    inertia = np.zeros((3, 3))
    inertia[_TRIANGLE] = inertia.T[_TRIANGLE] = body[4:]
    matrix = np.empty((4, 4))
    matrix[:3, :3] = _trace(inertia) / 2 - inertia
    matrix[3] = matrix[:, 3] = [*body[1:4], body[0]]
    return matrix


def from_pseudo_inertia(matrix: Array) -> Array:
    """The inverse of ``pseudo_inertia``."""
    inertia = _trace(matrix[:3, :3]) - matrix[:3, :3]
    return np.concatenate([[matrix[3, 3]], matrix[3, :3], inertia[_TRIANGLE]])


def moved(body: Array, frame: Array) -> Array:
    """A body given in a (4, 4) frame, as seen from the frame that this one is given in."""
    return from_pseudo_inertia(frame @ pseudo_inertia(body) @ frame.T)


def is_physical(body: Array) -> bool:
    """Whether some distribution of mass has these parameters, rounding apart."""
    values = np.linalg.eigvalsh(pseudo_inertia(body))
    return bool(body[0] > 0 and values[0] > -1e-12 * values[-1])


def to_inertial(body: Array) -> Inertial:
    """As URDF states it: about the centre of mass."""
    mass, centre = float(body[0]), body[1:4] / body[0]
    second = pseudo_inertia(body)[:3, :3] - mass * np.outer(centre, centre)
    return Inertial(mass, centre, _trace(second) - second)


def from_inertial(inertial: Inertial) -> Array:
    """The inverse of ``to_inertial``."""
    second = inertial.mass * np.outer(inertial.centre, inertial.centre)
    moments = (inertial.inertia + _trace(second) - second)[_TRIANGLE]
    return np.concatenate([[inertial.mass], inertial.mass * inertial.centre, moments])


def _trace(matrices: Array) -> Array:
    """The trace times the identity."""
    return np.asarray(np.trace(matrices, axis1=-2, axis2=-1)[..., None, None] * np.eye(3))

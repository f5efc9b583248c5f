"""Between the joints and the tool's twists and wrenches, for any number of joints."""

import numpy as np
import pinocchio
from numpy.typing import NDArray

from nextstate.core.arrays import Array

_SINGULAR = 1e-4  # of the mean; the tool is taken not to move in a direction with less mobility


def pose_error(wanted: Array, pose: Array) -> Array:
    """The displacement and the rotation vector from one (4, 4) frame to a wanted one."""
    turn = pinocchio.log3(wanted[:3, :3] @ pose[:3, :3].T)
    return np.concatenate([wanted[:3, 3] - pose[:3, 3], turn])


def least_motion(jacobian: Array, mobility: NDArray[np.floating]) -> Array:
    """Shape (J, 6): the joint motion that gives a twist at the least cost.

    ``mobility``, shape (J, J), is the inverse of that cost's weights, such as of the mass matrix.
    The transpose gives the wrench on the tool that explains joint efforts best.
    """
    response = mobility @ jacobian.T
    square = jacobian @ response
    means = np.repeat(square.diagonal().reshape(2, 3).mean(axis=1), 3)
    return np.asarray(np.linalg.solve(square + np.diag(_SINGULAR * means + 1e-12), response.T).T)

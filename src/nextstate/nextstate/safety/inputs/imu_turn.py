"""How an IMU is turned against the trunk, from the tilt that the legs give the trunk."""

import numpy as np

from nextstate.core.arrays import Array

MOST_TILT = 0.2  # rad at which a policy is started; a slope looks just like a tilted IMU
MOST_TURN = 0.35  # rad, which a policy bears; a wrong mounting is a quarter or half a turn
_LEAST_ROCKING = 0.015  # rad RMS
_AGREEMENT = 0.8  # the correlation of the two tilts, if the feet have stayed on the floor
_SCALE = (0.5, 2.0)  # and the ratio of their sizes


def heading_error(by_legs: Array, by_imu: Array) -> float | None:
    """The IMU's yaw against the base in rad, or None if the trunk has not rocked on its feet.

    Both are the upward direction in the base's frame over time, shape (N, 3).
    """
    legs, imu = (up[:, 0] + 1j * up[:, 1] for up in (by_legs, by_imu))
    legs, imu = legs - legs.mean(), imu - imu.mean()
    sizes = np.linalg.norm([legs, imu], axis=1) / np.sqrt(len(legs))
    if sizes.min() < _LEAST_ROCKING or not _SCALE[0] < sizes[1] / sizes[0] < _SCALE[1]:
        return None
    correlation = np.mean(legs * imu.conj()) / sizes.prod()
    return float(np.angle(correlation)) if abs(correlation) > _AGREEMENT else None


def describe_turn(yaw: float) -> str:
    """For a refusal."""
    return f"the IMU is turned by {yaw:.2f} rad about the base's z axis, beyond what base.imu says"

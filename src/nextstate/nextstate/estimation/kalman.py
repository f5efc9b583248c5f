"""A Kalman filter for each joint's position and velocity, driven by a model's acceleration."""

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.kernels import Stack, Vector, kernel
from nextstate.core.ticks import State
from nextstate.estimation.noise import Noise

# Several times a policy's own bandwidth, so that feedback through the filter is as stable as
# without it where the model is wrong. Above it, only noise is left.
BANDWIDTH = 70.0  # rad/s
_LEAST_POSITION_BANDWIDTH = 20.0  # rad/s; integrated velocity drifts, however quiet it looks


class JointFilter:
    """The noise weighs position against velocity, and the bandwidth sets the process noise."""

    def __init__(self, state: State, period: float) -> None:
        self.position, self.velocity = state.position, state.velocity
        count = len(state.position)
        self._transition = np.array([[1.0, period], [0.0, 1.0]])
        self._push = np.outer([period**2 / 2, period], [period**2 / 2, period])
        self._covariance = np.zeros((count, 2, 2))
        self._gain = np.eye(2)[..., None] * np.ones(count)  # (2, 2, J); at first it passes all

    def tune(self, noise: Noise, bandwidth: float) -> None:
        """Take the gain a few steps of the Riccati equation further."""
        position = noise.position
        velocity = np.maximum(noise.velocity, _LEAST_POSITION_BANDWIDTH * position)
        process = 1 / ((velocity * bandwidth) ** -2 + (position * bandwidth**2) ** -2)
        sensors = np.column_stack([position, velocity])[..., None] ** 2 * np.eye(2)
        added = process[:, None, None] * self._push
        covariance = self._covariance if self._covariance.any() else sensors
        for _ in range(4):
            expected = self._transition @ covariance @ self._transition.T + added
            gain = expected @ np.linalg.inv(expected + sensors)
            covariance = gain @ sensors
        self._covariance, self._gain = covariance, np.ascontiguousarray(gain.transpose(1, 2, 0))

    def update(self, measured: State, acceleration: Array, seconds: float) -> Array:
        """Advance to a measurement. Returns the velocity that the acceleration did not explain."""
        estimate, readings = (self.position, self.velocity), (measured.position, measured.velocity)
        rows = _update(*estimate, *readings, acceleration, self._gain, seconds)
        self.position, self.velocity = rows[0], rows[1]
        unexplained: Array = rows[2]
        return unexplained


@kernel
def _update(
    position: Vector,
    velocity: Vector,
    measured_position: Vector,
    measured_velocity: Vector,
    acceleration: Vector,
    gain: Stack,
    seconds: float,
) -> Array:
    """Rows of the position, the velocity, and the correction to the velocity."""
    rows = np.empty((3, len(position)))
    for j in range(len(position)):
        speed = velocity[j] + seconds * acceleration[j]
        place = position[j] + seconds / 2 * (velocity[j] + speed)
        off, faster = measured_position[j] - place, measured_velocity[j] - speed
        rows[2, j] = gain[1, 0, j] * off + gain[1, 1, j] * faster
        rows[0, j] = place + gain[0, 0, j] * off + gain[0, 1, j] * faster
        rows[1, j] = speed + rows[2, j]
    return rows

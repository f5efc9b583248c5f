"""A Kalman filter on a base's height and velocity, and on what its IMU and feet get wrong."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg.lapack import dgesv

from nextstate.core.arrays import Array

# The state: height, velocity in the world's frame, the accelerometer's bias in the base's frame,
# gravity, and the floor's softness.
HEIGHT, X, Y, Z, GRAVITY, SOFTNESS, SIZE = 0, 1, 2, 3, 7, 8, 9
VELOCITY, _BIAS = slice(1, 4), slice(4, 7)
UNIT = np.eye(SIZE)  # row i observes part i alone

_AT_START = np.array([0.01, 0.5, 0.5, 0.3, 0.1, 0.1, 0.1, 4.0, 0.5])  # standard deviations
_READING_NOISE = 0.08  # m/s^2 of one reading at rest
_ACCELERATION_NOISE = 0.012  # m/s/sqrt(s)
_SCALE_ERROR = 0.005  # share of a change of velocity; errors of orientation are part of it
_BIAS_WALK = 0.005  # m/s^2/sqrt(s)
_SOFTNESS_WALK = 0.02  # 1/sqrt(s)
_HEIGHT_WALK = 0.001  # m/sqrt(s)
_UNSEEN_ACCELERATION = 10.0  # m/s^2 while there are no readings


class BaseFilter:
    """It starts at rest at a height, in m."""

    def __init__(self, height: float) -> None:
        self.state: Array = np.array([height, 0, 0, 0, 0, 0, 0, 9.81, 0.5])
        self._covariance: Array = np.diag(_AT_START**2)
        self._transition: Array = np.eye(SIZE)
        self.variances: Array = self._covariance.reshape(-1)[:: SIZE + 1]  # a view; add to it

    def weigh(self, rotation: Array, acceleration: Array) -> None:
        """Learn gravity and bias from the accelerometer of a base at rest."""
        rows = np.zeros((3, SIZE))
        rows[:, _BIAS], rows[2, GRAVITY] = rotation, 1.0
        self.observe(rows, rotation @ acceleration - rows @ self.state, _READING_NOISE**2)

    def hold_still(self, deviation: float) -> None:
        """Learn that the velocity is zero, to within a standard deviation in m/s."""
        self.variances[VELOCITY] += self.state[VELOCITY] ** 2  # an unfelt stop is no sign of bias
        self.observe(UNIT[VELOCITY], -self.state[VELOCITY], deviation**2)

    def observe_part(self, index: int, error: float, deviation: float) -> None:
        """Learn that one part of the state is ``error`` more than it is here."""
        self.observe(UNIT[index : index + 1], [error], deviation**2)

    def advance(
        self, rotation: Array, acceleration: Array, time: float, seen: float
    ) -> tuple[float, float, float]:
        """Move on by ``time``, over ``seen`` of which the IMU read ``acceleration`` (both in s).

        Returns that acceleration in the world's frame, less the bias. It points up at rest.
        """
        state, transition = self.state, self._transition
        x, y, z = rotation.dot(acceleration - state[_BIAS]).tolist()
        transition[VELOCITY, _BIAS] = -seen * rotation
        transition[Z, GRAVITY], transition[HEIGHT, Z] = -seen, time
        transition[HEIGHT, Z + 1 :] = time / 2 * transition[Z, Z + 1 :]
        gained = seen * (z - state[GRAVITY])
        state[: Z + 1] += (time * (state[Z] + gained / 2), seen * x, seen * y, gained)
        half = transition.dot(self._covariance).dot(transition.T) / 2
        np.add(half, half.T, out=self._covariance)  # rounding must not pile up over hours
        speed = _ACCELERATION_NOISE**2 * time + (_SCALE_ERROR * seen) ** 2 * (x * x + y * y + z * z)
        speed += (_UNSEEN_ACCELERATION * (time - seen)) ** 2
        height, bias = _HEIGHT_WALK**2 * time + speed * time**2 / 4, _BIAS_WALK**2 * time
        self.variances += (height, *[speed] * 3, *[bias] * 4, _SOFTNESS_WALK**2 * time)
        return x, y, z

    def observe(self, rows: Array, errors: ArrayLike, variances: ArrayLike) -> list[float]:
        """Learn that ``rows @ state``, shape (N,), is ``errors`` more than it is here.

        Returns the state's own variances along the rows, as they were before.
        """
        shared = rows.dot(self._covariance)
        spread = shared.dot(rows.T)
        diagonal = spread.reshape(-1)[:: len(rows) + 1]
        before: list[float] = diagonal.tolist()
        diagonal += variances
        gain = dgesv(spread, shared)[2]  # NumPy's solver takes four times as long
        self.state += np.dot(errors, gain)
        self._covariance -= shared.T.dot(gain)
        return before

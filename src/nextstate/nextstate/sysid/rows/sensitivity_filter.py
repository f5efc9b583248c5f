"""The steps of a Kalman filter that also carries its state's derivative by each unknown.

The state has shape (3 J, 1 + unknowns): positions, velocities and unexplained efforts in column 0,
and their derivatives in the rest. Its covariance has shape (3 J, 3 J). Both change in place.
"""

import math

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.kernels import Matrix, OwnMatrix, Vector, kernel


@kernel
def invert(mass: Matrix, added: Vector) -> Array:
    """The inverse of a mass matrix with more on its diagonal, by Gauss-Jordan elimination.

    Positive definite but for the scale of its rows, it needs no pivoting.
    """
    count = len(added)
    inverse = np.empty((count, count))
    for i in range(count):
        for j in range(count):
            inverse[i, j] = mass[i, j] + added[i] * (i == j)
    for k in range(count):
        pivot, inverse[k, k] = inverse[k, k], 1.0
        for j in range(count):
            inverse[k, j] /= pivot
        for i in range(count):
            if i != k:
                factor, inverse[i, k] = inverse[i, k], 0.0
                for j in range(count):
                    inverse[i, j] -= factor * inverse[k, j]
    return inverse


@kernel
def advance_state(
    state: OwnMatrix,
    acceleration: Vector,
    slopes: Matrix,
    timing_slopes: Matrix,
    mobility: OwnMatrix,
    damping: Vector,
    fade: float,
    period: float,
) -> None:
    """One tick. ``slopes`` (J, P) are the needed effort's, and ``timing_slopes`` the acting one's.

    ``fade`` is the share of the unexplained effort that is left after it.
    """
    count, known = slopes.shape
    efforts = np.zeros((count, state.shape[1]))
    for j in range(count):
        for k in range(1, state.shape[1]):
            own = -slopes[j, k - 1] if k <= known else timing_slopes[k - 1 - known, j]
            efforts[j, k] = own + state[2 * count + j, k] - damping[j] * state[count + j, k]
    pushed = np.dot(mobility, efforts)
    for j in range(count):
        pushed[j, 0] = acceleration[j]
        for k in range(state.shape[1]):
            state[j, k] += period * (state[count + j, k] + period / 2 * pushed[j, k])
            state[count + j, k] += period * pushed[j, k]
            state[2 * count + j, k] *= fade


@kernel
def advance_covariance(
    covariance: OwnMatrix,
    mobility: OwnMatrix,
    damping: Vector,
    white: Vector,
    drift: Vector,
    fade: float,
    period: float,
) -> Array:
    """The next. ``white`` is the variance of a tick's effort, and ``drift`` a variance per s."""
    count = len(damping)
    transition, noise = np.zeros((3 * count, 3 * count)), np.zeros((3 * count, count))
    for i in range(count):
        transition[i, i] = transition[count + i, count + i] = 1.0
        transition[i, count + i], transition[2 * count + i, 2 * count + i] = period, fade
        for row, reach in ((i, period**2 / 2), (count + i, period)):
            for j in range(count):
                push = reach * mobility[i, j]
                transition[row, count + j] -= push * damping[j]
                transition[row, 2 * count + j] = push
                noise[row, j] = push * math.sqrt(white[j])
    following: Array = np.dot(np.dot(transition, covariance), transition.T)
    added = np.dot(noise, noise.T)
    for i in range(3 * count):
        for j in range(3 * count):
            following[i, j] += added[i, j]
    for i in range(count):
        following[2 * count + i, 2 * count + i] += period * drift[i]
    return following


@kernel
def correct(
    state: OwnMatrix, covariance: OwnMatrix, readings: Matrix, variances: Matrix
) -> tuple[Array, Array]:
    """Take positions and velocities, shape (2, J), one reading after another.

    Returns the whitened innovations with their derivatives, shape (2 J, 1 + unknowns), and the
    gain on those, shape (3 J, 2 J). They are not finite if the filter has diverged.
    """
    size, count = len(covariance), readings.shape[1]
    seen = 2 * count
    gain, whitening = np.empty((size, seen)), np.zeros((seen, seen))
    surprise = np.empty((seen, state.shape[1]))
    for i in range(seen):
        root = math.sqrt(covariance[i, i] + variances[i // count, i % count])
        for j in range(size):
            gain[j, i] = covariance[j, i] / root
        for j in range(size):
            for k in range(size):
                covariance[j, k] -= gain[j, i] * gain[k, i]
        whitening[i, i] = 1 / root
        for j in range(i):  # less what the earlier readings have told of this one
            for k in range(j + 1):
                whitening[i, k] -= gain[i, j] / root * whitening[j, k]
        for k in range(state.shape[1]):
            surprise[i, k] = -state[i, k]
        surprise[i, 0] += readings[i // count, i % count]
    innovations: Array = np.dot(whitening, surprise)
    change = np.dot(gain, innovations)
    for j in range(size):
        for k in range(state.shape[1]):
            state[j, k] += change[j, k]
    return innovations, gain

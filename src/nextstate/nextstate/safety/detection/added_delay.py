"""A likelihood-ratio test for commands that act later than they used to.

Added delay leaves an error that is hardly above the noise. Its shape is known, though: it is the
commands' own rate of change, on every joint at once.
"""

import math

import numpy as np

from nextstate.control.prior import effort_scale
from nextstate.core.arrays import Array
from nextstate.core.kernels import Matrix, kernel
from nextstate.robot.robot import Robot

_ADDED = 0.02  # s; a longer delay fits this better than none, too
_TOLERATED = 0.3  # of it, by which an estimated timing may simply be off
_FREEDOM = 8.0  # of Student's t, whose tails keep one joint's mishap from deciding
_FADING = 0.5  # s, of the evidence
_BATCH, _MEMORY = 0.2, 2.5  # s between updates of the errors' covariance; s of sliding in it
_STORED = 3.0  # s of sliding that a calibration's covariance is worth
_SCARCE = 0.2  # s of sliding, with which a covariance is half trusted
_RIDGE, _LEAST_ERROR = 0.005, 1e-3  # of the variances, and of a joint's typical torque


def delay_probe(taps: Array, period: float) -> Array:
    """From weights on the commands for what acts, to those for the error that more delay causes."""
    ticks, probe = max(round(_ADDED / period), 1), np.zeros_like(taps)
    probe[:-ticks] += taps[:-ticks]
    probe[ticks:] -= taps[:-ticks]
    return probe


class DelayTest:
    """A CUSUM of the log-likelihood ratio, on errors whitened across the joints."""

    def __init__(self, robot: Robot, covariance: list[list[float]] | None) -> None:
        count = len(robot.joints)
        self._period, self._least = robot.period, _LEAST_ERROR * effort_scale(robot)
        self._kept = math.exp(-robot.period / _FADING)
        self._length = max(round(_BATCH / robot.period), 1)
        self._batch, self._earlier = np.zeros((2, self._length, 2, count))  # error and sliding
        # Integrals over time: of the errors' products, and of each joint's sliding.
        self._products = _STORED * np.array(covariance or np.zeros((count, count)))
        self._slid = np.full(count, _STORED if covariance else 1e-6)
        self._ticks, self._evidence = 0, 0.0
        self._whiten()

    @property
    def covariance(self) -> Array:
        """Of the smoothed errors of sliding joints, shape (J, J). A rest says nothing of it."""
        return np.asarray(self._products / np.sqrt(np.outer(self._slid, self._slid)))

    def update(self, sides: Array, sliding: Array) -> float:
        """The evidence in s, given the smoothed error and probe, shape (2, J).

        Both count only as far as each joint is ``sliding``, from 0 to 1.
        """
        ratio = _log_likelihood_ratio(sides.dot(self._whitening))
        self._evidence = max(self._kept * self._evidence + self._period * ratio, 0.0)
        self._batch[self._ticks % self._length] = sides[0], sliding
        self._ticks += 1
        if self._ticks % self._length == 0:
            self._add(self._earlier)  # not the latest, so that a change does not hide itself
            self._batch, self._earlier = self._earlier, self._batch
        return self._evidence

    def _add(self, batch: Array) -> None:
        errors, slid = batch[:, 0], self._period * (batch[:, 1] ** 2).sum(0)
        kept = np.exp(-slid / _MEMORY / 2)
        self._products = np.outer(kept, kept) * self._products + self._period * errors.T.dot(errors)
        self._slid = kept**2 * self._slid + slid
        self._whiten()

    def _whiten(self) -> None:
        """Few samples always seem correlated, and some joint always seems precise."""
        covariance, trust = self.covariance, self._slid / (self._slid + _SCARCE)
        deviations = np.sqrt(np.abs(covariance.diagonal())) + self._least
        values, vectors = np.linalg.eigh(covariance / np.outer(deviations, deviations))
        values = np.maximum(values, 0.0) + _RIDGE + (1 - trust.mean()) ** 2
        self._whitening = (trust / deviations)[:, None] * (vectors / np.sqrt(values)).dot(vectors.T)


@kernel
def _log_likelihood_ratio(whitened: Matrix) -> float:
    """Of all the added delay against the tolerated share, from rows of the error and the probe."""
    ratio = 0.0
    for j in range(whitened.shape[1]):
        error, probe = whitened[0, j], whitened[1, j]
        timely, late = (error - _TOLERATED * probe) ** 2, (error - probe) ** 2
        ratio += math.log((timely + _FREEDOM) / (late + _FREEDOM))
    return ratio

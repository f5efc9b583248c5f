"""Recursive least squares in covariance form."""

import numpy as np

from nextstate.arrays import Array


class RecursiveLeastSquares:
    """Estimates P parameters from a few equations at a time."""

    def __init__(self, values: Array, covariance: Array) -> None:
        self.values = values.copy()
        self.covariance = covariance.copy()

    @property
    def deviations(self) -> Array:
        """One standard deviation of each parameter."""
        return np.asarray(np.sqrt(np.maximum(np.diag(self.covariance), 0.0)))

    def surprise(self, jacobian: Array, error: Array, variance: Array) -> float:
        """The mean squared error in standard deviations; about 1 while the estimate is right."""
        spread = jacobian @ self.covariance @ jacobian.T + np.diag(variance)
        return float(error @ np.linalg.solve(spread, error)) / len(error)

    def update(self, jacobian: Array, error: Array, variance: Array) -> None:
        """Add equations: ``error`` (M,) is measured minus predicted, ``jacobian`` is (M, P)."""
        cross = self.covariance @ jacobian.T
        gain = np.linalg.solve(jacobian @ cross + np.diag(variance), cross.T).T
        self.values = self.values + gain @ error
        covariance = self.covariance - gain @ cross.T
        self.covariance = (covariance + covariance.T) / 2

    def doubt(self, variance: Array, ceiling: Array) -> None:
        """Add variance to each parameter, up to a ceiling, so that it can move again.

        A forgetting factor would instead inflate, without bound, whatever the motion does not
        excite, and the estimate would wander there.
        """
        room = np.maximum(ceiling - np.diag(self.covariance), 0.0)
        self.covariance[np.diag_indices_from(self.covariance)] += np.minimum(variance, room)

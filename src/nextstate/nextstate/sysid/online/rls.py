"""Recursive least squares in covariance form."""

from dataclasses import dataclass, replace

import numpy as np

from nextstate.arrays import Array


@dataclass(frozen=True)
class Belief:
    """An estimate of P parameters, updated with a few equations at a time."""

    values: Array
    covariance: Array
    surprise: float = 0.0  # the last mean squared error in standard deviations; about 1 if right
    cost: float = 0.0  # minus twice the log probability of all equations so far

    @property
    def deviations(self) -> Array:
        """One standard deviation of each parameter."""
        return np.asarray(np.sqrt(np.maximum(np.diag(self.covariance), 0.0)))

    def updated(self, jacobian: Array, error: Array, variance: Array) -> "Belief":
        """With more equations: ``error`` (M,) is measured minus predicted; ``jacobian`` (M, P)."""
        cross = self.covariance @ jacobian.T
        root = np.linalg.cholesky(jacobian @ cross + np.diag(variance))
        inverse_root = np.linalg.inv(root)
        gain, scaled_error = cross @ inverse_root.T, inverse_root @ error
        squared = float(scaled_error @ scaled_error)
        return Belief(
            self.values + gain @ scaled_error,
            self.covariance - gain @ gain.T,
            squared / len(error),
            self.cost + squared + 2 * float(np.log(np.diag(root)).sum()),
        )

    def doubted(self, variance: Array, ceiling: Array) -> "Belief":
        """With more variance on each parameter, up to a ceiling, so that it can move again.

        A forgetting factor would instead inflate, without bound, whatever the motion does not
        excite, and the estimate would wander there.
        """
        room = np.maximum(ceiling - np.diag(self.covariance), 0.0)
        return replace(self, covariance=self.covariance + np.diag(np.minimum(variance, room)))

"""Recursive least squares in covariance form."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from nextstate.core.arrays import Array

OUTLIER = 3.0  # standard deviations


@dataclass(frozen=True)
class GaussianEstimate:
    """An estimate of P parameters, updated with a few equations at a time."""

    values: Array
    covariance: Array
    cost: float = 0.0  # minus twice the log probability of all equations so far

    @property
    def deviations(self) -> Array:
        """One standard deviation of each parameter."""
        return np.asarray(np.sqrt(np.maximum(np.diag(self.covariance), 0.0)))

    def updated(self, jacobian: Array, error: Array, variance: float) -> "GaussianEstimate":
        """With more equations: ``error`` (M,) is measured minus predicted; ``jacobian`` (M, P).

        An equation that is far off counts as one with that much more noise.
        """
        cross = self.covariance @ jacobian.T
        spread = jacobian @ cross
        noise = np.maximum(variance, (error / OUTLIER) ** 2 * variance - spread.diagonal())
        root, failed = dpotrf(spread + np.diag(noise), lower=True)
        if failed:
            return self
        inverse_root = dtrtri(root, lower=True)[0]
        gain, scaled_error = cross @ inverse_root.T, inverse_root @ error
        cost = float(scaled_error @ scaled_error + 2 * np.log(root.diagonal()).sum())
        return GaussianEstimate(
            self.values + gain @ scaled_error, self.covariance - gain @ gain.T, self.cost + cost
        )

    def inflated(self, variance: Array, ceiling: Array) -> "GaussianEstimate":
        """With more variance on each parameter, up to a ceiling, so that it can move again.

        A forgetting factor would instead inflate, without bound, whatever the motion does not
        excite, and the estimate would wander there.
        """
        room = np.maximum(ceiling - np.diag(self.covariance), 0.0)
        return replace(self, covariance=self.covariance + np.diag(np.minimum(variance, room)))

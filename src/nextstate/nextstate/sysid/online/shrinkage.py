"""Applying each kind of correction in proportion to the evidence for it.

The prior has to be wide enough for a badly described robot. On a good one its first estimates
are then mostly noise. So each group of parameters gets the prior width that the data supports,
by MacKay's evidence update, starting from next to none.
"""

import numpy as np

from nextstate.sysid.online.rls import GaussianEstimate
from nextstate.sysid.rows.unknowns import Unknowns

_NARROWEST = 1e-3  # of the prior's variance
_SIGNIFICANCE = 1.5  # times the squared size that noise alone would give a group


class Shrinkage:
    """Toward the belief that identification started from, whose covariance must be diagonal."""

    def __init__(self, unknowns: Unknowns, start: GaussianEstimate) -> None:
        self._mean, self._unit = start.values, np.maximum(start.deviations, 1e-12)
        self._members = unknowns.groups()
        self._widths = np.full(len(self._members), _NARROWEST)

    def apply(self, belief: GaussianEstimate) -> GaussianEstimate:
        """The belief under the narrower priors. Each call adapts those by one step."""
        change = (belief.values - self._mean) / self._unit
        covariance = belief.covariance / np.outer(self._unit, self._unit)
        widths = self._widths @ self._members
        narrowing = np.eye(len(change)) + covariance * (1 / widths - 1)
        solved = np.linalg.solve(narrowing, np.column_stack([change, covariance]))
        change, determined = solved[:, 0], 1 - solved[:, 1:].diagonal() / widths
        supported = self._members @ change**2 / (_SIGNIFICANCE * self._members @ determined + 1e-9)
        self._widths = np.clip(supported, _NARROWEST, 1.0)
        covariance = solved[:, 1:] * np.outer(self._unit, self._unit)
        return GaussianEstimate(self._mean + self._unit * change, covariance)

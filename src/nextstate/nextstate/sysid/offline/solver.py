"""Levenberg-Marquardt in two levels.

Errors are close to linear in the parameters but costly to compute, while the coordinates that keep
inertias possible are strongly curved but cheap. So the errors are linearised in the parameters a
few times, and each linear problem is solved to the end in the coordinates.
"""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from nextstate.core.arrays import Array, Mask
from nextstate.sysid.offline.objective import Errors, ErrorScale
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.space import Space

_SETTLED = 2.0  # fall in chi-square below which another round is not worth its time
_AT_BOUND = 1e-5  # SciPy stays just inside its bounds, and no friction should read as zero
_DAMPINGS = (1e-7, 1e-4, 3e-3, 0.1, 3.0)


@dataclass(frozen=True)
class Fit:
    """A point of the search. Entries that are not ``free`` keep their ``held`` value."""

    space: Space
    coordinates: Array  # (P,)
    free: Mask  # (P,)
    held: Array  # (P,)
    root: Array | None = None  # (P, P): root' root is the data's information on the values

    @property
    def values(self) -> Array:
        """The parameter vector."""
        return np.where(self.free, self.space.values(self.coordinates), self.held)

    @property
    def parameters(self) -> Parameters:
        """The parameters."""
        return self.space.start.with_vector(self.values)

    def slopes(self) -> Array:
        """The derivative of the values by the free coordinates, shape (P, F)."""
        return self.space.slopes(self.coordinates)[:, self.free]

    def spread(self) -> Array:
        """Shape (F, F): times its transpose, the free coordinates' covariance."""
        slopes = self.slopes()
        seen = np.zeros_like(slopes) if self.root is None else self.root @ slopes
        _, strengths, directions = np.linalg.svd(seen, full_matrices=False)
        return np.asarray(directions.T / np.sqrt(1 + strengths**2))

    def covariance(self) -> Array:
        """Of the values, shape (P, P), from the data and the prior together."""
        spread = self.slopes() @ self.spread()
        return np.asarray(spread @ spread.T)

    def moved_to(self, free_coordinates: Array) -> "Fit":
        """With other values for the free coordinates."""
        coordinates = self.coordinates.copy()
        coordinates[self.free] = free_coordinates
        return replace(self, coordinates=coordinates)

    def with_free(self, *terms: str) -> "Fit":
        """With some more terms to be fitted."""
        return replace(self, free=self.free | self.space.mask(*terms))

    def with_widened_families(self) -> "Fit":
        """Like parts are held together no more than the data bears out."""
        if not self.space.families:
            return self
        space, coordinates, spread = copy.copy(self.space), self.coordinates.copy(), self.spread()
        space.families = list(space.families)
        for index, family in enumerate(space.families):
            if self.free[family.entries].all():
                own = spread[np.cumsum(self.free)[family.entries] - 1]
                widened = family.widened(self.coordinates, own @ own.T)
                space.families[index], coordinates[family.entries] = widened
        return replace(self, space=space, coordinates=coordinates)

    def prior_cost(self) -> float:
        """The chi-square of the distance from the description."""
        return float(np.sum(self.coordinates[self.free] ** 2))


def refine(fit: Fit, kinds: Mapping[Errors, float], rounds: int) -> Fit:
    """Lower some kinds of error, whose noise is estimated anew in each round.

    Each counts with its share. Kinds that look at the same data have shares that add up to 1.
    """
    level = 0
    for _ in range(rounds):
        root, rest, noises, values = _linearise(fit, kinds)
        fit = replace(fit, root=root)
        cost = _cost(kinds, noises, values) + fit.prior_cost()
        settled = min(_SETTLED, 0.01 * cost)
        while True:
            trial = _solve_linearised(fit, root, rest, _DAMPINGS[level])
            values = [kind.values(trial.parameters) for kind in kinds]
            fall = cost - _cost(kinds, noises, values) - trial.prior_cost()
            if fall > 0:
                break
            level += 1
            if level == len(_DAMPINGS) or fall > -settled / 4:
                return fit
        fit = trial
        if fall < settled:
            break
        level = max(level - 1, 0)
    return fit


def _cost(kinds: Mapping[Errors, float], noises: list[ErrorScale], values: list[Array]) -> float:
    parts = zip(kinds.values(), noises, values, strict=True)
    return sum(share * noise.cost(each) for share, noise, each in parts)


def _linearise(
    fit: Fit, kinds: Mapping[Errors, float]
) -> tuple[Array, Array, list[ErrorScale], list[Array]]:
    """The weighted errors as |root @ change + rest|, with their noise and their values."""
    varied = np.flatnonzero(fit.free & fit.space.felt)
    nudges = fit.space.nudges(fit.values)
    noises, values, rows = [], [], []
    for kind, share in kinds.items():
        owners = fit.space.owners[varied]
        chains = np.where(owners < 0, -1, kind.chains[owners])
        columns = _columns(chains)
        changes = np.zeros((len(nudges), columns.max() + 1))
        changes[varied, columns] = nudges[varied]
        errors, moves = kind.changes(fit.parameters, changes)
        noise = ErrorScale.of(kind, errors)
        weights = np.sqrt(share) * noise.weights(errors)
        for chain in np.unique(kind.chains):
            joints, own = kind.chains == chain, np.isin(chains, (-1, chain))
            slopes = moves[:, joints][..., columns[own]] / nudges[varied[own]]
            table = np.dstack([slopes, errors[:, joints]]) * weights[:, joints, None]
            triangle = np.asarray(np.linalg.qr(table.reshape(-1, table.shape[-1]), mode="r"))
            rows.append(np.zeros((len(triangle), len(varied) + 1)))
            rows[-1][:, np.r_[own, True]] = triangle
        noises.append(noise)
        values.append(errors)
    triangle = np.asarray(np.linalg.qr(np.concatenate(rows), mode="r"))[: len(varied)]
    root, rest = np.zeros((len(nudges), len(nudges))), np.zeros(len(nudges))
    root[: len(triangle), varied], rest[: len(triangle)] = triangle[:, :-1], triangle[:, -1]
    return root, rest, noises, values


def _columns(chains: Array) -> NDArray[np.intp]:
    """Which copy nudges each parameter. One copy serves a parameter of every chain at once."""
    columns, shared = np.zeros(len(chains), dtype=np.intp), np.count_nonzero(chains < 0)
    for chain in np.unique(chains):
        own = chains == chain
        columns[own] = np.arange(own.sum()) + (shared if chain >= 0 else 0)
    return columns


def _solve_linearised(fit: Fit, root: Array, rest: Array, damping: float) -> Fit:
    reach = np.sqrt(damping) * np.linalg.norm(root, axis=0)
    stacked = np.column_stack([np.vstack([root, np.diag(reach)]), np.pad(rest, (0, len(rest)))])
    triangle = np.asarray(np.linalg.qr(stacked[stacked.any(axis=1)], mode="r"))
    matrix, constant, origin = triangle[:, :-1], triangle[:, -1], fit.values
    identity = np.eye(int(fit.free.sum()))

    lower, upper = fit.space.lower[fit.free], fit.space.upper[fit.free]
    # SciPy's first step is no longer than its starting point, so that is moved to all ones.
    shift = np.clip(fit.coordinates[fit.free], lower, upper) - 1

    def errors(point: Array) -> Array:
        change = fit.moved_to(point + shift).values - origin
        return np.concatenate([matrix @ change + constant, point + shift])

    def slopes(point: Array) -> Array:
        return np.vstack([matrix @ fit.moved_to(point + shift).slopes(), identity])

    bounds = lower - shift, upper - shift
    start = np.clip(1.0, *bounds)
    found = least_squares(errors, start, slopes, bounds, ftol=1e-4, max_nfev=60).x + shift
    return fit.moved_to(np.where(found - lower < _AT_BOUND, lower, found))

"""Following the physics layer's parameters through slow drift and sudden changes."""

from collections import deque

import numpy as np

from nextstate.arrays import Array
from nextstate.identification.rls import Belief
from nextstate.identification.smoothing import row_stride, smoothed_noise_products, whitening_taps
from nextstate.inverse.model import Model
from nextstate.inverse.physics import PhysicsLayer
from nextstate.robot.robot import Robot

_CAUTION = 2.0  # whitened errors are not quite white, so each row counts for less
_NOISE_MEMORY = 40  # rows
_DRIFT = 1e-5  # of the prior variance, per second of motion
_JUMP = 3.5  # the surprise that means a sudden change
_ROWS_UNDONE = 4  # a change is noticed late, after its first rows have misled the filter
_CONTEST_ROWS = 20
_NOISE_AFTER_CHANGE = 1.5  # so that a change which nothing explains stops being a surprise


class ParameterTracker:
    """After a change, several beliefs compete: nothing, the load, the motors or friction changed.

    For a second or so these causes look alike. Freeing all parameters at once would spread a
    payload over them, and a false alarm would throw away what was known.
    """

    def __init__(self, robot: Robot, physics: PhysicsLayer, model: Model, prior: Model) -> None:
        self._robot, self._physics = robot, physics
        self._prior_variance = np.diag(prior.covariance)
        self._drift = _DRIFT * row_stride(robot.period) * robot.period * self._prior_variance
        self._least_variance = (0.01 * prior.noise) ** 2
        self._beliefs = [Belief(model.values, model.covariance)]  # the likeliest first
        self._products = smoothed_noise_products(model.noise)
        self._earlier: deque[tuple[Belief, Array]] = deque(maxlen=_ROWS_UNDONE)
        self._contest_rows = 0
        # A trained model knows its noise. The description's is a guess that data soon outweighs.
        self._noise_rows: float = _NOISE_MEMORY if model.id else _NOISE_MEMORY // 8

    @property
    def belief(self) -> Belief:
        """The likeliest belief."""
        return self._beliefs[0]

    def update(self, features: Array, effort: Array) -> bool:
        """Fit the first of three rows, (3, J, F) and (3, J). False if they straddle a change."""
        taps = whitening_taps(self._products)
        variance = np.einsum("ja,jab,jb->j", taps, self._products, taps) + self._least_variance
        beliefs = [self._fit(each, features, effort, taps, variance) for each in self._beliefs]
        if beliefs[0].surprise > _JUMP and self.expect_change():
            return False
        self._earlier.append((self.belief, self._products))
        self._contest_rows = max(self._contest_rows - 1, 0)
        beliefs.sort(key=lambda belief: belief.cost)
        self._beliefs = beliefs if self._contest_rows else beliefs[:1]
        left = (effort - self._physics.effort(features, self.belief.values)).T
        self._noise_rows = min(self._noise_rows + 0.5, _NOISE_MEMORY)
        newest = left[:, :, None] * left[:, None]
        self._products = self._products + (newest - self._products) / self._noise_rows
        return True

    def expect_change(self) -> bool:
        """Open a contest between the causes. False if one is open already."""
        if self._contest_rows:
            return False
        belief, products = self._earlier[0] if self._earlier else (self.belief, self._products)
        self._earlier.clear()
        causes = self._causes(belief)
        self._beliefs = [belief, *(belief.doubted(each, self._prior_variance) for each in causes)]
        self._products = smoothed_noise_products(_NOISE_AFTER_CHANGE * np.sqrt(products[:, 0, 0]))
        self._contest_rows = _CONTEST_ROWS
        return True

    def _causes(self, belief: Belief) -> Array:
        """The variance that each cause adds, shape (3, P)."""
        physics, causes = self._physics, np.zeros((3, len(belief.values)))
        causes[0, physics.payload] = self._prior_variance[physics.payload]
        causes[1, physics.weakness] = self._prior_variance[physics.weakness]
        # Until a joint reverses, friction looks like any constant torque, and a wild estimate
        # would kick the joint when it does. So it may move only in proportion to itself.
        friction = self._robot.dynamics.dry_friction + belief.values[physics.dry_friction]
        causes[2, physics.dry_friction] = friction**2
        return causes

    def _fit(
        self, belief: Belief, features: Array, effort: Array, taps: Array, variance: Array
    ) -> Belief:
        jacobian = np.einsum("ja,ajp->jp", taps, self._physics.jacobian(features, belief.values))
        error = (taps.T * (effort - self._physics.effort(features, belief.values))).sum(0)
        drifted = belief.doubted(self._drift, self._prior_variance)
        return drifted.updated(jacobian, error, _CAUTION * variance)

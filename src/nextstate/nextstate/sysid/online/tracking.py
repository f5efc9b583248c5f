"""Following the physics layer's parameters through slow drift and sudden changes."""

from collections import deque
from dataclasses import replace

import numpy as np

from nextstate.arrays import Array
from nextstate.control.model import Model
from nextstate.control.regressor.physics import PhysicsLayer
from nextstate.robot.robot import Robot
from nextstate.sysid.online.rls import Belief
from nextstate.sysid.online.smoothing import row_stride, smoothed_noise_products, whitening_taps

_CAUTION = 2.0  # whitened errors are not quite white, so each row counts for less
_NOISE_MEMORY = 40  # rows
_DRIFT = 1e-5  # of the prior variance, per second of motion
_JUMP = 3.5  # the surprise that means a sudden change
_ROWS_UNDONE = 4  # a change is noticed late, after its first rows have misled the filter
_CONTEST_ROWS, _PROVING_ROWS = 20, 5
_RIVAL_ROWS, _BEATEN = 100, 40.0  # a rival outlasts the contest until it is this far behind in cost
# For seconds, a light load fits no better than wrist motors that all weakened at once, and pays
# more for its ten free parameters. It is far more common, though, so it starts ahead in cost.
_LOAD_HEAD_START = 15.0
_LARGEST_CHANGE = 5.0  # prior standard deviations
_NOISE_AFTER_CHANGE = 4.0  # the jolt of a change magnifies every other error of the model


class ParameterTracker:
    """After a change, several beliefs compete: nothing, the load, the motors or friction changed.

    For a second or so these causes look alike. Freeing all parameters at once would spread a
    payload over them, and a false alarm would throw away what was known. A knock fits none
    of them for long, so the earlier estimate stands until a cause has proved itself on new rows.
    Close rivals stay on for a few seconds, since only new poses can tell them from the winner.
    """

    def __init__(self, robot: Robot, physics: PhysicsLayer, model: Model, prior: Model) -> None:
        self._robot, self._physics = robot, physics
        self._prior_variance = np.diag(prior.covariance)
        self._drift = _DRIFT * row_stride(robot.period) * robot.period * self._prior_variance
        self._least_variance = (0.01 * prior.noise) ** 2
        self._beliefs = [Belief(model.values, model.covariance)]  # the likeliest first
        self._products = smoothed_noise_products(model.noise)
        self._earlier: deque[tuple[Belief, Array]] = deque(maxlen=_ROWS_UNDONE)
        self._contest_rows = self._rival_rows = 0  # still to go
        self._before_change = self._beliefs[0]
        # A trained model knows its noise. The description's is a guess that data soon outweighs.
        self._noise_rows: float = _NOISE_MEMORY if model.id else _NOISE_MEMORY // 8

    @property
    def belief(self) -> Belief:
        """The belief to act on."""
        unproven = self._contest_rows > _CONTEST_ROWS - _PROVING_ROWS
        return self._before_change if unproven else self._beliefs[0]

    def update(self, features: Array, effort: Array) -> bool:
        """Fit the first of three rows, (3, J, F) and (3, J). False if they straddle a change."""
        taps = whitening_taps(self._products)
        variance = np.einsum("ja,jab,jb->j", taps, self._products, taps) + self._least_variance
        beliefs = [self._fit(each, features, effort, taps, variance) for each in self._beliefs]
        beliefs = sorted(filter(self._is_credible, beliefs), key=lambda belief: belief.cost)
        if not beliefs or beliefs[0].surprise > _JUMP:
            self._open_contest()
            return False
        self._contest_rows = max(self._contest_rows - 1, 0)
        self._rival_rows = max(self._rival_rows - 1, 0)
        self._beliefs = beliefs
        if not self._contest_rows:
            close = [rival for rival in beliefs[1:] if rival.cost < beliefs[0].cost + _BEATEN]
            self._beliefs = [beliefs[0], *close] if self._rival_rows else beliefs[:1]
            self._earlier.append((beliefs[0], self._products))
        left = (effort - self._physics.effort(features, beliefs[0].values)).T
        self._noise_rows = min(self._noise_rows + 0.5, _NOISE_MEMORY)
        newest = left[:, :, None] * left[:, None]
        self._products = self._products + (newest - self._products) / self._noise_rows
        return True

    def expect_change(self) -> bool:
        """Open a contest between the causes. False if one is open already."""
        if self._contest_rows:
            return False
        self._open_contest()
        return True

    def _open_contest(self) -> None:
        """A contest that is open starts over from the same belief, with more room for noise."""
        if self._earlier:
            self._before_change, self._products = self._earlier[0]
            self._earlier.clear()
        elif not self._contest_rows:
            self._before_change = self._beliefs[0]
        belief, noise = self._before_change, np.sqrt(self._products[:, 0, 0])
        load, motors, friction = (
            belief.doubted(cause, self._prior_variance) for cause in self._causes(belief)
        )
        load = replace(load, cost=load.cost - _LOAD_HEAD_START)
        self._beliefs = [belief, load, motors, friction]
        self._products = smoothed_noise_products(_NOISE_AFTER_CHANGE * noise)
        self._contest_rows, self._rival_rows = _CONTEST_ROWS, _RIVAL_ROWS

    def _is_credible(self, belief: Belief) -> bool:
        """With enough freedom any knock fits, by way of a robot that could not exist."""
        if not self._contest_rows:
            return True
        before, weakness = self._before_change.values, self._physics.weakness
        modest = (belief.values - before) ** 2 <= _LARGEST_CHANGE**2 * self._prior_variance
        twice_as_strong = 1 + belief.values[weakness] < (1 + before[weakness]) / 2
        return bool(modest.all() and not twice_as_strong.any())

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

"""Following the parameters through slow drift and sudden changes."""

import math
from collections import deque
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from nextstate.control.model import Model
from nextstate.core.arrays import Array
from nextstate.robot.robot import Robot
from nextstate.sysid.online.rls import GaussianEstimate
from nextstate.sysid.rows.smoothing import row_stride
from nextstate.sysid.rows.unknowns import Unknowns

_DRIFT = 1e-5  # of the prior variance, per second of motion
# A filter's first rows are weighed and linearised for a robot that may be far from this one. So
# with no model the drift starts this much higher, and fades over so many s.
_EARLY_DRIFT, _EARLY_TIME = 0.3, 1.0
_TRAINED_TIMING = 3e-3  # of the prior variance, for a timing that a model was trained to
_UPDATES_UNDONE = 4  # a change is noticed late, after its first rows have misled the filter
_CONTEST_UPDATES, _PROVING_UPDATES = 20, 5
_SURVIVAL_UPDATES, _BEATEN = 100, 40.0  # a hypothesis outlasts the contest until this far behind
# For seconds, a light load fits no better than wrist motors that all weakened at once, and pays
# more for its ten free parameters. It is far more common, though, so it starts ahead in cost.
# A change of timing is rare, and costs little where the data cannot tell, so it starts behind.
_HANDICAPS = (-15.0, 0.0, 15.0, 0.0)  # in the order of ``_causes``
_KNOCK = 8.0  # times the last squared error
_LARGEST_CHANGE = 5.0  # prior standard deviations


class ParameterTracker:
    """After a change, hypotheses compete: nothing changed, or load, motors, friction or timing.

    For a second or so these causes look alike. Freeing all parameters at once would spread a
    payload over them, and a false alarm would throw away what was known. A knock fits none
    of them for long, so the earlier estimate stands until a cause has proved itself on new rows.
    Close ones stay on for a few seconds, since only new poses can tell them from the winner.
    """

    def __init__(self, robot: Robot, unknowns: Unknowns, model: Model, prior: Model) -> None:
        self._robot, self._unknowns = robot, unknowns
        shapes = np.ones(len(unknowns.shapes))
        # On a position servo, lateness looks just like damping, which takes it up.
        shapes *= robot.spec.command.kind != "position"
        self._prior_variance = np.concatenate([np.diag(prior.covariance), shapes])
        self._interval = row_stride(robot.period) * robot.period  # s between updates
        self._early = _EARLY_DRIFT if robot.servo.is_identity and not model.id else 0.0
        timing = np.diag(shapes * (_TRAINED_TIMING if model.id else 1.0))
        values = np.concatenate([model.values, 0 * shapes])
        self._beliefs = [
            GaussianEstimate(values, block_diag(model.covariance, timing))
        ]  # likeliest first
        self._earlier: deque[GaussianEstimate] = deque(maxlen=_UPDATES_UNDONE)
        self._left = 1.0  # the mean squared error of the last rows
        self._contest = self._survival = 0  # updates still to go
        self._before_change, self._is_rebounding = self._beliefs[0], False

    @property
    def leader(self) -> GaussianEstimate:
        """The likeliest belief."""
        return self._beliefs[0]

    @property
    def belief(self) -> GaussianEstimate:
        """The belief to act on."""
        unproven = self._contest > _CONTEST_UPDATES - _PROVING_UPDATES
        return self._before_change if unproven else self.leader

    def update(self, rows: Array, point: Array, caution: float) -> bool:
        """Fit rows of slopes and errors about ``point``. False if they straddle a second change."""
        slopes, errors = rows[:, :-1], rows[:, -1]
        if 0 < self._contest <= _CONTEST_UPDATES - 2:
            leader, old = (
                np.mean((errors - slopes @ (each.values - point)) ** 2)
                for each in (self.leader, self._before_change)
            )
            has_ended = bool(leader > _KNOCK * self._left + 1)
            # A knock's rebound misleads too. It is over once the old belief fits to the noise.
            if has_ended or (self._is_rebounding and old < 1):
                self._open_contest(after_knock=has_ended)
                return False
        self._early *= math.exp(-self._interval / _EARLY_TIME)
        drift = (_DRIFT + self._early) * self._interval * self._prior_variance
        beliefs = [
            each.inflated(drift, self._prior_variance).updated(
                slopes, errors - slopes @ (each.values - point), caution
            )
            for each in self._beliefs
        ]
        beliefs = sorted(filter(self._is_credible, beliefs), key=lambda belief: belief.cost)
        self._beliefs = beliefs = beliefs or [self._before_change]
        self._contest, self._survival = max(self._contest - 1, 0), max(self._survival - 1, 0)
        if not self._contest:
            close = [other for other in beliefs[1:] if other.cost < beliefs[0].cost + _BEATEN]
            self._beliefs = [beliefs[0], *close] if self._survival else beliefs[:1]
            self._earlier.append(beliefs[0])
        self._left = float(np.mean((errors - slopes @ (beliefs[0].values - point)) ** 2))
        return True

    def expect_change(self) -> bool:
        """Open a contest between the causes. False if one is open already."""
        if self._contest:
            return False
        self._before_change = self._earlier[0] if self._earlier else self.leader
        self._earlier.clear()
        self._open_contest()
        return True

    def go_back_to(self, belief: GaussianEstimate) -> None:
        """Forget the rows since an earlier belief."""
        self._beliefs, self._before_change = [belief], belief
        self._earlier.clear()
        self._contest = self._survival = 0

    def _open_contest(self, after_knock: bool = False) -> None:
        belief, self._is_rebounding = self._before_change, after_knock
        causes = (belief.inflated(each, self._prior_variance) for each in self._causes(belief))
        pairs = zip(causes, _HANDICAPS, strict=True)
        self._beliefs = [belief, *(replace(each, cost=each.cost + cost) for each, cost in pairs)]
        self._contest, self._survival = _CONTEST_UPDATES, _SURVIVAL_UPDATES

    def _is_credible(self, belief: GaussianEstimate) -> bool:
        """With enough freedom any knock fits, by way of a robot that could not exist."""
        if not self._contest:
            return bool(np.isfinite(belief.cost))
        before, weakness = self._before_change.values, self._unknowns.physics.weakness
        modest = (belief.values - before) ** 2 <= _LARGEST_CHANGE**2 * self._prior_variance
        twice_as_strong = 1 + belief.values[weakness] < (1 + before[weakness]) / 2
        return bool(modest.all() and not (twice_as_strong.any() and self._robot.servo.is_identity))

    def _causes(self, belief: GaussianEstimate) -> Array:
        """The variance that each cause adds, one row each."""
        physics, causes = self._unknowns.physics, np.zeros((4, len(belief.values)))
        timing = slice(self._unknowns.count, None)
        if self._robot.spec.command.kind == "position":
            timing = physics.viscous_friction
        for cause, place in zip(causes, (physics.payload, physics.weakness, timing), strict=False):
            cause[place] = self._prior_variance[place]
        # Until a joint reverses, friction looks like any constant torque, and a wild estimate
        # would kick the joint when it does. So it may move only in proportion to itself.
        friction = self._robot.dynamics.dry_friction + belief.values[physics.dry_friction]
        causes[3, physics.dry_friction] = friction**2
        return causes

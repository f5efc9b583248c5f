"""A floating robot's timing, motors, load and friction, by regression on its torque balance.

Feedback answers each error of a sensor and each random torque, so commands are correlated with
the errors that follow them, and a plain regression takes that for timing or gain. This one fits
the errors' own dynamics too, and minimises what they leave: the prediction error method, which is
unbiased in closed loop.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.linalg import solve_toeplitz

from nextstate.core.arrays import Array, Mask
from nextstate.core.ticks import Timing
from nextstate.robot.robot import Robot
from nextstate.sim.floating.balance import Balance
from nextstate.sim.floating.body_parameters import BodyParameters
from nextstate.sim.floating.identified import command_weights, tick_weights
from nextstate.sim.floating.terms import (
    DRY,
    GRAVITY,
    PAYLOAD,
    PAYLOAD_WEIGHT,
    ROTOR,
    SECOND_MOMENT,
    VISCOUS,
)
from nextstate.sim.motor import history_length

_LONGEST_DELAY, _DELAY_STEP = 0.12, 0.002  # s
_LAGS = (0.0, *np.geomspace(0.004, 0.1, 30).round(4).tolist())  # s
_ORDER = 3  # of the autoregression that models the errors
_OUTLIER = 2.0  # times the usual squared error, at which a tick counts half
_ROWS_PER_TICK = 3.0  # that count as independent; the model's own errors are shared between rows
_EXACT = 0.01  # of the forces; a smaller error is the balance's own, and no evidence
_SIGNIFICANT = 3.0  # standard deviations
_WEAK_JOINT = 0.25  # the least by which one motor is believed to differ from the others
_JOINT_PRIOR = 0.3
_DAMPING_PRIOR = 0.7  # for one tick; it tightens with more, since friction's errors do not cancel
_ALIKE = 0.0025  # s between two timings' totals
_LAG_SAVES = 0.1  # the least share of the squared error; the balance of a tick is no finer
_WEAKEST = 0.35  # of all motors together; a lower gain comes of a timing that is not found yet
# In prior deviations. One balance for a whole tick is no more exact than this.
_LEAST_CHANGE, _OTHER_GRAVITY = 0.1, 0.5
_TICKS_FOR_JOINTS = 120  # a few strides; in fewer, one stumble passes for a weak motor
_WORKING = 0.2  # of the greatest joint's torque, from which a motor gets a gain of its own
_TERM_OF = {
    "payload_kg": PAYLOAD,
    "dry_friction": DRY,
    "viscous_friction": VISCOUS,
    "rotor_inertia": ROTOR,
    "log_gravity": GRAVITY,
}


@dataclass(frozen=True)
class FloatingEstimate:
    """What is known of a floating robot."""

    values: Array
    timing: Timing
    deviations: Array


class BalanceRegression:
    """``commands``, shape (N, H, J), are those up to each of the N ticks, newest first."""

    def __init__(self, robot: Robot, balance: Balance, commands: Array) -> None:
        self._robot, self._balance = robot, balance
        self._parameters = parameters = BodyParameters(robot)
        self._efforts = robot.servo.gain * commands - balance.restoring[:, None]
        if robot.servo.is_identity:
            self._efforts = self._efforts.clip(-robot.max_effort, robot.max_effort)
        prior = dict(zip(parameters.names, parameters.deviations.tolist(), strict=True))
        moment = prior["payload_kg"] * prior["payload_x"]
        joints = prior["dry_friction"], prior["viscous_friction"], prior["rotor_inertia"]
        # Left out, the inertia of a load far from the centre of mass passes for weak motors.
        second = [moment * prior["payload_x"]] * 6
        load = prior["payload_kg"], *[moment] * 3
        self._prior = np.array([*load, *joints, *second, prior["log_gravity"]])
        self._gain_prior = prior["log_motor_gain"]

    def errors(self, belief: FloatingEstimate) -> Array:
        """What a belief leaves of the balance, shape (N, V)."""
        balance, parameters = self._balance, self._parameters
        torque = parameters.motor_gain(belief.values) * self._torque(belief.timing)
        return balance.errors(torque, parameters.balance_coefficients(belief.values))

    def improved(self, belief: FloatingEstimate, incumbent: FloatingEstimate) -> FloatingEstimate:
        """One pass: the errors' model from ``belief``, then the timing, then the parameters.

        Whatever does not differ significantly from ``incumbent`` stays as it is there.
        """
        balance, errors = self._balance, self.errors(belief)
        whitening = _whitening(errors)
        weights = _weights(_filtered(errors[..., None], whitening)[..., 0])[..., None]
        weights = np.minimum(weights, 1 / (_EXACT * math.sqrt((balance.needed**2).mean()) + 1e-9))

        def rows(*parts: Array) -> Array:
            columns = _filtered(np.concatenate(parts, axis=-1), whitening) * weights
            return columns.reshape(-1, columns.shape[-1])

        terms = balance.terms[..., : GRAVITY + 1].copy()
        heavier = self._parameters.balance_coefficients(belief.values)[GRAVITY]
        terms[..., PAYLOAD] += heavier * balance.terms[..., PAYLOAD_WEIGHT]
        known = rows(-terms * self._prior, balance.needed[..., None])
        shares = np.exp(belief.values[self._parameters.shared :])
        efforts = shares * self._unsaturated(belief.timing)
        # A servo that is more damped than described is slower too, and must not pass for late.
        damping = _DAMPING_PRIOR / math.sqrt(len(efforts)) * balance.damping
        efforts = np.concatenate([efforts, damping[:, None]], axis=1)
        columns = np.hstack([rows(balance.actuation @ efforts.swapaxes(1, 2)), known])
        timing = self._best_timing(columns.T @ columns, incumbent.timing)

        columns = np.hstack([rows(balance.actuation * self._torque(timing)[:, None]), known])
        instruments = rows(*self._instruments(timing))
        power, shared = instruments.T @ instruments, instruments.T @ columns
        power += np.diag(1e-9 * power.diagonal() + 1e-12)
        return self._solve(shared.T @ np.linalg.solve(power, shared), timing, incumbent)

    def _instruments(self, timing: Timing) -> tuple[Array, ...]:
        """What resembles the regressors, and was settled before each tick began.

        A servo answers a random torque within the tick, which would pass for a weak motor.
        """
        balance, earlier = self._balance, np.maximum(np.arange(len(self._efforts)) - 1, 0)
        asked = tick_weights(timing, self._robot.period) @ self._efforts
        asked += balance.restoring - balance.restoring[earlier]
        trend = balance.restoring[earlier] - balance.restoring[earlier[earlier]]
        limit = self._robot.max_effort
        return (
            balance.actuation * asked.clip(-limit, limit)[:, None],
            balance.actuation @ trend[..., None],
            balance.terms[earlier, :, :GRAVITY],
            balance.terms[..., GRAVITY:],
        )

    def _torque(self, timing: Timing) -> Array:
        limit = self._robot.max_effort
        asked = tick_weights(timing, self._robot.period) @ self._efforts
        return np.asarray(asked.clip(-limit, limit))

    def _unsaturated(self, timing: Timing) -> Array:
        """A motor at its limit gives that torque under any timing near this one."""
        torque = self._torque(timing)[:, None]
        if self._robot.servo.is_identity:
            return self._efforts
        return np.where(np.abs(torque) < self._robot.max_effort, self._efforts, torque)

    def _best_timing(self, gram: Array, incumbent: Timing) -> Timing:
        """Every candidate is scored with the best parameters for it."""
        timings, weights, lags = _candidates(self._robot.period)
        weights = np.vstack([weights, tick_weights(incumbent, self._robot.period)])
        count = weights.shape[1]
        kept, terms = np.r_[:count, len(gram) - 1], np.arange(count, len(gram) - 1)
        shared = gram[np.ix_(terms, kept)]
        normal = gram[np.ix_(terms, terms)] + np.eye(len(terms))
        left = gram[np.ix_(kept, kept)] - shared.T @ np.linalg.solve(normal, shared)
        ridge = self._gain_prior**-2
        power = ((weights @ left[:-1, :-1]) * weights).sum(1) + ridge
        agreement = weights @ left[:-1, -1] + ridge
        gain = (agreement / power).clip(_WEAKEST, 1 / _WEAKEST)
        cost = left[-1, -1] + ridge - 2 * gain * agreement + gain**2 * power
        # Motors that do next to nothing would excuse any timing, so their errors count for more.
        cost /= np.minimum(gain, 2 * _WEAKEST)
        # A change has to be significant, by the noise that the best leaves, and so has a lag.
        price = _SIGNIFICANT**2 * cost.min() / (_ROWS_PER_TICK * len(self._efforts))
        cost[:-1] += price * (1 + lags)
        if (best := int(cost.argmin())) == len(timings):
            return incumbent
        # A delay within a tick looks much like a short lag, which is the riskier to correct.
        plain, period = int(np.where(lags, np.inf, cost[:-1]).argmin()), self._robot.period
        is_alike = abs(timings[plain].seconds(period) - timings[best].seconds(period)) < _ALIKE
        return timings[plain if is_alike and cost[plain] < (1 + _LAG_SAVES) * cost[best] else best]

    def _solve(self, gram: Array, timing: Timing, incumbent: FloatingEstimate) -> FloatingEstimate:
        """From the Gram matrix of each joint's torque, the terms, and what is needed."""
        joints, terms = len(self._robot.joints), len(self._prior)
        parameters, old = self._parameters, incumbent.values
        gains, shares = parameters.motor_gain(old), np.exp(old[parameters.shared :])
        coefficients = parameters.balance_coefficients(old)[:terms]
        # The unknowns are changes in units of their priors: all gains, each gain, and the terms.
        basis = np.zeros((len(gram), 1 + joints + terms))
        basis[:joints, 0] = self._gain_prior * shares
        basis[:-1, 1:] = np.diag([_JOINT_PRIOR] * joints + [1.0] * terms)
        basis[joints + ROTOR] = 0.0  # differenced velocities are too noisy to tell it from a gain
        load = np.sqrt((self._torque(timing) ** 2).mean(0))
        shown = np.sqrt(gram.diagonal()[:joints])
        # On an idle joint friction would pass for weakness, and so would an end stop that holds it.
        is_idle = (load < _WORKING * load.max()) | (shown < _WORKING * shown.max())
        basis[:joints, 1:][is_idle | (len(self._efforts) < _TICKS_FOR_JOINTS)] = 0.0
        left = np.r_[-gains, -coefficients / self._prior, 1.0]
        normal, right = basis.T @ gram @ basis + np.eye(len(basis.T)), basis.T @ gram @ left
        least = np.r_[_LEAST_CHANGE, np.full(joints, _WEAK_JOINT / _JOINT_PRIOR), np.zeros(terms)]
        least[1 + joints + PAYLOAD], least[1 + joints + GRAVITY] = _LEAST_CHANGE, _OTHER_GRAVITY
        # A lighter or smoother robot is one with stronger motors, as far as noisy data can tell.
        lowest = np.full(len(least), -np.inf)
        for term in (PAYLOAD, DRY):
            lowest[1 + joints + term] = -coefficients[term] / self._prior[term]
        change, spread = _sparse_solution(normal, right, least, lowest)
        change[1 + joints :][SECOND_MOMENT] = 0.0  # it follows from the load's mass and place
        gain = math.exp(old[0]) + self._gain_prior * change[0]
        if not change.any() or gain < _WEAKEST:
            return replace(incumbent, timing=timing)
        shares += _JOINT_PRIOR * change[1 : 1 + joints] / gain
        values = parameters.values_of(
            coefficients + self._prior * change[1 + joints :], gain, shares
        )
        deviations = parameters.deviations.copy()
        deviations[0] *= spread[0]
        for name, term in _TERM_OF.items():
            deviations[parameters.names.index(name)] *= spread[1 + joints + term]
        return FloatingEstimate(values, timing, deviations)


def longest_delay(period: float) -> int:
    """In ticks, of those that are tried."""
    return min(max(round(_LONGEST_DELAY / period), 2), history_length(period) // 2)


@lru_cache(maxsize=4)
def _candidates(period: float) -> tuple[list[Timing], Array, Mask]:
    """Timings, the weights of each on the commands, shape (C, H), and whether it lags."""
    parts = max(round(period / _DELAY_STEP), 1)
    timings = [
        Timing(step // parts, lag, step % parts / parts)
        for step in range(longest_delay(period) * parts + 1)
        for lag in _LAGS
    ]
    tick = np.array([0.0, period])
    weights = np.array([command_weights(timing, period, tick)[0] for timing in timings])
    return timings, weights, np.array([timing.lag > 0 for timing in timings])


def _whitening(errors: Array) -> Array:
    """The errors' autoregression, shape (_ORDER,), with no tick counting for much."""
    sizes = (errors**2).sum(1, keepdims=True)
    tamed = errors / np.sqrt(1 + sizes / (_OUTLIER * np.median(sizes) + 1e-18))
    tamed = tamed / np.sqrt(_row_variances(tamed))
    count = len(errors)
    products = np.array([np.vdot(tamed[k:], tamed[: count - k]) for k in range(_ORDER + 1)])
    products[0] += 1e-9
    return np.asarray(solve_toeplitz(products[:-1], products[1:]))


def _filtered(columns: Array, whitening: Array) -> Array:
    """Along the ticks. Across a break it mixes unrelated equations, each of which still holds."""
    left = columns.copy()
    for age, weight in enumerate(whitening.tolist(), 1):
        left[age:] -= weight * columns[:-age]
    return left


def _row_variances(errors: Array) -> Array:
    variances = (errors**2).mean(0)
    return np.asarray(variances + variances.mean() / 2 + 1e-18)


def _weights(errors: Array) -> Array:
    """Shape (N, V). They bring the errors to unit size, and take the say from a hard landing."""
    sizes = (errors**2).sum(1, keepdims=True)
    root = 1 / np.sqrt(1 + sizes / (_OUTLIER * np.median(sizes) + 1e-18))
    weights = root / np.sqrt(_row_variances(root * errors))
    total = ((weights * errors) ** 2).sum() + 1e-9
    return np.asarray(weights * math.sqrt(_ROWS_PER_TICK * len(errors) / total))


def _sparse_solution(
    normal: Array, right: Array, least: Array, lowest: Array
) -> tuple[Array, Array]:
    """The unknowns and their deviations. One by one, those below ``lowest`` are fixed there, and
    those that are insignificant or smaller than ``least`` are fixed at zero."""
    covariance = np.linalg.inv(normal)
    deviations, solution = np.sqrt(covariance.diagonal()), covariance @ right
    free, fixed = np.ones(len(right), dtype=bool), np.zeros(len(right))
    while free.any():
        needed = np.maximum(_SIGNIFICANT * np.sqrt(np.abs(covariance.diagonal())), least)
        margins = np.where(solution < lowest, -1.0, np.abs(solution) / (needed + 1e-300))
        worst = int(np.where(free, margins, np.inf).argmin())
        if margins[worst] >= 1:
            break
        fixed[worst], free[worst] = lowest[worst] if margins[worst] < 0 else 0.0, False
        pull = covariance[worst] / covariance[worst, worst]
        solution = solution + (fixed[worst] - solution[worst]) * pull
        covariance = covariance - np.outer(pull, covariance[worst])
    return np.where(free, solution, fixed), deviations

"""Fitting a floating robot's parameters and timing to its one-step prediction errors.

The methods are generators that yield after each simulated tick, so that the online identifier can
spread a fit over many control ticks. Training runs them to their end.
"""

import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nextstate.arrays import Array, Mask
from nextstate.engines.identified import IdentifiedSimulator
from nextstate.engines.motor import history_length
from nextstate.ticks import State, Timing

_LONGEST_DELAY, _LONGEST_LAG = 0.08, 0.1  # s
_LAGS = (0.0, 0.005, 0.012, 0.025, 0.05)  # s
_LAG_PRIOR, _LEAST_LAG = 0.02, 0.0005  # s
_NUDGE = 0.01  # of a parameter's prior deviation
_EXACT = 1e-4  # rad/s or m/s; smaller errors are not worth explaining
_OUTLIER = 3.0  # times the usual squared error, at which a tick counts half
_ROWS_PER_SAMPLE = 1.5  # errors are shared between ticks and between coordinates
_SIGNIFICANT = 2.0  # standard deviations
_PROGRESS = 0.01  # in the logarithm of the error
_TIMING_SAMPLES = 48

Work = Generator[None, None, Array]


@dataclass(frozen=True)
class Transition:
    """One logged tick."""

    state: State
    commands: Array  # shape (H, J), newest first, from the one that was sent on seeing ``state``
    after: State
    follows: bool  # whether the transition before it in a list is the tick before


@dataclass(frozen=True)
class Belief:
    """What is known of a floating robot."""

    values: Array
    timing: Timing
    deviations: Array


class FloatingFit:
    """Gauss-Newton on a robust loss. A parameter moves only if the data clearly asks for that."""

    def __init__(
        self, simulator: IdentifiedSimulator, transitions: Sequence[Transition], start: Belief
    ) -> None:
        self._simulator, self._transitions = simulator, transitions
        self._follows = np.array([False, *(each.follows for each in transitions[1:])])
        self._prior = np.append(simulator.parameters.deviations, _LAG_PRIOR)
        self.belief = start

    def run(self, iterations: int) -> Work:
        """Improve ``belief``, and return the errors that it leaves, shape (N, V)."""
        start = self.belief
        errors = yield from self.errors(start)
        shared, everything = self._simulator.parameters.shared, len(self._prior) - 1
        count, searches = shared, True
        for _ in range(iterations):
            before = errors
            if _is_exact(errors):
                break
            if searches:
                errors = yield from self._search_timing(errors)
            errors = yield from self._improve(errors, count)
            if self._gain(before, errors) < _PROGRESS:
                if searches and count == everything:
                    break
                count, searches = everything, True
            else:
                searches = not searches
        return (yield from self._try_delay_for_lag(start, errors, iterations))

    def _try_delay_for_lag(self, start: Belief, errors: Array, iterations: int) -> Work:
        """A lag and a higher gain can imitate a delay so well that no single change undoes it."""
        found, period = self.belief, self._simulator.robot.period
        ticks = round(found.timing.lag / period)
        if not ticks or found.timing.delay + ticks > longest_delay(period) or _is_exact(errors):
            return errors
        self.belief = replace(start, timing=Timing(found.timing.delay + ticks))
        left = yield from self.errors(self.belief)
        for attempt in range(iterations):
            before, left = left, (yield from self._improve(left, self._simulator.parameters.shared))
            ahead = self._gain(errors, left) > _PROGRESS
            if _is_exact(left) or self._gain(before, left) < _PROGRESS or (attempt and not ahead):
                break
        if not ahead:
            self.belief = found
        return left if ahead else errors

    def errors(self, belief: Belief, count: int | None = None) -> Work:
        """Measured minus predicted velocities, shape (N, V)."""
        simulator, rows = self._simulator, []
        simulator.use(belief.values, belief.timing)
        for each in self._transitions[:count]:
            predicted = simulator.step(each.state, each.commands[belief.timing.delay :])
            rows.append(simulator.velocity_of(each.after) - simulator.velocity_of(predicted))
            yield
        return np.nan_to_num(np.array(rows), nan=1e3).clip(-1e3, 1e3)

    def _search_timing(self, errors: Array) -> Work:
        period, best = self._simulator.robot.period, self.belief
        longest = longest_delay(period)
        least, tried = errors[:_TIMING_SAMPLES], {best.timing}
        for stage in ("delay", "lag", "trade"):
            delay, lag = best.timing.delay, best.timing.lag
            candidates = {
                "delay": [Timing(ticks, lag) for ticks in range(longest + 1)],
                "lag": [Timing(d, seconds) for d in {0, delay} for seconds in _LAGS],
                "trade": [Timing(delay + k, max(lag - k * period, 0.0)) for k in (-2, -1, 1)],
            }[stage]
            for timing in candidates:
                possible = 0 <= timing.delay <= longest and timing.lag <= _LONGEST_LAG
                if timing in tried or not possible:
                    continue
                tried.add(timing)
                trial = replace(best, timing=timing)
                left = yield from self.errors(trial, _TIMING_SAMPLES)
                if self._gain(least, left) > _PROGRESS:
                    best, least = trial, left
        if best is not self.belief:
            left = yield from self.errors(best)
            if self._gain(errors, left) > 0:
                self.belief, errors = best, left
        return errors

    def _improve(self, errors: Array, count: int) -> Work:
        """One step on the first ``count`` parameters and the lag, in units of their priors."""
        free = np.r_[:count, len(self._prior) - 1]
        now = np.append(self.belief.values, self.belief.timing.lag) / self._prior
        slopes = np.empty((len(free), *errors.shape))
        for row, index in enumerate(free):
            nudged = now.copy()
            nudged[index] += _NUDGE
            slopes[row] = (errors - (yield from self.errors(self._belief_at(nudged)))) / _NUDGE
        design, misfit = self._weighted(slopes, errors)
        goal, deviations = _sparse_solution(design, misfit + design @ now[free])
        for share in (1.0, 0.5, 0.2):
            moved = now.copy()
            moved[free] += share * (goal - now[free])
            trial = self._belief_at(moved, plausible=True)
            left = yield from self.errors(trial)
            if self._gain(errors, left) > -_PROGRESS / 3:  # dropping a parameter may cost a little
                spread = np.ones_like(now)
                spread[free] = deviations
                self.belief = replace(trial, deviations=(spread * self._prior)[:-1])
                return left
        return errors

    def _belief_at(self, scaled: Array, plausible: bool = False) -> Belief:
        values, lag = (scaled * self._prior)[:-1], float(scaled[-1] * _LAG_PRIOR)
        if plausible:
            values = self._simulator.parameters.plausible(values)
            lag = min(lag, _LONGEST_LAG) if lag > _LEAST_LAG else 0.0
        return replace(self.belief, values=values, timing=Timing(self.belief.timing.delay, lag))

    def _weighted(self, slopes: Array, errors: Array) -> tuple[Array, Array]:
        memory = self._memory(errors)
        slopes, errors = self._whitened(slopes, memory), self._whitened(errors, memory)
        scale = _usual(errors)
        slopes, errors = slopes / scale, errors / scale
        weight = 1 / (1 + (errors**2).mean(1) / _OUTLIER)
        # A nudge that makes or breaks a contact gives a slope that holds nowhere else.
        steepness = (slopes**2).mean(2)
        wild = steepness > 100 * np.quantile(steepness, 0.9, axis=1, keepdims=True) + 1.0
        root = np.sqrt(weight * ~wild.any(0) / _ROWS_PER_SAMPLE)[:, None]
        return (root * slopes).reshape(len(slopes), -1).T, (root * errors).ravel()

    def _gain(self, before: Array, after: Array) -> float:
        """By how much the logarithm of a typical error fell."""
        old, new = (self._whitened(each, self._memory(each)) for each in (before, after))
        scale = np.sqrt(_usual(old) * _usual(new))
        floor = np.mean((_EXACT / scale) ** 2)
        sizes = [np.log(((each / scale) ** 2).mean(1) + floor).mean() for each in (old, new)]
        return float(sizes[0] - sizes[1]) / 2

    def _memory(self, errors: Array) -> float:
        """The share of an error that is still there a tick later. Under feedback a slow random
        torque is tied to the commands, and would pass for another gain unless it is taken out."""
        follows: Mask = self._follows[1 : len(errors)]
        signs = np.sign(errors[1:] * errors[:-1])[follows]
        return min(math.sin(math.pi / 2 * max(float(signs.mean()), 0.0)), 0.9) if signs.size else 0

    def _whitened(self, rows: Array, memory: float) -> Array:
        follows = self._follows[: rows.shape[-2], None]
        fresh = rows - memory * np.roll(rows, 1, axis=-2)
        return np.where(follows, fresh, math.sqrt(1 - memory**2) * rows)


def longest_delay(period: float) -> int:
    """In ticks, of those that are tried."""
    return min(max(round(_LONGEST_DELAY / period), 2), history_length(period) // 2)


def finish(work: Work) -> Array:
    """Run a generator to its end."""
    while True:
        try:
            next(work)
        except StopIteration as end:
            result: Array = end.value
            return result


def _is_exact(errors: Array) -> bool:
    return bool(np.quantile(np.abs(errors), 0.7, axis=0).max() < _EXACT)


def _usual(errors: Array) -> Array:
    """Each coordinate's error, by a quantile that ticks in flight do not decide alone."""
    return np.asarray(np.quantile(np.abs(errors), 0.7, axis=0) + _EXACT)


def _sparse_solution(design: Array, target: Array) -> tuple[Array, Array]:
    """Ridge regression that drops the least significant parameter until all are significant."""
    normal, right = design.T @ design + np.eye(design.shape[1]), design.T @ target
    deviations = np.sqrt(np.diag(np.linalg.inv(normal)))
    solution, kept = np.zeros(len(right)), list(range(len(right)))
    while kept:
        covariance = np.linalg.inv(normal[np.ix_(kept, kept)])
        values = covariance @ right[kept]
        significance = np.abs(values) / np.sqrt(np.diag(covariance))
        if significance.min() >= _SIGNIFICANT:
            solution[kept] = values
            break
        del kept[int(significance.argmin())]
    return solution, deviations

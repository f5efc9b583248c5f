"""Fitting the physics layer and the motors' timing, pulled toward the description."""

from dataclasses import replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import lsq_linear

from nextstate.arrays import Array
from nextstate.control.model import Model
from nextstate.control.regressor.physics import PhysicsLayer
from nextstate.control.regressor.prior import effort_scale, prior_deviations
from nextstate.learning.dataset import Dataset
from nextstate.robot.robot import Robot
from nextstate.sysid.online.smoothing import whitening_taps
from nextstate.sysid.online.timing import candidate_timings, later_timings
from nextstate.ticks import Timing

_LONGEST_ECHO = 150  # rows
_ECHO_WEIGHT = 16.0  # the fit absorbs most of a systematic error, so only a trace of it echoes
_LEAST_WEAKNESS = -0.2
_LEAST_NOISE = 1e-3  # of a typical effort; a noiseless simulation must not give infinite weights
_OUTLIER = 3.0  # standard deviations beyond which a row's pull stops growing
_DISTRUST = (1.0, 5.0, 25.0)  # multiples of the bodies' prior deviations to choose from
_DISTRUST_MARGIN = 0.1  # the share of the squared error that each step of distrust must explain
_STUCK = 0.3  # of the description's error; a fit that leaves more gets a second start
_FAR = 20.0  # prior deviations; so does one that has moved a parameter this far
_LOOSE, _MUCH_BETTER = 100.0, 0.3  # that start's prior, and the share of the error it may leave


class LinearProblem:
    """The regression linearised about a model, in units of the noise and of the prior."""

    def __init__(self, robot: Robot, data: Dataset, model: Model, prior: Array) -> None:
        physics = PhysicsLayer(robot)
        self._data, self._prior = data, prior
        jacobian, error = physics.jacobian(data.features, model.values), data.error(physics, model)
        recent = np.stack([data.earlier(error, back) for back in range(3)], axis=-1)
        self._taps = whitening_taps(np.einsum("mja,mjb->jab", recent, recent) / len(error))
        white, floor = self._whiten(error), _LEAST_NOISE * effort_scale(robot)
        # One noisy encoder shows in the torque of every joint, so decorrelate the joints too.
        covariance = white.T @ white / len(white) + np.diag(floor**2)
        self._unmix = np.linalg.inv(np.linalg.cholesky(covariance))
        white = white @ self._unmix.T
        robust = np.minimum(_OUTLIER / np.maximum(np.abs(white), 1e-12), 1.0)
        self._weight = np.sqrt(robust / _repetition(white))  # shape (M, J)
        # The part of the model's effort that does not change with the parameters.
        self._baseline = data.asked_effort(model.timing) - error - jacobian @ model.values
        design = self._unmix @ self._whiten(jacobian) * self._weight[..., None] * prior
        self._design = design.reshape(-1, len(prior))
        self.independent_rows = float((self._weight**2).sum())
        self._factor = cho_factor(self._design.T @ self._design + np.eye(len(prior)))

    def solve(self, asked: Array) -> tuple[Array, Array]:
        """The best parameters for these asked efforts, and the weighted errors, shape (M, J)."""
        weighted = self._weight * (self._whiten(asked - self._baseline) @ self._unmix.T)
        target = weighted.ravel()
        scaled = cho_solve(self._factor, self._design.T @ target)
        return scaled * self._prior, (target - self._design @ scaled).reshape(asked.shape)

    def solve_above(self, asked: Array, lowest: Array) -> Array:
        """The best parameters within lower bounds."""
        free = self.solve(asked)[0] / self._prior
        if (free >= lowest / self._prior).all():
            return np.asarray(free * self._prior)
        root = np.triu(self._factor[0])
        bounded = lsq_linear(root, root @ free, (lowest / self._prior, np.inf), method="bvls")
        return np.asarray(bounded.x * self._prior)

    def evidence(self, asked: Array) -> float:
        """Twice the log probability of the data under this prior, up to a constant."""
        values, errors = self.solve(asked)
        complexity = 2 * np.log(np.diag(self._factor[0])).sum()
        return -float((errors**2).sum() + ((values / self._prior) ** 2).sum() + complexity)

    def covariance(self) -> Array:
        """Of the parameters, shape (P, P)."""
        scaled = cho_solve(self._factor, np.eye(len(self._prior)))
        return np.asarray(scaled * np.outer(self._prior, self._prior))

    def _whiten(self, rows: Array) -> Array:
        taps = self._taps.T if rows.ndim == 2 else self._taps.T[..., None]
        return np.asarray(
            sum(tap * self._data.earlier(rows, back) for back, tap in enumerate(taps))
        )


def _repetition(errors: Array) -> float:
    """How many rows are worth one independent row.

    A real robot's errors are mostly systematic, and come again whenever the motion does. Ten
    periods of one sine then teach no more than one, and the description must fill in the rest.
    """
    power, chance = (errors**2).sum(0) + 1e-18, 1.5 / np.sqrt(len(errors))
    lags = range(1, min(_LONGEST_ECHO, len(errors) // 2))
    echoes = [np.abs((errors[lag:] * errors[:-lag]).sum(0)) / power for lag in lags]
    echo = float(np.maximum(np.array(echoes) - chance, 0.0).sum()) / errors.shape[1]
    return float(1.5 + _ECHO_WEIGHT * echo)


def fit_physics(robot: Robot, data: Dataset, model: Model) -> Model:
    """Refit the parameters, timing and noise of a model; its network stays as it is."""
    physics = PhysicsLayer(robot)
    prior, described = prior_deviations(robot, physics), replace(model, values=0 * model.values)
    near = _descend(robot, data, model, prior)
    left = _share(near.noise, np.sqrt((data.error(physics, described) ** 2).mean(0)))
    if left < _STUCK and (np.abs(near.values) < _FAR * prior).all():
        return near
    # On a robot far from its description the errors are so systematic that the data counts for
    # little, and the fit stops short. So try again from where the data points.
    loose = model
    for _ in range(2):
        loose = _gauss_newton(robot, data, loose, _LOOSE * prior, steps=3)
        loose = replace(loose, timing=_best_timing(robot, data, loose, _LOOSE * prior))
    loose = _gauss_newton(robot, data, loose, _LOOSE * prior, steps=3)
    far = _gauss_newton(robot, data, loose, prior, steps=3)
    return far if _share(far.noise, near.noise) < _MUCH_BETTER else near


def _share(errors: Array, of: Array) -> float:
    """The geometric mean over the joints."""
    return float(np.exp(np.log(errors / (of + 1e-12)).mean()))


def _descend(robot: Robot, data: Dataset, model: Model, prior: Array) -> Model:
    for _ in range(2):
        model = _gauss_newton(robot, data, model, prior, steps=3)
        prior = choose_prior(robot, data, model)
        model = replace(model, timing=_best_timing(robot, data, model, prior))
    return _gauss_newton(robot, data, model, prior, steps=4)


def choose_prior(robot: Robot, data: Dataset, model: Model) -> Array:
    """Trust the description's masses as far as the data bears them out."""
    physics, asked = PhysicsLayer(robot), data.asked_effort(model.timing)
    priors = np.tile(prior_deviations(robot, physics), (len(_DISTRUST), 1))
    priors[:, physics.bodies] *= np.array(_DISTRUST)[:, None]
    evidence, rows = [], 0.0
    for prior in priors:
        problem = LinearProblem(robot, data, model, prior)
        evidence.append(problem.evidence(asked))
        rows = problem.independent_rows
    # Unmodelled effects also reward looser masses, and only the masses fix the motors' gain.
    margin = _DISTRUST_MARGIN * rows * np.arange(len(priors))
    return np.asarray(priors[np.argmax(evidence - margin)])


def _gauss_newton(robot: Robot, data: Dataset, model: Model, prior: Array, steps: int) -> Model:
    physics, asked = PhysicsLayer(robot), data.asked_effort(model.timing)
    floor = _LEAST_NOISE * effort_scale(robot)
    lowest = physics.lowest.copy()
    if robot.spec.command.kind == "effort":
        # Least squares on torque shrinks its errors by making the motors absurdly strong.
        lowest[physics.weakness] = _LEAST_WEAKNESS
    for _ in range(steps):
        problem = LinearProblem(robot, data, model, prior)
        values = problem.solve_above(asked, lowest)
        model = replace(model, values=values, covariance=problem.covariance())
        noise = np.sqrt((data.error(physics, model) ** 2).mean(0))
        model = replace(model, noise=np.hypot(noise, floor))
    return model


def _best_timing(robot: Robot, data: Dataset, model: Model, prior: Array) -> Timing:
    problem = LinearProblem(robot, data, model, prior)

    def misfit(timing: Timing) -> float:
        errors = problem.solve(data.asked_effort(timing))[1]
        return float(np.log((errors**2).sum(0) + 1e-12).sum())

    usual = candidate_timings(robot.period)
    coarse = min(usual, key=misfit)
    if coarse.delay == usual[-1].delay:
        coarse = min(later_timings(robot.period), key=misfit)
    lags = np.unique(np.maximum(coarse.lag + np.arange(-4, 5) * 0.001, 0.0).round(4))
    return min((Timing(coarse.delay, float(lag)) for lag in lags), key=misfit)

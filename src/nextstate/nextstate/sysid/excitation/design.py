"""Optimising a Fourier series for identification (Swevers et al. 1997)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.ticks import Cycle
from nextstate.policy.tracking.task import cycle_sines, random_sines
from nextstate.policy.tracking.workspace import blind_limit, home_problem
from nextstate.robot.collision.checker import CollisionChecker
from nextstate.robot.robot import Robot
from nextstate.sysid.excitation.checking import MOST_SHARE, CycleCheck, check_cycle
from nextstate.sysid.excitation.conditioning import BaseRegressor, sample
from nextstate.sysid.offline.support import is_legged

_HARMONICS, _POINTS = 5, 50
_ARM_PERIOD, _LEG_PERIOD = (
    5.0,
    2.0,
)  # s; a leg shows its rotors and its delay only near a gait's pace
_RANGE_SHARE = 0.85  # of the room between home and a joint limit
_SPEED_SHARE = 0.6  # of the velocity limit; the way in adds up to a quarter
_EFFORT_SHARE = 0.6  # of what holding the home pose leaves over
_PENALTY, _NUDGE = 10.0, 1e-5
_SHRINK, _SHRINKINGS = 0.9, 30
_SLOW_ITERATIONS = 25  # with distances between links, which take long
_TASKS = 9  # draws of the shipped task, of which the median is compared


@dataclass(frozen=True)
class Excitation:
    """A cycle that passed every check."""

    cycle: Cycle
    verdict: CycleCheck
    parameters: int  # columns of the base regressor
    condition: float
    task_condition: float  # of as many seconds of the shipped task


def design_cycle(
    robot: Robot,
    collision: CollisionChecker,
    amplitude: float,
    seed: int = 0,
    iterations: int = 150,
) -> Excitation:
    """The best cycle found that stays within ``amplitude`` (rad or m) of home."""
    if blocked := home_problem(robot, collision):
        raise InputError(blocked)
    problem = _Problem(robot, np.minimum(amplitude, blind_limit(robot, collision)))
    start = 0.08 * np.random.default_rng([seed, 0xE7C]).standard_normal(problem.shape)
    series = problem.solve(start, iterations, None)
    if max(collision.intrusion(pose) for pose in problem.motion(series)[0]) > -0.5:
        series = problem.solve(0.3 * start, min(iterations, _SLOW_ITERATIONS), collision)
    series = problem.within_range(series)
    for _ in range(_SHRINKINGS):
        cycle = problem.cycle(series)
        verdict = check_cycle(robot, cycle, collision)
        if not verdict.problem:
            return _judged(robot, problem.regressor, cycle, verdict)
        series = _SHRINK * series
    raise InputError(
        f"{robot.path}: even a small motion around home fails: {verdict.problem}. "
        "Choose another home, or correct the limits"
    )


def _judged(
    robot: Robot, regressor: BaseRegressor, cycle: Cycle, verdict: CycleCheck
) -> Excitation:
    times = np.linspace(0, cycle.period, 4 * _POINTS, endpoint=False)
    paths = [cycle_sines(cycle), *(random_sines(robot, seed) for seed in range(_TASKS))]
    ours, *tasks = (regressor.condition(sample(path, times)) for path in paths)
    return Excitation(cycle, verdict, len(regressor), ours, float(np.median(tasks)))


class _Problem:
    """A *series*, shape (1 + 2 H, J), holds the centre, sines and cosines in units of the reach."""

    def __init__(self, robot: Robot, amplitude: Array) -> None:
        self._robot, self.regressor = robot, BaseRegressor(robot)
        self._period = _LEG_PERIOD if is_legged(robot) else _ARM_PERIOD
        self.shape = (1 + 2 * _HARMONICS, len(robot.joints))
        self._room = _RANGE_SHARE * np.array([robot.home - robot.lower, robot.upper - robot.home])
        self._reach = np.minimum(self._room, amplitude)  # (2, J), down and up
        # A slow joint cannot use all of its range, and the optimiser needs units that it can.
        self._unit = np.minimum(self._reach.mean(axis=0), robot.max_velocity / 2)
        self._middle = (self._reach[1] - self._reach[0]) / 2 * self._unit / self._reach.mean(axis=0)
        holding = np.abs(robot.dynamics.gravity(robot.home)) / robot.max_effort
        self._most_effort = holding + _EFFORT_SHARE * np.maximum(MOST_SHARE - holding, 0.01)
        self._basis = _basis(_POINTS, self._period)

    def motion(self, series: Array) -> Array:
        """Shape (3, N, J)."""
        motion = self._basis @ (series * self._unit)
        motion[0] += self._robot.home
        return np.asarray(motion)

    def cycle(self, series: Array) -> Cycle:
        """In the robot's units."""
        rows = [tuple(row) for row in np.round(series * self._unit, 6).tolist()]
        center = tuple(np.round(self._robot.home + rows[0], 6).tolist())
        return Cycle(
            self._period, center, tuple(rows[1 : 1 + _HARMONICS]), tuple(rows[1 + _HARMONICS :])
        )

    def within_range(self, series: Array) -> Array:
        """Penalties leave a little excess, and see only some points. This takes it off."""
        away = _basis(40 * _POINTS, self._period)[0] @ (series * self._unit)
        low, high = away.min(axis=0), away.max(axis=0)
        new_low, new_high = (np.clip(end, -self._reach[0], self._reach[1]) for end in (low, high))
        factor = 0.999 * (new_high - new_low) / np.maximum(high - low, 1e-12)
        series = series * factor
        series[0] += (new_low + new_high - factor * (low + high)) / 2 / self._unit
        return np.asarray(series)

    def solve(self, start: Array, iterations: int, collision: CollisionChecker | None) -> Array:
        """A local optimum."""

        def cost(flat: Array) -> tuple[float, Array]:
            motion = self.motion(flat.reshape(self.shape))
            terms = [self._dynamics(motion), self._kinematics(motion)]
            terms += [_nearness(collision, motion)] if collision else []
            slopes = np.einsum("dnk,dnj->kj", self._basis, sum(slope for _, slope in terms))
            return sum(value for value, _ in terms), (slopes * self._unit).ravel()

        start = start.copy()
        start[0] += self._middle / self._unit
        options = {"maxiter": iterations, "maxfun": 2 * iterations}
        found = optimize.minimize(cost, start.ravel(), jac=True, method="L-BFGS-B", options=options)
        return np.asarray(found.x.reshape(self.shape))

    def _dynamics(self, motion: Array) -> tuple[float, Array]:
        """The log of the parameters' summed variance, less so of their summed information."""
        rows, effort = self.regressor.rows(motion)
        flat = rows.reshape(-1, rows.shape[2])
        information = flat.T @ flat + 1e-7 * np.eye(flat.shape[1])
        covariance = np.linalg.inv(information)
        variance, total = np.trace(covariance), np.trace(information)
        by_rows = rows / total - 2 * rows @ (covariance @ covariance) / variance
        excess = np.maximum(np.abs(effort) / self._most_effort - 1, 0)
        by_effort = 2 * _PENALTY * excess * np.sign(effort) / self._most_effort

        def linearised(moved: Array) -> Array:
            new_rows, new_effort = self.regressor.rows(moved)
            return np.asarray(
                np.einsum("njp,njp->n", by_rows, new_rows) + np.sum(by_effort * new_effort, axis=1)
            )

        value = np.log(variance) + np.log(total) / 2 + _PENALTY * np.sum(excess**2)
        return float(value), _slopes(linearised, motion, _NUDGE)

    def _kinematics(self, motion: Array) -> tuple[float, Array]:
        robot, slopes, value = self._robot, np.zeros_like(motion), 0.0
        away, braking = motion[0] - robot.home, robot.spec.safety.braking_time
        speed = _SPEED_SHARE * robot.max_velocity
        for of_position, of_velocity, (down, up), unit in (
            (1.0, 0.0, self._reach, self._unit),
            (1.0, braking, self._room, self._unit),
            (0.0, 1.0, (speed, speed), speed),
        ):
            signal = of_position * away + of_velocity * motion[1]
            excess = (signal - np.clip(signal, -down, up)) / unit
            value += _PENALTY * float(np.sum(excess**2))
            slopes[0] += 2 * _PENALTY * excess / unit * of_position
            slopes[1] += 2 * _PENALTY * excess / unit * of_velocity
        return value, slopes


def _nearness(collision: CollisionChecker, motion: Array) -> tuple[float, Array]:
    def penalty(poses: Array) -> Array:
        return np.array([(collision.intrusion(pose) + 1) ** 2 for pose in poses[0]])

    values, slopes = penalty(motion), np.zeros_like(motion)
    if (near := values > 1e-4).any():
        slopes[:1, near] = _slopes(penalty, motion[:1, near], 1e-3)
    return float(values.sum()), slopes


def _slopes(values: Callable[[Array], Array], motion: Array, nudge: float) -> Array:
    """Each point's value, shape (N,), depends on that point alone, so all are nudged at once."""
    slopes, here = np.zeros_like(motion), values(motion)
    for order, joint in np.ndindex(len(motion), motion.shape[2]):
        moved = motion.copy()
        moved[order, :, joint] += nudge
        slopes[order, :, joint] = (values(moved) - here) / nudge
    return slopes


def _basis(points: int, period: float) -> Array:
    """A series' position, velocity and acceleration over a period, shape (3, N, 1 + 2 H)."""
    rate = 2 * np.pi / period * np.arange(1, _HARMONICS + 1)
    wave = np.exp(1j * rate * np.linspace(0, period, points, endpoint=False)[:, None])
    waves = [wave * (1j * rate) ** order for order in range(3)]
    return np.array(
        [np.c_[np.full(points, order == 0), w.imag, w.real] for order, w in enumerate(waves)]
    )

"""A running regression on a floating robot's torque balance, and the changes that it can show."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nextstate.core.arrays import Array, is_finite
from nextstate.core.ticks import State, Timing
from nextstate.robot.robot import Robot
from nextstate.safety.detection.limbs import BalancesOnAnyGround, Limb
from nextstate.sim.floating.identified import tick_weights
from nextstate.sim.floating.terms import DRY, MOMENT, PAYLOAD, VISCOUS

_LATEST, _FINEST = 0.14, 0.008  # s, the longest delay that is fitted, and the least step
_SMOOTHING = 0.05  # s, of each of two low-pass filters
# Standard deviations of the prior. Those of torques are shares of each motor's limit.
_GAIN, _DAMPING, _DRY, _VISCOUS, _OFFSET = 0.3, 0.3, 0.01, 0.02, 0.02
_LOAD, _LEVER = 0.3, 0.3  # of the robot's mass, and of its height
_ADDED_DELAY = 0.02  # s

Kind = Literal["limb", "motor", "load", "delay"]


@dataclass(frozen=True)
class Hypothesis:
    """A way in which the robot may change. It moves the parameters along the columns of
    ``directions``, and its size is the step along the first alone."""

    kind: Kind
    joints: tuple[int, ...]
    directions: Array  # shape (F, D)


class LegRegression:
    """Rows ``[X y]`` of ``X @ parameters = y``, where the parameters are weights on commands of
    several ages, each motor's gain, the servos' damping, a load, friction and torque offsets.

    It takes nothing from online identification, which would follow the change that is looked for.
    """

    def __init__(self, robot: Robot, limbs: list[Limb]) -> None:
        self._robot, self._limbs = robot, limbs
        self._balances = BalancesOnAnyGround(robot, limbs)
        self._stride = max(round(_FINEST / robot.period), 1)  # ticks from one age to the next
        ages = math.ceil(_LATEST / (self._stride * robot.period)) + 1
        timings = [Timing(age * self._stride) for age in range(ages)]
        self._by_age = np.array([tick_weights(timing, robot.period) for timing in timings])
        joints, mass = len(robot.joints), robot.scene.mass
        self._ages, self._gains = slice(0, ages), slice(ages, ages + joints)
        self._load = slice(self._gains.stop, self._gains.stop + MOMENT.stop)
        terms = np.zeros(VISCOUS + 1)
        terms[PAYLOAD], terms[MOMENT] = _LOAD * mass, _LOAD * mass * _LEVER * robot.scene.height
        terms[DRY], terms[VISCOUS] = _DRY, _VISCOUS
        prior = np.r_[np.ones(ages), [_GAIN] * joints, terms, _DAMPING, _OFFSET * robot.max_effort]
        self.size = len(prior) + 1
        self._precision = np.diag(prior**-2.0)
        self._correlated = 2 * _SMOOTHING / robot.period  # ticks that count as one
        self._share = -math.expm1(-robot.period / _SMOOTHING)
        self.restart()

    def restart(self) -> None:
        """Empty the filters, and know nothing of the timing."""
        self._filtered = np.zeros((2, self._robot.scene.model.nv, self.size))
        self._acting = np.eye(len(self._by_age))[0]  # weights on the ages, which sum to 1

    def rows(self, before: State, after: State, commands: Array) -> Array | None:
        """One tick's, low-passed, shape (V, F + 1). ``commands`` (H, J) are newest first."""
        robot, balance = self._robot, self._balances.over(before, after)
        asked = robot.servo.gain * self._by_age.dot(commands) - balance.restoring
        asked = asked.clip(-robot.max_effort, robot.max_effort)
        moves = balance.actuation
        parts = (
            moves.dot(asked.T),
            moves * self._acting.dot(asked),
            -balance.terms[:, : VISCOUS + 1],
            moves.dot(balance.damping)[:, None],
            moves,
            balance.needed[:, None],
        )
        if not is_finite((rows := np.hstack(parts)).ravel()):
            return None
        first, second = self._filtered
        first += self._share * (rows - first)
        second += self._share * (first - second)
        return np.array(second)

    def fit(self, gram: Array, ticks: float) -> tuple[Array, float]:
        """The parameters for some ticks' Gram matrix, and the squared error left on each tick."""
        noise = 1e-2 * gram[-1, -1] / ticks + 1e-12
        for _ in range(2):
            normal = gram[:-1, :-1] + self._correlated * noise * self._precision
            values = np.linalg.solve(normal, gram[:-1, -1])
            noise = float(squared_error(gram, values)) / ticks + 1e-12
        if (total := values[self._ages].sum()) > _GAIN:
            self._acting = values[self._ages] / total
        return values, noise

    def motor_gains(self, values: Array) -> Array:
        """Shape (J,)."""
        return np.asarray(values[self._ages].sum() + values[self._gains])

    def deviation(self, gram: Array, noise: float, weights: Array) -> float:
        """The standard deviation of ``weights @ motor_gains`` in a fit that left this noise."""
        direction = np.zeros(self.size - 1)
        direction[self._ages], direction[self._gains] = weights.sum(), weights
        information = gram[:-1, :-1] / (self._correlated * noise) + self._precision
        return math.sqrt(max(direction.dot(np.linalg.solve(information, direction)), 0.0))

    def workloads(self, gram: Array) -> Array:
        """How much of the balance each motor carried, shape (J,)."""
        return np.asarray(gram.diagonal()[self._gains])

    def hypotheses(self, values: Array) -> list[Hypothesis]:
        """A step of -0.5 halves the motors' strength, and one of 1 adds 20 ms of delay."""
        unit = np.eye(len(values))
        motors = unit[:, self._gains] * self.motor_gains(values)
        ages, spacing = values[self._ages], self._stride * self._robot.period
        shift = max(round(_ADDED_DELAY / spacing), 1)
        older = np.minimum(np.arange(len(ages)) + shift, len(ages) - 1)
        later = (unit[:, older] - unit[:, self._ages]).dot(ages) * _ADDED_DELAY / (shift * spacing)

        def together(joints: tuple[int, ...]) -> Array:
            return np.asarray(motors[:, joints].sum(1, keepdims=True))

        every = tuple(range(motors.shape[1]))
        return [
            *(Hypothesis("limb", limb.joints, together(limb.joints)) for limb in self._limbs),
            *(Hypothesis("motor", (joint,), motors[:, joint, None]) for joint in every),
            Hypothesis("load", (), np.hstack([together(every), unit[:, self._load]])),
            Hypothesis("delay", (), later[:, None]),
        ]


def squared_error(grams: Array, values: Array) -> Array:
    """That parameters leave in Gram matrices of shape (..., F + 1, F + 1)."""
    error = np.append(-values, 1.0)
    return np.asarray(grams.dot(error).dot(error))

"""Trusting a floating robot's predicted motion as far as such predictions have come true."""

import math
from collections import deque

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import Base, State
from nextstate.robot.robot import Robot
from nextstate.sim.motor import history_length

_MEMORY = 0.3  # s
_USELESS, _SOUND = 0.2, 0.7  # the share of a predicted change that comes true
_NOISE, _SURPRISE = 2.0, 4.0  # a miss's energy over the usual one
_MOST_RESISTED = 1.5  # times the last miss
_ORIENTATION = slice(3, 7)


class PredictionSkill:
    """Regresses the change that happened on the one that was predicted, for each kind of signal.

    A walking robot does as predicted. For one that stands, the simulator mostly turns the sensors'
    noise into contact forces that never come, and the policy is better off with the measurement.
    """

    def __init__(self, robot: Robot) -> None:
        joints = len(robot.joints)
        self._sizes = np.array([3, 4, 3, 3, joints, joints])  # of the parts of a row
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._kept = math.exp(-robot.period / _MEMORY)
        self._agreement, self._power = np.zeros((2, len(self._sizes)))
        self._resistance = _Resistance(robot, self._kept)
        # Each tick's measured row and predicted change, newest first.
        self._recent: deque[tuple[Array, Array]] = deque(maxlen=history_length(robot.period))

    def interrupt(self) -> None:
        """A tick has passed without a prediction."""
        self._recent.clear()

    def weighted(self, measured: State, predicted: State, ticks: float, trust: float) -> State:
        """A state between the two, which lie ``ticks`` apart. ``trust`` scales the whole way."""
        row = _row(measured, self._recent[0][0] if self._recent else None)
        change = _row(predicted, row) - row
        if not np.isfinite(change).all():
            self.interrupt()
            return measured
        miss = self._score(row, ticks)
        self._recent.appendleft((row, change))
        if resisted := miss is not None and self._resistance.share(change, miss):
            change = change + resisted * miss
        slope = (self._agreement + 1e-18) / (self._power + 1e-18)
        shares = trust * ((slope - _USELESS) / (_SOUND - _USELESS)).clip(0.0, 1.0)
        if shares.min() == 1.0 and not resisted:
            return predicted
        row = row + shares.repeat(self._sizes) * change
        row[_ORIENTATION] /= math.hypot(*row[_ORIENTATION].tolist())
        position, velocity = row[Base.SIZE :].reshape(2, -1)
        return State(position, velocity, Base.of(row[: Base.SIZE]))

    def _score(self, row: Array, ticks: float) -> Array | None:
        """Returns what happened beyond the prediction for now, if there was one."""
        age = math.ceil(ticks)
        if len(self._recent) < age:
            return None
        then, predicted = self._recent[age - 1]
        happened = row + (age - ticks) * (self._recent[0][0] - row) - then
        agreement, power = np.add.reduceat(predicted * [happened, predicted], self._starts, axis=1)
        self._agreement = self._kept * self._agreement + agreement
        self._power = self._kept * self._power + power
        return np.asarray(happened - predicted)


class _Resistance:
    """What the simulator does not know of, such as a step's face, and has just held the robot back.

    The simulator would swing a blocked foot on, and hide the stumble from the policy. The miss of
    the last prediction lies along the obstacle's impulse, so the next one gives way along that, as
    to a contact: until it no longer pushes into it.
    """

    def __init__(self, robot: Robot, kept: float) -> None:
        self._inertia, self._rate = robot.inertia, 1 - kept
        self._usual = 0.0  # a miss's kinetic energy, near the median of the recent ones

    def share(self, change: Array, miss: Array) -> float:
        """How much of the row ``miss`` to add to a predicted change."""
        velocities = slice(-len(self._inertia), None)
        impulse = self._inertia * miss[velocities]
        energy = float(impulse.dot(miss[velocities])) + 1e-18
        ratio = energy / (self._usual or energy)
        self._usual = energy / ratio * min(max(ratio, 1 / math.e), math.e) ** self._rate
        is_real = min(max((ratio - _NOISE) / (_SURPRISE - _NOISE), 0.0), 1.0)
        pushing = -float(impulse.dot(change[velocities])) / energy
        return is_real * min(max(pushing, 0.0), _MOST_RESISTED)


def _row(state: State, near: Array | None) -> Array:
    """With the quaternion's sign chosen to lie near another row's."""
    row = np.concatenate([state.floating_base.row(), state.position, state.velocity])
    if near is not None and row[_ORIENTATION].dot(near[_ORIENTATION]) < 0:
        row[_ORIENTATION] *= -1
    return row

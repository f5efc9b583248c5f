"""Keeping a floating robot's corrected command about as smooth as the policy's own."""

import math

import numpy as np

from nextstate.core.arrays import Array, clip
from nextstate.robot.robot import Robot

# Times direct's jitter. The promise of 1.5 also has to cover the livelier gait that comes back.
_ON_SERVOS, _ON_TORQUE = 1.12, 1.25
_MEMORY = 0.25  # s
_SLEW_TIME = 0.1  # s
_KEPT = np.array([0.0, 0.3, 0.5, 0.65, 0.8, 0.9])  # of each low-pass filter's state, on each tick
_LEADS = 1 - _KEPT / _KEPT[-1]  # the share of a lead that goes with each filter
_SMALL = (0.04, 0.12)  # a correction's torque over the policy's, from ignored to applied
_SIZE_MEMORY, _HEADROOM_MEMORY = 0.5, 2.0  # s
_WITHHELD = (0.05, 0.15)  # of a correction's square, from where it fades to where it is gone


def ramp(value: float, low: float, high: float) -> float:
    """0 up to ``low``, and 1 from ``high`` on."""
    return min(max((value - low) / (high - low), 0.0), 1.0)


class Jitter:
    """The running mean square of the second difference of several commands."""

    def __init__(self, period: float, count: int) -> None:
        self._share = -math.expm1(-period / _MEMORY)
        self._recent: list[Array] = []
        self.power: Array = np.zeros(count)
        self.latest: Array = np.zeros(count)  # the last tick's alone

    def update(self, commands: Array) -> None:
        """Shape (count, J)."""
        self._recent = recent = [commands, *self._recent[:2]]
        if len(recent) == 3:
            bend = recent[0] - 2 * recent[1] + recent[2]
            self.latest = (bend * bend).sum(1)
            self.power = self.power + self._share * (self.latest - self.power)


class CorrectionBudget:
    """Passes a correction through the fastest of a bank of low-pass filters that is smooth enough.

    Its slow part carries the load and makes up for weak motors, and costs no jitter. A correction
    that is small beside the policy's torque is left out: policies are trained to reject that much.
    No more may be: a delay lifts a weak leg higher, so a robot that loses only the delay trips.
    """

    def __init__(self, robot: Robot) -> None:
        period, self._servo_gain = robot.period, robot.servo.gain
        self._allowed = _ON_TORQUE if robot.servo.is_identity else _ON_SERVOS
        self._slew = -math.expm1(-period / _SLEW_TIME)
        self._size_kept = math.exp(-period / _SIZE_MEMORY)
        self._jitter = Jitter(period, len(_KEPT) + 1)
        self._filtered = np.zeros((len(_KEPT), len(robot.joints)))
        self._level = 0.0  # an index into the bank
        self._squares = np.zeros(3)  # of the torques of the correction, the lead and the action

    def allowed(
        self, correction: Array, lead: Array, action: Array, direct: Array, torque: Array
    ) -> Array:
        """What to add to the action, whose torque is ``torque``. ``lead`` offsets a lag."""
        self._filtered = correction + _KEPT[:, None] * (self._filtered - correction)
        torques = np.array([self._servo_gain * correction, self._servo_gain * lead, torque])
        self._squares = self._size_kept * self._squares + (torques * torques).sum(1)
        size, lead_size, whole = np.sqrt(self._squares + 1e-24).tolist()
        worth = ramp(size / whole, *_SMALL)
        options = worth * self._filtered + ramp(lead_size / whole, *_SMALL) * _LEADS[:, None] * lead
        self._jitter.update(np.concatenate([action + options, direct[None]]))
        self._level += self._slew * (self._fastest() - self._level)
        index = min(int(self._level), len(_KEPT) - 2)
        return np.asarray(
            options[index] + (self._level - index) * (options[index + 1] - options[index])
        )

    def _fastest(self) -> float:
        *powers, direct = self._jitter.power.tolist()
        most = self._allowed**2 * direct
        for index, power in enumerate(powers):
            if power <= most:
                return index and index - (most - power) / (powers[index - 1] - power)
        return len(powers) - 1


class Headroom:
    """Withdraws a correction of which the motors' limits cut off much.

    Its torques only make sense together. The part that is left can unbalance the robot.
    """

    def __init__(self, robot: Robot) -> None:
        self._limit = robot.max_effort
        self._kept = math.exp(-robot.period / _HEADROOM_MEMORY)
        self._wanted = self._withheld = 0.0

    def share(self, torque: Array, added: Array) -> float:
        """How much of ``added`` to apply on top of a torque."""
        before, after = clip(np.array([torque, torque + added]), -self._limit, self._limit)
        withheld = added - (after - before)
        self._wanted = self._kept * self._wanted + added.dot(added)
        self._withheld = self._kept * self._withheld + withheld.dot(withheld)
        return 1 - ramp(self._withheld / (self._wanted + 1e-12), *_WITHHELD)

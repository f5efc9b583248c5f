"""Withdrawing corrections that do harm: too much jitter, an oscillation, or a loss to direct."""

import math

import numpy as np

from nextstate.arrays import Array
from nextstate.control.oscillation import GROWING, Oscillations
from nextstate.ticks import Layers, Restraint

LEAST_BANDWIDTH = 0.3  # share of the usual
_JITTER_ALLOWED = 1.25  # times direct's; the promise of 1.5 has to cover transients too
_JITTER_MEMORY, _JITTER_RATE = 0.5, 3.0  # s; 1/s for each unit of log excess
_LONGEST_DEBT = 2.0  # times the budget that is remembered, so that one jolt is soon forgotten
_ERROR_MEMORY = 0.4  # s
_LOSS = 1.25  # times direct's error
_WITHDRAWAL_TIME, _RETURN_TIME = 0.4, 2.0  # s from full authority to none, and back
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0  # s before another try; it doubles after each failure
_REFLEX_TIME = 0.05  # s in which the fast part is withdrawn
_SLOW_CORNER = 3.0  # rad/s, below which the rest lies
_DYING = 0.9  # of the last swing
_CUT, _CEILING_RETURN_TIME = 0.7, 10.0  # of the bandwidth, for each swing; s


class JitterBudget:
    """Finds the share of bandwidth at which commands are about as smooth as direct's."""

    def __init__(self, period: float) -> None:
        self._period = period
        self._recent: list[Array] = []
        self._power = np.zeros(2)
        self.share = 1.0

    def update(self, command: Array, direct: Array, allowance: float) -> None:
        """Jitter is the rms second difference. Up to ``allowance`` of it is always acceptable."""
        self._recent = recent = [np.array([command, direct]), *self._recent[:2]]
        if len(recent) < 3:
            return
        power = np.square(recent[0] - 2 * recent[1] + recent[2]).mean(1)
        self._power += self._period / _JITTER_MEMORY * (power - self._power)
        ours, theirs = np.sqrt(self._power).tolist()
        budget = max(_JITTER_ALLOWED * theirs, allowance) + 1e-12
        self._power[0] = min(ours, _LONGEST_DEBT * budget) ** 2
        excess = math.log((ours + 1e-12) / budget)
        step = _JITTER_RATE * self._period * min(max(excess, -0.7), 1.0)
        self.share = min(max(self.share * math.exp(-step), LEAST_BANDWIDTH), 1.0)


class Authority:
    """Falls while there is a fault, and returns after a pause that grows with each one."""

    def __init__(self, period: float, withdrawal_time: float = _WITHDRAWAL_TIME) -> None:
        self._period, self._fall = period, period / withdrawal_time
        self._pause, self._quiet = _FIRST_PAUSE / 2, math.inf
        self.level, self.reason = 1.0, ""

    def update(self, fault: str | None) -> None:
        """One tick, with what is wrong, if anything."""
        if fault:
            if self._quiet > self._pause:
                self._pause = min(2 * self._pause, _LONGEST_PAUSE)
            self._quiet, self.reason = 0.0, fault
            self.level = max(self.level - self._fall, 0.0)
            return
        self._quiet += self._period
        if self._quiet > self._pause:
            self.level = min(self.level + self._period / _RETURN_TIME, 1.0)
        if self._quiet > _LONGEST_PAUSE + self._pause:
            self._pause = _FIRST_PAUSE / 2


class Backoff:
    """Compares the tracking error with the one that direct would have had, and retreats in steps.

    Jitter and oscillation cost bandwidth. An oscillation that grows or lasts costs the fast part
    of the corrections, which leaves the policy's own feedback with the load still carried. A loss,
    or an oscillation that outlasts that, costs the rest.
    """

    def __init__(self, joints: tuple[str, ...], period: float) -> None:
        self._joints, self._period = joints, period
        self._jitter, self._oscillations = JitterBudget(period), Oscillations(len(joints), period)
        self._whole, self._fast = Authority(period), Authority(period, _REFLEX_TIME)
        self._slow_correction = np.zeros(len(joints))
        self._power = np.zeros(2)  # of our error, then of direct's
        self._faults = np.zeros(2)  # s for which the whole and the fast part are still at fault
        self._ceiling, self._oscillation = 1.0, ""
        self.restraint = Restraint()

    def apply(self, correction: Array) -> Array:
        """The part of a correction that is to be sent."""
        slow = self._slow_correction
        slow += _SLOW_CORNER * self._period * (correction - slow)
        if self.restraint.authority == 1.0:
            return correction
        return self._whole.level * (slow + self._fast.level * (correction - slow))

    def judge_commands(self, command: Array, direct: Array, allowance: float) -> None:
        """As ``JitterBudget.update``."""
        self._jitter.update(command, direct, allowance)

    def judge_errors(self, error: Array, direct_error: Array, noise: Array) -> None:
        """``noise`` is the error that the sensors alone would cause. All have shape (J,)."""
        period, errors = self._period, np.array([error, direct_error])
        self._power += period / _ERROR_MEMORY * ((errors * errors).sum(1) - self._power)
        self._ceiling = min(self._ceiling + period / _CEILING_RETURN_TIME, 1.0)
        self._faults -= period
        if swing := self._oscillations.update(errors, noise):
            self._on_swing(*swing)
        whole, fast = (self._oscillation if left > 0 else None for left in self._faults.tolist())
        if self._power[0] > _LOSS**2 * self._power[1] + noise.dot(noise):
            whole = whole or "the corrections track worse than the policy alone"
        self._whole.update(whole)
        self._fast.update(fast)
        authority = self._whole.level * self._fast.level
        self.restraint = Restraint(authority, min(self._jitter.share, self._ceiling))

    def describe(self) -> str:
        """For ``watch``."""
        if (level := self._whole.level) < 1:
            return f"backing off to {100 * level:.0f} %: {self._whole.reason}"
        if (level := self._fast.level) < 1:
            return f"backing off to {100 * level:.0f} % of fast corrections: {self._fast.reason}"
        if self._ceiling < min(self._jitter.share, 0.9):
            return f"backing off to {100 * self._ceiling:.0f} % of bandwidth: {self._oscillation}"
        if self._jitter.share < 0.9:
            return f"on, at {100 * self._jitter.share:.0f} % of bandwidth to keep commands smooth"
        return "on"

    def _on_swing(self, joint: int, growth: float) -> None:
        self._oscillation = f"{self._joints[joint]} oscillates"
        share = min(self._ceiling, self._jitter.share) * _CUT
        self._ceiling = max(share, LEAST_BANDWIDTH)
        if self._fast.level == 0 and self._faults[1] < 0 and growth > _DYING:
            self._faults[0] = _WITHDRAWAL_TIME / 2
        elif share < LEAST_BANDWIDTH or growth > GROWING:
            self._faults[1] = max(self._faults[1], 2 * _REFLEX_TIME)


def describe_idle(layers: Layers, is_dropped: bool) -> str | None:
    """For ``watch``, if nothing is corrected."""
    if not layers.any:
        return "off"
    return "off: in training, no layer of this model beat the policy alone" if is_dropped else None

"""Withdrawing corrections that do harm: too much jitter, an oscillation, or a loss to direct."""

import math
from collections import deque

import numpy as np

from nextstate.control.oscillation import GROWING, Oscillations
from nextstate.core.arrays import Array
from nextstate.core.kernels import Vector, kernel
from nextstate.core.ticks import Layers, Restraint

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
_EASING_TIME = 1.0  # s
_OUTGROWN = 4.0  # an error this many times that of the last loss is worth another try at once
_WORSE = 1.1  # times the last swing
_LOSING = "the corrections track worse than the policy alone"
_CUT, _CEILING_RETURN_TIME = 0.7, 10.0  # of the bandwidth, for each swing; s


class JitterBudget:
    """Finds the share of bandwidth at which commands are about as smooth as direct's."""

    def __init__(self, period: float) -> None:
        self._period = period
        self._ours: deque[Array] = deque(maxlen=3)
        self._theirs: deque[Array] = deque(maxlen=3)
        self._our_power = self._their_power = 0.0
        self.share = 1.0

    def update(self, command: Array, direct: Array, allowance: float) -> None:
        """Jitter is the rms second difference. Up to ``allowance`` of it is always acceptable."""
        self._ours.append(command)
        self._theirs.append(direct)
        if len(self._ours) < 3:
            return
        share = self._period / _JITTER_MEMORY
        self._our_power += share * (_roughness(*self._ours) - self._our_power)
        self._their_power += share * (_roughness(*self._theirs) - self._their_power)
        ours = math.sqrt(self._our_power)
        budget = max(_JITTER_ALLOWED * math.sqrt(self._their_power), allowance) + 1e-12
        self._our_power = min(ours, _LONGEST_DEBT * budget) ** 2
        excess = math.log((ours + 1e-12) / budget)
        step = _JITTER_RATE * self._period * min(max(excess, -0.7), 1.0)
        self.share = min(max(self.share * math.exp(-step), LEAST_BANDWIDTH), 1.0)


class Authority:
    """Falls while there is a fault, and returns after a pause that grows with each one."""

    def __init__(self, period: float, withdrawal_time: float = _WITHDRAWAL_TIME) -> None:
        self._period, self._fall = period, period / withdrawal_time
        self._pause, self._quiet = _FIRST_PAUSE / 2, math.inf
        self.level, self.reason = 1.0, ""

    def resume(self) -> None:
        """End the pause."""
        self._quiet = max(self._quiet, self._pause)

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
    of the corrections, which leaves the policy's own feedback with the load still carried. A loss
    costs the rest.
    """

    def __init__(self, joints: tuple[str, ...], period: float, eased: float) -> None:
        self._joints, self._period = joints, period
        self.eased = eased  # how far the corrections have come in, from 0 to 1
        self._jitter, self._oscillations = JitterBudget(period), Oscillations(len(joints), period)
        self._whole, self._fast = Authority(period), Authority(period, _REFLEX_TIME)
        self._slow_correction: Array | None = None
        self._our_power = self._their_power = 0.0  # of our error, and of direct's
        self._lost_at = math.inf  # the power of our error when it was last the larger
        self._fault_time = 0.0  # s for which the fast part is still at fault
        self._ceiling, self._oscillation = 1.0, ""
        self.restraint = Restraint(eased)

    @property
    def _fast_share(self) -> float:
        return min(self._fast.level, self.eased)

    def ease_in(self, confidence: float) -> None:
        """Raise the loop's gain no further than the evidence allows, and gradually, so that a
        wrong model shows as a mild oscillation."""
        self.eased = min(self.eased + self._period / _EASING_TIME, confidence)

    def apply(self, correction: Array, open_loop: Array | float) -> Array:
        """What to send of a correction. Its ``open_loop`` part cannot oscillate, and is not cut."""
        rest = correction - open_loop
        slow = rest if self._slow_correction is None else self._slow_correction
        self._slow_correction = slow = slow + _SLOW_CORNER * self._period * (rest - slow)
        if self.restraint.authority == 1.0:
            return correction
        return self._whole.level * (open_loop + slow + self._fast_share * (rest - slow))

    def judge_commands(self, command: Array, direct: Array, allowance: float) -> None:
        """As ``JitterBudget.update``."""
        self._jitter.update(command, direct, allowance)

    def judge_errors(self, error: Array, direct_error: Array, noise: Array, wander: Array) -> None:
        """The last two are as for ``Oscillations.update``. All have shape (J,)."""
        period, errors = self._period, np.array([error, direct_error])
        share, floor = period / _ERROR_MEMORY, noise + wander
        self._our_power += share * (float(error.dot(error)) - self._our_power)
        self._their_power += share * (float(direct_error.dot(direct_error)) - self._their_power)
        self._ceiling = min(self._ceiling + period / _CEILING_RETURN_TIME, 1.0)
        self._fault_time -= period
        if swing := self._oscillations.update(errors, noise, wander):
            self._on_swing(*swing)
        is_losing = self._our_power > _LOSS**2 * self._their_power + floor.dot(floor)
        if is_losing:
            self._lost_at = self._our_power
        elif self._our_power > _OUTGROWN**2 * self._lost_at:
            self._whole.resume()
        self._whole.update(_LOSING if is_losing else None)
        self._fast.update(self._oscillation if self._fault_time > 0 else None)
        authority = self._whole.level * self._fast_share
        self.restraint = Restraint(authority, min(self._jitter.share, self._ceiling))

    def describe(self) -> str:
        """For ``watch``."""
        if (level := self._whole.level) < 1:
            return f"backing off to {100 * level:.0f} %: {self._whole.reason}"
        if (level := self._fast.level) < 1:
            return f"backing off to {100 * level:.0f} % of fast corrections: {self._fast.reason}"
        if self._ceiling < min(self._jitter.share, 0.9):
            return f"backing off to {100 * self._ceiling:.0f} % of bandwidth: {self._oscillation}"
        if self.eased < 0.9:
            return f"on, with {100 * self.eased:.0f} % of fast corrections until the delay is known"
        if self._jitter.share < 0.9:
            return f"on, at {100 * self._jitter.share:.0f} % of bandwidth to keep commands smooth"
        return "on"

    def _on_swing(self, joint: int, growth: float) -> None:
        """Without the fast part, an oscillation is the policy's own, which that part may damp."""
        if self._fast_share == 0 or (self._fast.level < 1 and growth < _WORSE):
            return
        self._oscillation = f"{self._joints[joint]} oscillates"
        share = min(self._ceiling, self._jitter.share) * _CUT
        self._ceiling = max(share, LEAST_BANDWIDTH)
        if share < LEAST_BANDWIDTH or growth > GROWING:
            self._fault_time = 2 * _REFLEX_TIME


def describe_idle(layers: Layers, is_dropped: bool) -> str | None:
    """For ``watch``, if nothing is corrected."""
    if not layers.any:
        return "off"
    return "off: in training, no layer of this model beat the policy alone" if is_dropped else None


@kernel
def _roughness(first: Vector, second: Vector, third: Vector) -> float:
    """The mean square of the second difference."""
    total = 0.0
    for j in range(len(first)):
        total += (first[j] - 2 * second[j] + third[j]) ** 2
    return total / len(first)

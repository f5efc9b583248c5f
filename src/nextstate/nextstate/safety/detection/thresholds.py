"""How large each error signal gets when all is well, learned while the robot runs.

Errors are far from normal: backlash, friction and new poses give rare large ones. So a signal's
range is a multiple of the largest that it has lately been, and not of its standard deviation.
"""

import math
from collections import deque

import numpy as np

from nextstate.control.calibration import Calibration
from nextstate.control.physics import PhysicsLayer
from nextstate.control.prior import effort_scale, prior
from nextstate.core.arrays import Array, clip
from nextstate.robot.robot import Robot
from nextstate.safety.detection.signals import DELAY, JUMP, SIGNALS, Signals

# Times the peak, for each signal. Gears that cross their play end it with a knock of any size.
_MARGINS = np.array([[7.0], [4.0], [4.0], [3.0]])
_STICTION_MARGIN = 1.75  # breaking away takes more than sliding does
_BLOCK = 0.2  # s between updates
_BLOCKS_WAITING = 2  # a change that takes this long to grow must not widen its own range
# A joint's experience is the time for which it has moved, in s. Peaks fade as a power of it, so the
# large errors of the first seconds soon go, and later ones stay for minutes.
_FADING, _LEAST_EXPERIENCE, _MOST_EXPERIENCE = 1.5, 1.0, 300.0
_HALF_SURE = 5.0  # s of experience at which the margins, and the pace of fading, are doubled
_TRAINED = 20.0  # s of experience that a trained model is worth, beside its held-out data
_STILL, _MOVING = 0.02, 0.2  # rad/s from which time starts to count, and at which it counts fully
_SLOW = 0.1  # rad/s; differences between lower speeds do not matter
_LEAST_TORQUE = 0.01  # of a joint's typical torque
_LEAST_FRICTION = 0.1  # of its dry friction, which backlash and a reversal switch on and off
_LEAST_JUMP, _LEAST_EVIDENCE = 1e-3, 0.021  # rad or m; s
_FIRST_JUMP, _FIRST_EVIDENCE = 2e-3, 0.15


def least_peaks(robot: Robot) -> Array:
    """What exact sensors are credited with, shape (C, J)."""
    least = np.tile(_LEAST_TORQUE * effort_scale(robot), (len(SIGNALS), 1))
    least[JUMP], least[DELAY] = _LEAST_JUMP, _LEAST_EVIDENCE
    return least


class Thresholds:
    """A calibration, if there is one, is where they start."""

    def __init__(
        self, robot: Robot, physics: PhysicsLayer, calibration: Calibration | None
    ) -> None:
        self._robot, self._calibration = robot, calibration
        self._least = least_peaks(robot)
        self._length = max(round(_BLOCK / robot.period), 1)
        if calibration:
            self._first = np.array([*calibration.scales[-len(SIGNALS) :], robot.max_velocity])
            if calibration.covariance is None:  # the unit in which that row is measured
                self._first[DELAY] = _LEAST_EVIDENCE
        else:  # any friction that identification thinks possible, and no speed
            friction = prior(robot, physics)[1][physics.dry_friction]
            self._first = np.array([friction] * len(SIGNALS) + [0 * friction])
            self._first[JUMP], self._first[DELAY] = _FIRST_JUMP, _FIRST_EVIDENCE
        self.forget()

    def forget(self) -> None:
        """Drop all that was learned."""
        stored = self._calibration
        seconds = _TRAINED + stored.seconds if stored else _LEAST_EXPERIENCE
        self.experience = np.full(len(self._robot.joints), min(seconds, _MOST_EXPERIENCE))
        self._peaks = self._first.copy()  # shape (C + 1, J), with the speed last
        self._stored_share = 1.0 if stored else 0.0
        self._floor = self._least.copy()
        self._set_limits()
        self.skip()

    def skip(self) -> None:
        """Learn nothing from the last moments."""
        self._waiting: deque[tuple[Array, Array]] = deque()
        self._block: list[Signals] = []

    def widen(self) -> None:
        """The robot has changed, and its estimate is young again."""
        self.experience, self._stored_share = np.minimum(self.experience, _HALF_SURE), 0.0
        self._set_limits()

    def accept(self, signals: list[Signals]) -> None:
        """Take these as ordinary."""
        self._peaks = np.maximum(self._peaks, peaks(signals))
        self.widen()

    def limits(self, signals: Signals) -> Array:
        """For one tick's signals, shape (C, J). Errors grow with speeds that were never seen."""
        haste = max(1.0, *((signals.speed + _SLOW) / self._fastest).tolist())
        limits: Array = haste * self._limits + _STICTION_MARGIN * signals.stiction
        return limits

    def learn(self, signals: Signals) -> None:
        """Take a tick on which all seems well."""
        block = self._block
        block.append(signals)
        if len(block) <= self._length:
            return
        seconds = self._length * self._robot.period
        speed = np.abs(signals.position - block[0].position) / seconds
        self._waiting.append((peaks(block), seconds * clip((speed - _STILL) / _MOVING, 0.0, 1.0)))
        self._block = [signals]
        if len(self._waiting) >= _BLOCKS_WAITING:
            latest, moved = self._waiting.popleft()
            fading = _FADING * (1 + _HALF_SURE / self.experience) / self.experience
            self._peaks = np.maximum(self._peaks * np.exp(-fading * moved), latest)
            self.experience = np.minimum(self.experience + moved, _MOST_EXPERIENCE)
            self._floor[:JUMP] = np.maximum(self._least[:JUMP], _LEAST_FRICTION * signals.friction)
            self._stored_share *= math.exp(-seconds / _TRAINED)
            self._set_limits()

    def _set_limits(self) -> None:
        # A calibration is known to be of a healthy robot, so what is seen later takes over slowly.
        usual = self._peaks + self._stored_share * (self._first - self._peaks)
        margins = _MARGINS * (1 + _HALF_SURE / self.experience)
        self._limits, self._fastest = (
            margins * np.maximum(usual[:-1], self._floor),
            usual[-1] + _SLOW,
        )


def peaks(signals: list[Signals]) -> Array:
    """The largest of each signal beyond its stiction, and then of the speed. Shape (C + 1, J)."""
    sizes = np.array([each.sizes for each in signals]) - [each.stiction for each in signals]
    return np.vstack([sizes.max(0), np.max([each.speed for each in signals], axis=0)])

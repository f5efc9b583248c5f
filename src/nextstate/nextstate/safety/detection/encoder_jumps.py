"""A walker's encoder that slips, seen as motion which its own velocities do not account for."""

import math

import numpy as np

from nextstate.core.ticks import Measurement
from nextstate.robot.robot import Robot
from nextstate.safety.alarm import Alarm

_LEAST = 0.1  # rad
_MARGIN = 3.0  # times the joint's own recent peak
_JITTER = 0.25  # of a period, by which a stamp may be off
_MEMORY, _WARM_UP = 30.0, 2.0  # s of walking


class EncoderJumps:
    """A foot may land anywhere in a tick, so any speed between those at its ends is allowed."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self._kept = math.exp(-robot.period / _MEMORY)
        self._usual, self._seconds = np.zeros(len(robot.joints)), 0.0
        self.level = 0.0  # of the last tick; above 1 is a jump

    def observe(self, before: Measurement, after: Measurement) -> Alarm | None:
        """Take two measurements that are a tick apart."""
        robot, seconds = self._robot, after.stamp - before.stamp
        first, last = before.state.velocity, after.state.velocity
        slip = after.state.position - before.state.position - seconds * (first + last) / 2
        swerve = seconds * np.abs(last - first) / 2
        excess = np.nan_to_num(np.abs(slip) - swerve - _JITTER * seconds * np.abs(last + first) / 2)
        levels = excess / np.maximum(_LEAST * robot.radian, self._usual)
        joint = int(levels.argmax())
        self.level = float(levels[joint]) * (self._seconds > _WARM_UP)
        self._seconds += seconds
        if self.level <= 1:
            # A change of speed as large as one that was seen may come and go within a tick.
            self._usual = np.fmax(self._kept * self._usual, np.fmax(_MARGIN * excess, swerve))
            return None
        name = robot.joints[joint]
        message = f"a jump in position: the encoder of {name} has shifted by {slip[joint]:+.2f}"
        return Alarm("change", after.stamp, message, name, before.stamp)

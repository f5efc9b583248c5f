"""Noticing that the ground is not flat, from feet that stand still at different heights."""

import math
from collections import deque

from nextstate.robot.robot import Robot

STILL = 0.25  # m/s, below which a foot stands
LEAST_STEP = 0.006  # m, beyond which a step shows through soft feet and a tilted IMU

_HIGHEST_STEP = 0.4  # of the height of the centre of mass
_STANDING_TIME = 0.06  # s; a swinging foot is not still for so long at its highest
_WIDER = 2.0  # the next step may be higher than those so far
_MEMORY = 3.0  # s


class Unevenness:
    """``size`` is how far, in m, one foothold may lie above another. On a flat floor it is 0."""

    def __init__(self, robot: Robot) -> None:
        self.size, self.most = 0.0, _HIGHEST_STEP * robot.legs.height
        self._spreads = deque([0.0], maxlen=max(math.ceil(_STANDING_TIME / robot.period), 2))

    def watch(self, heights: list[float], time: float, depth: float = 0.0) -> None:
        """Take the heights of the points that are still, after ``time`` seconds.

        The load may press one of them in by ``depth``, in m.
        """
        self._spreads.append(max(heights) - min(heights) if heights else 0.0)
        self.size *= math.exp(-time / _MEMORY)
        if (spread := min(self._spreads)) > LEAST_STEP + depth:
            self.widen(spread)
        elif self.size < LEAST_STEP:
            self.size = 0.0

    def widen(self, step: float) -> None:
        """Take a step that has been seen, in m."""
        self.size = min(max(self.size, _WIDER * step), self.most)

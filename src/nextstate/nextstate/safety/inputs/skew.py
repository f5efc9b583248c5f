"""Judging a proposal's age when the policy node and the monitor disagree about the time."""

import math
from collections import deque

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import Measurement

_STATES_KEPT = 256
_SAME = 1e-9  # rad or m


class ClockSkew:
    """Each node bridges the jumps of the robot's clock itself, so one that starts later differs.

    The positions tell which of the monitor's own states a proposal answers, whatever its stamp.
    """

    def __init__(self) -> None:
        self._recent: deque[Measurement] = deque(maxlen=_STATES_KEPT)  # newest first
        self.seconds = 0.0  # by which the monitor's stamps are ahead

    def add(self, own: Measurement) -> None:
        """Take a state that the monitor has heard first hand."""
        if len(own.state.position) and math.isfinite(own.stamp + own.state.position[0]):
            self._recent.appendleft(own)

    def own_stamp(self, theirs: Measurement, in_control: bool) -> float:
        """The monitor's stamp for a proposal's state. Clocks that agreed on arming are trusted."""
        may_differ = (self.seconds or not in_control) and math.isfinite(theirs.stamp)
        if may_differ and (own := self._find(theirs.state.position)):
            self.seconds = own.stamp - theirs.stamp
        return theirs.stamp + self.seconds

    def _find(self, position: Array) -> Measurement | None:
        """The stamp is the first joint's. The rest may come from another message, or turn."""
        if not (len(position) and math.isfinite(position[0])):
            return None
        found = None
        for own in self._recent:
            if abs(math.sin((own.state.position[0] - position[0]) / 2)) < _SAME:
                if np.array_equal(own.state.position, position):
                    return own
                found = found or own
        return found

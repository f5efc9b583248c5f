"""Keeping a contact out of identification, which would take a table for a negative payload."""

from collections import deque

from nextstate.core.ticks import LASTING_CONTACT, UNNOTICED_CONTACT
from nextstate.logs.stretches import EARLY_CONTACT
from nextstate.sysid.online.rls import GaussianEstimate


class ContactGate:
    """Remembers what was believed before the inverse model began to report a contact."""

    def __init__(self, interval: float, start: GaussianEstimate) -> None:
        """``interval`` is the time between updates, in s."""
        self._interval = interval
        self._earlier = deque([start], maxlen=round(UNNOTICED_CONTACT / interval) + 1)
        self._lasted = 0.0
        self.is_closed = False

    def before_surface(self) -> GaussianEstimate:
        """The belief to go back to where a surface was met sooner than it was expected."""
        for _ in range(min(round(EARLY_CONTACT / self._interval), len(self._earlier) - 1)):
            self._earlier.pop()
        return self._earlier[-1]

    def update(self, is_touching: bool, belief: GaussianEstimate) -> GaussianEstimate | None:
        """On the update that confirms a contact, the belief to go back to."""
        self._lasted = self._lasted + self._interval if is_touching else 0.0
        was_closed, self.is_closed = self.is_closed, self._lasted > LASTING_CONTACT
        if not is_touching:
            self._earlier.append(belief)
        if was_closed or not self.is_closed:
            return None
        self._earlier = deque([self._earlier[0]], self._earlier.maxlen)
        return self._earlier[0]

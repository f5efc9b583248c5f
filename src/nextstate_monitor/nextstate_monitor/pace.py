"""How quickly and how regularly the whole loop answers the robot, for diagnostics."""

import time
from collections import deque

_MISSED = 1.75  # periods between two ticks, beyond what picking the nearest state explains
_SLOW = 0.1  # share of ticks missed, from which the policy no longer has the rate it was made for


class Pace:
    """Times each proposal from the arrival of the state that it answers."""

    def __init__(self, period: float) -> None:
        self._period = period
        self._arrivals: deque[tuple[float, float]] = deque(maxlen=256)  # stamp, steady time
        self._delays: list[float] = []
        self._last_stamp: float | None = None
        self._missed = self._missed_before = self._answered = 0
        self.problem: str | None = None  # as of the last ``take``

    def on_state(self, stamp: float, arrival: float) -> None:
        """Note when a state came in."""
        self._arrivals.appendleft((stamp, arrival))

    def on_answer(self, stamp: float, in_control: bool) -> None:
        """Note that the state with this stamp has been answered."""
        if arrival := next((at for seen, at in self._arrivals if seen == stamp), None):
            self._delays.append(time.monotonic() - arrival)
        if in_control and self._last_stamp is not None:
            self._answered += 1
            ticks = (stamp - self._last_stamp) / self._period
            self._missed += round(ticks) - 1 if _MISSED < ticks < 1e6 else 0
        self._last_stamp = stamp if in_control else None

    def take(self) -> dict[str, str]:
        """The delays since the last call, and the ticks missed in control since the start."""
        delays, self._delays = sorted(self._delays), []
        missed, answered = self._missed - self._missed_before, self._answered
        self._missed_before, self._answered, self.problem = self._missed, 0, None
        if (share := missed / max(missed + answered, 1)) > _SLOW:
            self.problem = f"the loop runs at {100 * (1 - share):.0f} % of the robot file's rate"
        values = {"missed_ticks": str(self._missed)}
        if delays:
            values["loop_ms"] = f"{1e3 * delays[len(delays) // 2]:.2f}"
            values["loop_max_ms"] = f"{1e3 * delays[-1]:.2f}"
        return values

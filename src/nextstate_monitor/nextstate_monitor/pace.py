"""How quickly and how regularly the whole loop answers the robot, for diagnostics."""

import time
from collections import deque

_MISSED = 1.75  # periods between two ticks, beyond what picking the nearest state explains


class Pace:
    """Times each proposal from the arrival of the state that it answers."""

    def __init__(self, period: float) -> None:
        self._period = period
        self._arrivals: deque[tuple[float, float]] = deque(maxlen=256)  # stamp, steady time
        self._delays: list[float] = []
        self._last_stamp: float | None = None
        self._missed = 0

    def on_state(self, stamp: float, arrival: float) -> None:
        """Note when a state came in."""
        self._arrivals.appendleft((stamp, arrival))

    def on_answer(self, stamp: float, in_control: bool) -> None:
        """Note that the state with this stamp has been answered."""
        if arrival := next((at for seen, at in self._arrivals if seen == stamp), None):
            self._delays.append(time.monotonic() - arrival)
        if in_control and self._last_stamp is not None:
            ticks = (stamp - self._last_stamp) / self._period
            self._missed += round(ticks) - 1 if _MISSED < ticks < 1e6 else 0
        self._last_stamp = stamp if in_control else None

    def take(self) -> dict[str, str]:
        """The delays since the last call, and the ticks missed in control since the start."""
        delays, self._delays = sorted(self._delays), []
        values = {"missed_ticks": str(self._missed)}
        if delays:
            values["loop_ms"] = f"{1e3 * delays[len(delays) // 2]:.2f}"
            values["loop_max_ms"] = f"{1e3 * delays[-1]:.2f}"
        return values

"""How quickly and how regularly the whole loop answers the robot, for diagnostics."""

import time
from collections import deque

_MISSED = 1.75  # periods between two ticks, beyond what picking the nearest state explains
_SLOW = 0.1  # share of ticks missed, from which the policy no longer has the rate it was made for
_JUDGED = 1.0  # s of ticks by which arming judges the machine
_BREAK = 0.3  # s without one, after which the judging starts over
_MARGIN = 2.0  # a rate that is suggested leaves this much time for each tick
_RATES = (1000, 500, 250, 200, 125, 100, 50, 40, 25, 20, 10, 5)  # Hz


class Pace:
    """Times each proposal from the arrival of the state that it answers."""

    def __init__(self, period: float) -> None:
        self._period = period
        self._arrivals: deque[tuple[float, float]] = deque(maxlen=256)  # stamp, steady time
        self._delays: list[float] = []
        ticks = max(round(_JUDGED / period), 20)
        self._recent: deque[tuple[float, float]] = deque(maxlen=ticks)  # steady time, delay
        self._last_stamp: float | None = None
        self._missed = self._missed_before = self._answered = 0
        self.problem: str | None = None  # as of the last ``take``

    def on_state(self, stamp: float, arrival: float) -> None:
        """Note when a state came in."""
        self._arrivals.appendleft((stamp, arrival))

    def on_answer(self, stamp: float, in_control: bool) -> None:
        """Note that the state with this stamp has been answered."""
        now = time.monotonic()
        if arrival := next((at for seen, at in self._arrivals if seen == stamp), None):
            self._delays.append(now - arrival)
        if self._recent and now - self._recent[-1][0] > _BREAK + self._period:
            self._recent.clear()
        self._recent.append((now, now - (arrival or now)))
        if in_control and self._last_stamp is not None:
            self._answered += 1
            ticks = (stamp - self._last_stamp) / self._period
            self._missed += round(ticks) - 1 if _MISSED < ticks < 1e6 else 0
        self._last_stamp = stamp if in_control else None

    @property
    def is_known(self) -> bool:
        """Whether there have been enough ticks to judge by."""
        return len(self._recent) == self._recent.maxlen

    def overload(self) -> str | None:
        """Why the latest ticks show that the machine cannot keep the rate."""
        if not self.is_known:
            return "the loop keeps breaking off. Take other load off this machine"
        times, delays = zip(*self._recent, strict=True)
        interval = (times[-1] - times[0]) / (len(times) - 1)
        delay = sorted(delays)[int((1 - _SLOW) * len(delays))]
        if (1 - _SLOW) * interval <= self._period and delay <= self._period:
            return None
        needed = max(_MARGIN * delay, interval / (1 - _SLOW), self._period * 1.01)
        rate = next((each for each in _RATES if each * needed <= 1), _RATES[-1])
        return (
            f"this machine does not keep the rate of {1 / self._period:g} Hz: it runs at "
            f"{1 / interval:.0f} Hz, and takes up to {1e3 * delay:.0f} ms to answer a state. Take "
            f"other load off it, or set rate: {rate} in the robot file"
        )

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

"""What a node says about itself on ``/diagnostics`` (REP 107)."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR


@dataclass(frozen=True)
class Health:
    """A level, a sentence for people, and named values."""

    level: bytes = OK
    message: str = "ok"
    values: dict[str, str] = field(default_factory=dict)


class Meter:
    """Times a node's main callback."""

    def __init__(self) -> None:
        self._since = time.monotonic()
        self.last_run: float | None = None  # s on the steady clock
        self._durations: list[float] = []

    def around(self, callback: Callable[..., None]) -> Callable[..., None]:
        """The callback, timed."""

        def timed(*arguments: Any) -> None:
            self.last_run = started = time.monotonic()
            callback(*arguments)
            self._durations.append(time.monotonic() - started)

        return timed

    @property
    def input_age(self) -> float:
        """Seconds since the callback last ran."""
        return float("inf") if self.last_run is None else time.monotonic() - self.last_run

    def take(self) -> dict[str, str]:
        """The figures since the last call."""
        now, durations = time.monotonic(), sorted(self._durations)
        rate = len(durations) / (now - self._since)
        self._since, self._durations = now, []
        durations = durations or [0.0]
        return {
            "rate_hz": f"{rate:.1f}",
            "latency_ms": f"{1e3 * durations[len(durations) // 2]:.3f}",
            "latency_max_ms": f"{1e3 * durations[-1]:.3f}",
            "input_age_s": f"{self.input_age:.3f}",
        }


def status_message(name: str, robot: str, health: Health, meter: Meter) -> DiagnosticStatus:
    """One node's entry."""
    values = [KeyValue(key=k, value=v) for k, v in (meter.take() | health.values).items()]
    return DiagnosticStatus(
        level=health.level, name=name, message=health.message, hardware_id=robot, values=values
    )

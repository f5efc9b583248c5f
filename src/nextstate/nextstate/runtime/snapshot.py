"""One moment of a run, as the viewer shows it."""

from dataclasses import dataclass

from nextstate.core.arrays import Array


@dataclass(frozen=True)
class Snapshot:
    """Arrays have shape (J,)."""

    time: float  # s from the start
    position: Array
    reference: Array | None = None
    mode: str = ""  # the monitor's, where that is known
    alarms: tuple[str, ...] = ()  # those so far, the newest last
    base: Array | None = None  # a row of a floating ``Base``
    objects: Array | None = None  # the scene's, shape (N, 7); NaN where a pose is not known

"""Joint signals over time, from any kind of log."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from nextstate.core.arrays import Array, Mask
from nextstate.logs.mapping import LogMapping


@dataclass(frozen=True, eq=False)
class Origin:
    """How a log was read, and so where a mistake in it can be mended. One log's segments share one.

    No scale applies to a ``recording``: nextstate's own bag, or a log that is only in memory.
    """

    form: Literal["table", "bag", "recording"] = "recording"
    mapping: LogMapping = field(default_factory=LogMapping)
    in_torque: frozenset[str] = frozenset()  # signals that a stated unit keeps from being currents
    signals: frozenset[str] = frozenset()  # those that the log holds
    measured: bool = False  # whether the measured effort stands in for the commands


@dataclass(frozen=True)
class Log:
    """A log as it was recorded. Signals have shape (N, J) and hold NaN where a value is missing.

    ``command[k]`` is the last command sent before sample ``k + 1``.
    """

    source: str  # where it came from, for messages
    joints: tuple[str, ...]
    time: Array  # s, shape (N,)
    position: Array
    velocity: Array | None = None
    effort: Array | None = None
    command: Array | None = None
    reference: Array | None = None  # positions that the task wanted
    in_control: Mask | None = None  # shape (N,); only nextstate's own bags say
    notes: tuple[str, ...] = ()  # what the reader assumed or repaired
    tick: NDArray[np.uint32] | None = None  # shape (N,); only nextstate's own bags say
    powered: Mask | None = None  # shape (N,), False while torque was off; only a mapping says
    base: Array | None = None  # shape (N, 13), rows of a floating ``Base``
    imu: Array | None = None  # shape (N, 10), rows of an ``Imu``
    origin: Origin = field(default_factory=Origin)
    touching: Mask | None = None  # shape (N,), while the tool presses; only our own bags say
    events: tuple[tuple[int, str, str], ...] = ()  # the sample, "mode" or "alarm", and the text
    # By name, shape (N, 8): a scene's object as in a Measurement, and NaN before its first pose.
    objects: dict[str, Array] | None = None
    at_surface: Mask | None = None  # shape (N,), while the tool is at one that it may touch


@dataclass(frozen=True)
class Segment:
    """An unbroken stretch of a log at the robot's rate and in its joint order, all finite.

    ``command[k]`` was sent on seeing sample ``k``. An effort command is the full torque.
    """

    source: str
    time: Array  # s, shape (N,)
    position: Array  # shape (N, J), as are the rest
    velocity: Array
    command: Array
    reference: Array | None = None
    base: Array | None = None  # shape (N, 13)
    origin: Origin | None = None

    def __getitem__(self, part: slice) -> "Segment":
        """Some of its samples."""
        signals: dict[str, Any] = {
            name: value[part] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **signals)

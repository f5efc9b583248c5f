"""Short windows of real logs, simulated again under the logged commands."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.logs.log import Segment
from nextstate.rl.ranges import LONGEST_DELAY, NOISES, OBJECT_FACTORS, OBJECT_POSE, TERRAIN, Box
from nextstate.rl.simulation.fleet import Fleet
from nextstate.rl.simulation.rows import segment_rows

if TYPE_CHECKING:
    from nextstate.rl.job import Job

RANGES_FILE = "ranges.yaml"
NOTHING_TO_FIT = "ranges: it can fit no noise or ground. Accepted: mass, delay and the like"
_CANDIDATES = 64  # that are simulated together


@dataclass(frozen=True)
class ReplayWindows:
    """Each has ``past`` ticks that fill the motors' memory, and then those that are simulated."""

    rows: Array  # shape (W, T + 1, R)
    commands: Array  # shape (W, T, J)
    past: int

    @classmethod
    def cut(
        cls, segments: Sequence[Segment], period: float, ticks: int, most: int
    ) -> "ReplayWindows":
        """Up to ``most`` windows of ``ticks`` simulated ticks, spread evenly over the logs."""
        past = round(LONGEST_DELAY / period)
        span = np.arange(past + ticks + 1)
        ends = np.cumsum([0, *(len(segment.time) for segment in segments)])
        starts = [np.arange(a, b - len(span) + 1) for a, b in pairwise(ends)]
        if not any(map(len, starts)):
            raise InputError(
                f"the logs have no {len(span) * period:.2g} s in a row with states and commands. "
                "See what nextstate inspect says"
            )
        possible = np.concatenate(starts)
        count = min(most, len(possible))
        chosen = possible[np.arange(count) * len(possible) // count, None] + span
        rows = np.concatenate([segment_rows(segment) for segment in segments])
        commands = np.concatenate([segment.command for segment in segments])
        return cls(rows[chosen], commands[chosen[:, :-1]], past)

    @property
    def real(self) -> Array:
        """The logged rows from each window's start, shape (W, ticks + 1, R)."""
        return self.rows[:, self.past :]


def identifiable(box: Box) -> Box:
    """The ranges that a replay can tell apart. Noise and a drawn ground make none likelier."""
    ends = zip(box.names, box.low, box.high, strict=True)
    unknowable = (*NOISES, *TERRAIN, *OBJECT_POSE, *OBJECT_FACTORS)
    return Box.of({name: (low, high) for name, low, high in ends if name not in unknowable})


def narrowed(box: Box, names: Sequence[str], low: Array, high: Array) -> Box:
    """The box with other ends for some of its parameters."""
    ends = dict(zip(box.names, zip(box.low, box.high, strict=True), strict=True))
    return Box.of(ends | dict(zip(names, zip(low, high, strict=True), strict=True)))


def replay(job: "Job", windows: ReplayWindows, names: Sequence[str], values: Array) -> Array:
    """The windows under each of K sets of values, shape (K, W, ticks + 1, R)."""
    size, past = min(len(values), _CANDIDATES), windows.past
    result = np.empty((len(values), *windows.real.shape))
    with closing(Fleet(job.simulator, names, size, 0)) as fleet:
        for first in range(0, len(values), size):
            chosen = np.minimum(first + fleet.everyone, len(values) - 1)
            fleet.configure(fleet.everyone, values[chosen])
            for index, window in enumerate(zip(windows.rows, windows.commands, strict=True)):
                rows, commands = (np.broadcast_to(each, (size, *each.shape)) for each in window)
                fleet.place(fleet.everyone, rows[:, past])
                fleet.recall(rows[:, :past], commands[:, :past])
                result[chosen, index, 0] = fleet.rows
                for tick in range(past, commands.shape[1]):
                    fleet.step(commands[:, tick])
                    result[chosen, index, tick - past + 1] = fleet.rows
    job.fitting_steps += result[:, :, 1:, 0].size
    return np.asarray(np.clip(np.nan_to_num(result, nan=1e4), -1e4, 1e4))

"""Stretches of equal length, which are simulated side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextstate.core.arrays import Array
from nextstate.core.ticks import Base, State
from nextstate.sysid.offline.runs import LogRun

PAST, FUTURE = 0.5, 0.04  # s of commands kept around a window, for delay and lag
_MEMORY = 0.1  # s of states kept from before it


@dataclass(frozen=True)
class Windows:
    """W windows of H steps."""

    step: float  # s
    log: NDArray[np.int64]  # (W,) which log each is from
    time: Array  # (W,) s from that log's beginning to the window's
    position: Array  # (W, H + 1, J)
    velocity: Array  # (W, H + 1, J)
    command: Array  # (W, past + H + future, J)
    powered: Array  # (W, H)
    heading: Array  # (W, J) +1 or -1: which way each joint last moved before the window
    rest_speed: Array  # (W, J)
    past: Array  # (W, M, 2, J): the positions and velocities that led up to the window
    base: Array  # (W, H + 1, B), as in ``LogRun``

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, which: Any) -> "Windows":
        """Some of the windows, by slice, mask or indices."""
        return Windows(self.step, *(getattr(self, f.name)[which] for f in fields(self)[1:]))

    @property
    def steps(self) -> int:
        """H."""
        return int(self.powered.shape[1])

    @property
    def seconds(self) -> float:
        """How long each is."""
        return self.steps * self.step

    def state(self, window: int, step: int) -> State:
        """As it was logged."""
        base = self.base[window, step, : Base.SIZE]
        at = window, step
        return State(self.position[at], self.velocity[at], Base.of(base) if len(base) else None)

    def signals(self) -> tuple[Array, Array, Array, Array]:
        """Position, velocity, command and power (0 or 1) on each of M + H steps."""
        memory, past = self.past.shape[1], margins(self.step)[0]
        return (
            np.concatenate([self.past[:, :, 0], self.position[:, :-1]], axis=1),
            np.concatenate([self.past[:, :, 1], self.velocity[:, :-1]], axis=1),
            self.command[:, past - memory : past + self.steps],
            np.pad(self.powered, ((0, 0), (memory, 0)), mode="edge")[..., None],
        )

    def at_most(self, count: int) -> "Windows":
        """An even spread of them."""
        count = max(count, 1)
        return self[np.arange(count) * len(self) // count] if count < len(self) else self


def margins(step: float) -> tuple[int, int]:
    """How many commands come before a window's own, and how many after."""
    return round(PAST / step), round(FUTURE / step)


def cut_windows(runs: Sequence[LogRun], seconds: float, stride: float | None = None) -> Windows:
    """Windows that start every ``stride`` s, by default end to end.

    They are shortened to the longest run if need be; runs shorter than they are give none.
    """
    step = runs[0].step
    steps = min(max(round(seconds / step), 1), max(len(run.time) for run in runs) - 1)
    every = steps if stride is None else max(round(stride / step), 1)
    parts = [_cut(run, steps, every) for run in runs if len(run.time) > steps]
    return Windows(step, *(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def _cut(run: LogRun, steps: int, every: int) -> tuple[Any, ...]:
    count = len(run.time)
    starts = np.arange(0, count - steps, every)
    rows = starts[:, None] + np.arange(steps + 1)
    past, future = margins(run.step)
    around = np.clip(starts[:, None] + np.arange(-past, steps + future), 0, count - 1)
    before = np.maximum(starts[:, None] + np.arange(-round(_MEMORY / run.step), 0), 0)
    moving = np.abs(run.velocity) > run.rest_speed
    last_moved = np.maximum.accumulate(moving * np.arange(count)[:, None], axis=0)[starts]
    return (
        np.full(len(starts), run.log),
        run.time[starts],
        run.position[rows],
        run.velocity[rows],
        run.command[around],
        run.powered[rows[:, :-1]],
        np.sign(np.take_along_axis(run.velocity * moving, last_moved, axis=0)),
        np.tile(run.rest_speed, (len(starts), 1)),
        np.stack([run.position[before], run.velocity[before]], axis=2),
        run.base[rows],
    )

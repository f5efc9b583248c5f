"""Windows of a log at the robot's own rate, with a part set aside that no fit may see."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from nextstate.core.arrays import Array, Mask
from nextstate.core.errors import InputError
from nextstate.logs import signals
from nextstate.logs.log import Log
from nextstate.robot.robot import Robot
from nextstate.robot.spec.robot import CommandKind
from nextstate.sysid.offline.runs import LogRun, to_runs
from nextstate.sysid.offline.windows import Windows, cut_windows, margins

MEMORY = 0.1  # s of states kept from before each window
HORIZON = {"effort": 0.25, "velocity": 0.5, "position": 0.5}  # s
_HELD_OUT = ((0.25, 0.4), (0.7, 0.85))  # as shares of the time in motion
_EXCERPT, _EXCERPTS = 25.0, 12  # s; a longer log is cut down to so many
_MOST_WINDOWS = 4000


@dataclass(frozen=True)
class Trials:
    """Windows with the states that led up to them, shape (W, M, J)."""

    windows: Windows
    past_position: Array
    past_velocity: Array

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, which: Any) -> "Trials":
        return Trials(self.windows[which], self.past_position[which], self.past_velocity[which])

    def at_most(self, count: int) -> "Trials":
        """An even spread of them."""
        return self[np.arange(count) * len(self) // count] if count < len(self) else self

    def signals(self) -> tuple[Array, Array, Array, Array]:
        """Position, velocity, command and power (0 or 1) on each of M + H ticks."""
        windows, memory = self.windows, self.past_position.shape[1]
        past = margins(windows.step)[0]
        return (
            np.concatenate([self.past_position, windows.position[:, :-1]], axis=1),
            np.concatenate([self.past_velocity, windows.velocity[:, :-1]], axis=1),
            windows.command[:, past - memory : past + windows.steps],
            np.pad(windows.powered, ((0, 0), (memory, 0)), mode="edge")[..., None],
        )


@dataclass(frozen=True)
class Split:
    """Logs, each with two stretches held out."""

    fitted: Trials
    held_out: Trials
    stretch: Array  # (W,) which stretch each held-out window lies in
    spans: list[Array]  # for each log, shape (2, 2): from and to, in s since it began
    fitted_logs: list[Log]  # without the rows of those stretches
    notes: list[str]


def split_logs(logs: Sequence[Log], robot: Robot, drive: CommandKind) -> Split:
    """No window on one side shares a sample with a window on the other."""
    runs, spans, fitted_logs, notes = [], [], [], []
    for index, whole in enumerate(logs):
        log, origin = _excerpt(whole), np.nanmin(whole.time)
        if log is not whole:
            notes.append(
                f"{log.source} is long, so only the liveliest {_EXCERPT:.0f} s in each of "
                f"{_EXCERPTS} parts are used"
            )
        late = np.nanmin(log.time) - origin
        own = [
            _at_rate(replace(run, log=index, time=run.time + late), robot.period)
            for run in to_runs([log], robot, drive)
        ]
        runs += own
        spans.append(_spans(own, log))
        since = log.time - origin
        fitted_logs.append(_rows(log, _stretch(spans[-1], since, since, touching=True) < 0))
    room = max(np.diff(span).min() for span in spans)  # a brief log must not shorten the others'
    trials = _cut(runs, min(HORIZON[drive], room / 2))
    windows = trials.windows
    own_spans = np.array(spans)[windows.log]
    end = windows.time + windows.steps * windows.step
    stretch = _stretch(own_spans, windows.time, end, touching=False)
    held, free = stretch >= 0, _stretch(own_spans, windows.time, end, touching=True) < 0
    if min(held.sum(), free.sum()) < 4:
        raise _too_little(logs[0])
    stretch = stretch + len(_HELD_OUT) * windows.log
    return Split(trials[free], trials[held], stretch[held], spans, fitted_logs, notes)


def fingerprint(log: Log) -> str:
    """Tells a log again under another name."""
    return hashlib.sha256(np.ascontiguousarray(log.position).data).hexdigest()


def _stretch(spans: Array, start: Array, end: Array, touching: bool) -> Array:
    """Which span each interval lies in, or merely touches; -1 for none."""
    first, last = (end, start) if touching else (start, end)
    found: Mask = (first[:, None] >= spans[..., 0]) & (last[:, None] <= spans[..., 1])
    return np.where(found.any(axis=1), found.argmax(axis=1), -1)


def _spans(runs: Sequence[LogRun], log: Log) -> Array:
    fastest = np.max([np.abs(run.velocity).max(axis=0) for run in runs], axis=0)
    least = np.maximum(2 * runs[0].rest_speed, 0.02 * fastest.max())
    moving = np.concatenate([run.time[(np.abs(run.velocity) > least).any(axis=1)] for run in runs])
    if len(moving) * runs[0].step < 1.0:
        raise _too_little(log)
    return np.asarray(np.quantile(moving, _HELD_OUT))


def _too_little(log: Log) -> InputError:
    return InputError(
        f"{log.source}: the robot moves for too short a time to hold some of it out, or not at "
        "all. Accepted: a few seconds of unbroken motion or more"
    )


def _excerpt(log: Log) -> Log:
    if len(log.time) * signals.typical_step(log.time) <= _EXCERPT * _EXCERPTS:
        return log
    block = (log.time - np.nanmin(log.time)) // _EXCERPT
    every = len(block) // 100_000 + 1
    some, position = block[::every], log.position[::every]
    valid = np.isfinite(some) & np.isfinite(position).all(axis=1)
    blocks = np.unique(some[valid])
    if len(blocks) <= _EXCERPTS:
        return log
    chosen = [
        max(part, key=lambda b: np.abs(np.diff(position[valid & (some == b)], axis=0)).sum())
        for part in np.array_split(blocks, _EXCERPTS)
    ]
    return _rows(log, np.isin(block, chosen))


def _rows(log: Log, kept: Mask) -> Log:
    columns = {field.name: getattr(log, field.name) for field in fields(log)}
    cut: dict[str, Any] = {k: v[kept] for k, v in columns.items() if isinstance(v, np.ndarray)}
    return replace(log, **cut)


def _at_rate(run: LogRun, period: float) -> LogRun:
    if abs(run.step / period - 1) < 1e-6:
        return replace(run, step=period)
    clock = run.step * np.arange(len(run.time), dtype=float)
    edges = period * np.arange(int(clock[-1] / period) + 2, dtype=float)
    ticks = edges[:-1]
    return replace(
        run,
        step=period,
        time=run.time[0] + ticks,
        position=signals.interpolate(clock, run.position, ticks),
        velocity=signals.interpolate(clock, run.velocity, ticks),
        command=signals.averages(clock, run.command, edges, held=True),
        powered=run.powered[np.round(ticks / run.step).astype(int)],
    )


def _cut(runs: Sequence[LogRun], horizon: float) -> Trials:
    step, lengths = runs[0].step, np.sort([len(run.time) - 1 for run in runs])
    typical = lengths[np.searchsorted(np.cumsum(lengths), lengths.sum() / 2)]
    steps = max(min(round(horizon / step), typical), 1)
    most = _MOST_WINDOWS * min(0.01 / step, step / 0.01)  # fast robots' windows are large
    stride = step * max(steps / 5, lengths.sum() / most)
    usable = [run for run in runs if len(run.time) > steps]
    windows = cut_windows(usable, steps * step, stride)
    past = np.arange(-round(MEMORY / step), 0)
    position, velocity = [], []
    for run in usable:
        own = (windows.log == run.log) & np.isin(windows.time, run.time)
        rows = np.maximum(np.searchsorted(run.time, windows.time[own])[:, None] + past, 0)
        position.append(run.position[rows])
        velocity.append(run.velocity[rows])
    return Trials(windows, np.concatenate(position), np.concatenate(velocity))

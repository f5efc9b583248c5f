"""Which windows of the logs are fitted, and which are set aside so that no fit sees them."""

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
from nextstate.sysid.offline.windows import Windows, cut_windows

_HORIZON = {"effort": 0.25, "velocity": 0.5, "position": 0.5}  # s, of an engine's replay
FLOOR_HORIZON = 0.2  # s; without its policy's feedback, a walker soon falls
_EXCERPT, _EXCERPTS = 25.0, 12  # s; a longer log is cut down to so many
_MOST_FITTED, _MOST_REPLAYED, LEAST_WINDOWS = 1500, 4000, 10
_STILL_SHARE = 0.25  # of the moving windows' number, the most that stand still


@dataclass(frozen=True)
class Split:
    """No window on one side overlaps a window on the other."""

    fitted: Windows
    held_out: Windows
    stretch: Array  # (W,) which row of ``spans`` each held-out window lies in
    spans: Array  # (S, 3): a held-out stretch's log, and from and to in s since that began

    def unseen(self, other: Windows) -> Windows:
        """Those of other windows of the same logs that lie within the held-out stretches."""
        log, start, end = self.spans.T
        first, last = other.time[:, None] + 1e-6, other.time[:, None] + other.seconds - 1e-6
        return other[((other.log[:, None] == log) & (first > start) & (last < end)).any(axis=1)]

    def fitted_logs(self, logs: Sequence[Log]) -> list[Log]:
        """The logs, cut down as ``split_logs`` does, without the held-out stretches."""
        found = []
        for index, whole in enumerate(logs):
            log, (_, start, end) = excerpt(whole), self.spans[self.spans[:, 0] == index].T
            since = (log.time - np.nanmin(whole.time))[:, None]
            found.append(_rows(log, ~((since > start - 1e-6) & (since < end + 1e-6)).any(axis=1)))
        return found


def hold_out(windows: Windows) -> Split:
    """The fourth and the ninth tenth are held out, or of few windows the fifth in the middle."""
    tenth = np.arange(len(windows)) * 10 // len(windows)
    is_held = np.isin(tenth, (3, 8) if len(windows) >= 40 else (4, 5))
    held = windows[is_held]
    apart = np.abs(windows.time[:, None] - held.time) / windows.step
    overlaps = (apart < windows.steps - 0.5) & (windows.log[:, None] == held.log)
    breaks = (np.diff(np.flatnonzero(is_held)) > 1) | (np.diff(held.log) != 0)
    stretch = np.cumsum(np.r_[False, breaks])
    parts = (held[stretch == each] for each in range(stretch[-1] + 1))
    spans = [[part.log[0], part.time.min(), part.time.max() + part.seconds] for part in parts]
    return Split(windows[~overlaps.any(axis=1)], held, stretch, np.array(spans))


def usable_windows(
    runs: Sequence[LogRun], horizon: float, logs: Sequence[Log], overlap: bool = True
) -> Windows:
    """Windows that are shortened to suit short runs, and mostly ones that move."""
    horizon, seconds = _fitting_length(runs, horizon, 8 if overlap else 16)
    # Short windows suffer most from noise in their first state, which overlap averages out.
    covers = (3 if horizon < 0.5 else 2) if overlap else 1
    stride = max(horizon / covers, seconds / _MOST_FITTED)
    return _mostly_moving(cut_windows(runs, horizon, stride), logs)


def _mostly_moving(windows: Windows, logs: Sequence[Log]) -> Windows:
    """Without most of those in which the robot rests."""
    travel = np.ptp(windows.position, axis=1)
    moving = (travel > windows.seconds * windows.rest_speed + 1e-5).any(axis=1)
    if moving.sum() < LEAST_WINDOWS:
        raise InputError(
            f"{', '.join(log.source for log in logs)}: the robot moves for too short a time, or "
            "not at all. Accepted: a few seconds of motion or more"
        )
    still = np.flatnonzero(~moving)
    moving[still[:: int(len(still) / (_STILL_SHARE * moving.sum())) + 1]] = True
    return windows[moving]


def _fitting_length(runs: Sequence[LogRun], seconds: float, parts: int) -> tuple[float, float]:
    """A window's length, cut to suit the usual run and to fit so many times; and the runs' own."""
    lengths = np.sort([(len(run.time) - 1) * run.step for run in runs])
    typical = lengths[np.searchsorted(np.cumsum(lengths), lengths.sum() / 2)]
    return min(seconds, typical, lengths.sum() / parts), lengths.sum()


def split_logs(logs: Sequence[Log], robot: Robot, drive: CommandKind) -> Split:
    """Windows at the robot's own rate, for an engine to replay."""
    runs, step = [], robot.period
    for index, whole in enumerate(logs):
        log = excerpt(whole)
        late = np.nanmin(log.time) - np.nanmin(whole.time)
        runs += [
            _at_rate(replace(run, log=index, time=run.time + late), step)
            for run in to_runs([log], robot, drive)
        ]
    horizon = FLOOR_HORIZON if robot.has_free_base else _HORIZON[drive]
    horizon, seconds = _fitting_length(runs, horizon, 12)
    most = _MOST_REPLAYED * min(0.01 / step, step / 0.01)  # fast robots' windows are large
    windows = cut_windows(runs, horizon, max(horizon / 5, seconds / most))
    return hold_out(_mostly_moving(windows, logs))


def excerpt_notes(logs: Sequence[Log]) -> list[str]:
    """A sentence for each log that ``excerpt`` cuts down."""
    return [
        f"{log.source} is long, so only the liveliest {_EXCERPT:.0f} s in each of "
        f"{_EXCERPTS} parts are used"
        for log in logs
        if excerpt(log) is not log
    ]


def fingerprint(log: Log) -> str:
    """Tells a log again under another name."""
    return hashlib.sha256(np.ascontiguousarray(log.position).data).hexdigest()


def excerpt(log: Log) -> Log:
    """Of a long log, the liveliest stretch in each of its parts."""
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
    """The runs of a free base are at its rate already."""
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
        base=np.empty((len(ticks), 0)),
    )

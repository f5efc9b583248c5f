"""Measures what a log holds: its timing, and each joint's signals."""

from dataclasses import dataclass

import numpy as np

from nextstate.core.arrays import Array
from nextstate.logs import signals
from nextstate.logs.log import Log
from nextstate.logs.mapping import SIGNALS
from nextstate.robot.robot import Robot

GAP_STEPS = 1.5  # a pause longer than this many usual steps is a gap
_PLATEAU_SHARE = 0.01  # of samples on the very same extreme, from which it counts as a limit
_COMPARED = 200_000  # samples on which velocity is compared with position


@dataclass(frozen=True)
class SampleTiming:
    """How regularly the samples came. Times are in s."""

    samples: int
    duration: float
    rate: float | None  # Hz, from the median step
    jitter: float | None  # standard deviation of the steps that are no gaps
    gaps: int
    longest_gap: float
    repeated_stamps: int
    backward_steps: int
    clock_drift: float | None  # how much more the recorder's clock advanced than the stamps


@dataclass(frozen=True)
class JointHealth:
    """One joint's signals."""

    name: str
    lowest: float | None
    highest: float | None
    nans: dict[str, int]  # values that are not finite, for each signal that the log has
    wraps: int
    jumps: int
    saturation: float  # share of samples with the effort at its limit
    velocity_scale: float | None  # the logged velocity over the position's slope


def measure_timing(time: Array, received: Array | None) -> SampleTiming:
    """``received`` is the recorder's time for each sample."""
    steps = np.diff(time)
    step = signals.typical_step(time)
    gaps = steps[steps > GAP_STEPS * step]
    regular = steps[(steps > 0) & (steps <= GAP_STEPS * step)]
    return SampleTiming(
        samples=len(time),
        duration=float(steps[steps > 0].sum()),
        rate=1 / step if step else None,
        jitter=float(regular.std()) if step else None,
        gaps=len(gaps),
        longest_gap=float(gaps.max(initial=0.0)),
        repeated_stamps=int(np.sum(steps == 0)),
        backward_steps=int(np.sum(steps < 0)),
        clock_drift=None if received is None or (steps < 0).any() else _drift(time, received),
    )


def measure_joints(log: Log, robot: Robot | None, kind: str | None) -> list[JointHealth]:
    """``kind`` is that of the commands, if it is known."""
    steps = np.diff(log.time)
    present = {name: getattr(log, name) for name in SIGNALS if getattr(log, name) is not None}
    joints = []
    for index, name in enumerate(log.joints):
        columns = {signal: values[:, index].copy() for signal, values in present.items()}
        position = columns["position"]
        known = position[np.isfinite(position)]
        effort = _effort(columns, kind)
        limit = float(robot.max_effort[index]) if robot else np.inf
        joints.append(
            JointHealth(
                name=name,
                lowest=float(known.min()) if len(known) else None,
                highest=float(known.max()) if len(known) else None,
                nans={signal: int(np.sum(~np.isfinite(c))) for signal, c in columns.items()},
                wraps=signals.count_wraps(position[:, None])[0],
                jumps=len(signals.find_jumps(position, steps)),
                saturation=0.0 if effort is None else _saturation(effort, limit),
                velocity_scale=_velocity_scale(position, columns.get("velocity"), steps),
            )
        )
    return joints


def _drift(time: Array, received: Array) -> float | None:
    """The change of the least lateness, which unlike the mean holds no queueing."""
    span = len(time) // 50 + 1
    if len(time) < 2 * span:
        return None
    lateness = received - time
    return float(lateness[-span:].min() - lateness[:span].min())


def _effort(columns: dict[str, Array], kind: str | None) -> Array | None:
    command, position = columns.get("command"), columns["position"]
    if command is not None and kind is None:  # a command that the position follows is no effort
        both = np.isfinite(command) & np.isfinite(position)
        follows = both.any() and np.std((command - position)[both]) < 0.5 * np.std(position[both])
        kind = "position" if follows else "effort"
    return command if command is not None and kind == "effort" else columns.get("effort")


def _saturation(effort: Array, limit: float) -> float:
    """The share at the robot's limit, or flat against one that the log itself shows."""
    known = effort[np.isfinite(effort)]
    if not len(known):
        return 0.0
    size = np.abs(known)
    at_limit = size >= 0.995 * limit
    flat = size == size.max()
    varies = len(np.unique(known[:: len(known) // 1000 + 1])) > 10  # steps are flat by design
    if varies and flat.sum() > 5 and flat.mean() > _PLATEAU_SHARE:
        at_limit |= flat
    return float(at_limit.mean())


def _velocity_scale(position: Array, velocity: Array | None, steps: Array) -> float | None:
    if velocity is None:
        return None
    position, velocity, steps = position[:_COMPARED], velocity[:_COMPARED], steps[: _COMPARED - 1]
    return signals.agreeing_scale(np.diff(position), (velocity[1:] + velocity[:-1]) / 2 * steps)

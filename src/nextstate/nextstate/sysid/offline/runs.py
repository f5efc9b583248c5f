"""Logs as identification needs them: evenly sampled, with velocities that do not lag."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import interpolate, signal

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.ticks import Base, Imu
from nextstate.logs import signals
from nextstate.logs.log import Log, Segment
from nextstate.logs.segments import to_segments
from nextstate.robot.robot import Robot
from nextstate.robot.rotations import rotation_matrix
from nextstate.robot.spec.robot import CommandKind
from nextstate.sysid.offline.support import is_legged

MIN_STEPS = 24  # of a run; a shorter one cannot be filtered
_SHORTEST_STEP, _LONGEST_STEP = 0.005, 0.01  # s
_ABOVE_NOISE = 4.0  # times the noise's power, at which a frequency still counts as motion
_LOWEST_RATE, _LOWEST_CUTOFF = 10.0, 4.0  # Hz
GRAVITY = 9.81  # m/s^2
# The columns after a ``Base``'s: the integral of what an accelerometer feels, in the world's frame.
FELT_VELOCITY = slice(Base.SIZE, Base.SIZE + 3)


@dataclass(frozen=True)
class LogRun:
    """An unbroken stretch of one log. Signals have shape (N, J)."""

    log: int  # which of the logs it is from
    step: float  # s between samples
    time: Array  # (N,) s since its log began
    position: Array  # smoothed without lag
    velocity: Array  # the slope of that; logged velocities often lag
    command: Array  # the mean from each sample to the next, or measured effort in its place
    powered: Array  # (N,) 1 while the motors are on, else 0
    rest_speed: Array  # (J,) below this, noise hides which way a joint moves
    base: Array  # (N, 16): a free ``Base`` and ``FELT_VELOCITY``; (N, 0) for one that is held


def choose_drive(logs: Sequence[Log], robot: Robot) -> CommandKind:
    """The robot's own kind of command where every log has it, and otherwise effort."""
    commanded = all(has_commands(log) for log in logs)
    return robot.spec.command.kind if commanded else "effort"


def is_measured(logs: Sequence[Log], robot: Robot) -> bool:
    """Whether measured effort stands in for the commands of every log."""
    if robot.spec.command.kind == "effort":
        return not any(has_commands(log) for log in logs)
    return choose_drive(logs, robot) == "effort"


def name_input(logs: Sequence[Log], robot: Robot) -> str:
    """What drives the fit, in words."""
    if is_measured(logs, robot):
        return "measured effort"
    commands = f"{choose_drive(logs, robot)} commands"
    return commands if all(map(has_commands, logs)) else f"{commands}, measured effort"


def to_runs(
    logs: Sequence[Log], robot: Robot, drive: CommandKind, highest: float = np.inf
) -> list[LogRun]:
    """Every usable stretch, all with one step. Motion above ``highest`` Hz is filtered out.

    The runs of a free base have the robot's period, and the velocities that were logged.
    """
    sampling = min(_sampling(log) or robot.period for log in logs)
    # A servo's windows are long, and it forgets an integrator's errors.
    shortest = _SHORTEST_STEP if drive == "effort" else _LONGEST_STEP
    step = sampling * np.ceil(0.9 * shortest / sampling)
    step = float(step / np.ceil(step / (1.1 * _LONGEST_STEP)))
    step = robot.period if robot.has_free_base else step
    command = robot.spec.command.model_copy(update={"kind": drive})
    spec = robot.spec.model_copy(update={"rate": 1 / step, "command": command})
    resampling = Robot(spec, robot.description, robot.path)
    runs = []
    for index, log in enumerate(logs):
        segments = to_segments(_with_input(log, robot, drive), resampling)
        long_enough = [segment for segment in segments if len(segment.time) > MIN_STEPS]
        if not long_enough:
            raise InputError(
                f"{log.source}: too short, or too broken: it has no {MIN_STEPS * step:.2g} s in "
                "a row with positions and commands or efforts. See what nextstate inspect says."
            )
        longest = max(long_enough, key=lambda segment: len(segment.time))
        sampled = 1 / max(signals.typical_step(log.time), step)
        cutoffs = [min(_cutoff(q, step, sampled), highest) for q in longest.position.T]
        for segment in long_enough:
            run = _run(index, log, segment, step, cutoffs)
            # A leg is fast and its servo forgets a noisy start. Smoothing would pass for a lag.
            runs.append(replace(run, position=segment.position) if is_legged(robot) else run)
    return runs


def _sampling(log: Log) -> float:
    step = signals.typical_step(log.time)
    if step > 1.01 / _LOWEST_RATE:
        raise InputError(
            f"{log.source}: sampled at {1 / step:.3g} Hz. Accepted: "
            f"{_LOWEST_RATE:g} Hz or more. Check the time's unit."
        )
    return step


def has_commands(log: Log) -> bool:
    """Whether every joint was commanded at some time. Commands of zero are commands."""
    return log.command is not None and bool(np.isfinite(log.command).any(axis=0).all())


def _has_efforts(log: Log) -> bool:
    """Drivers that measure none often publish zeros."""
    if log.effort is None or not np.isfinite(log.effort).any(axis=0).all():
        return False
    return bool(np.nan_to_num(log.effort).any())


def _with_input(log: Log, robot: Robot, drive: CommandKind) -> Log:
    """The log with only the input that is to be used."""
    if robot.has_free_base:
        log = replace(log, reference=None, base=_base_rows(log, robot))
    else:
        log = replace(log, velocity=None, reference=None)
    if drive == robot.spec.command.kind and has_commands(log):
        return log
    if drive != "effort" or not _has_efforts(log):
        wanted = "commands" if drive != "effort" else "efforts"
        raise InputError(
            f"{log.source}: it lacks {wanted} for some or all joints. Accepted: logs that all have "
            "<joint>.command, or all <joint>.effort, or a mapping file that says where those are"
        )
    return replace(log, command=None, in_control=None)


def _base_rows(log: Log, robot: Robot) -> Array:
    """A base that no sensor shows is taken to be upright and still."""
    base, elapsed = log.base, np.nan_to_num(np.diff(log.time, prepend=log.time[0]))[:, None]
    if base is None or not np.isfinite(base).any():
        base = np.tile(Base.upright(robot.scene.height).row(), (len(log.time), 1))
    elif log.imu is not None and np.isfinite(log.imu).any():
        # An estimated velocity jumps with each correction by the legs, and this one does not.
        turned = rotation_matrix(Base.of(base).orientation)
        felt = (turned @ Imu.of(log.imu).acceleration[..., None])[..., 0]
        return np.hstack([base, np.nancumsum(felt * elapsed, axis=0) + 0 * felt])
    return np.hstack([base, Base.of(base).velocity + elapsed.cumsum(axis=0) * [0, 0, GRAVITY]])


def _cutoff(position: Array, step: float, sampled: float) -> float:
    """The frequency (Hz) above which a joint's positions are mostly noise."""
    size = min(len(position) - 2, round(1.0 / step))
    frequency, power = signal.welch(np.diff(position, 2), 1 / step, nperseg=size)
    frequency, power = frequency[1:], power[1:] / np.sin(np.pi * frequency[1:] * step) ** 4
    noise = np.median(power[(frequency > 0.3 * sampled) & (frequency <= 0.5 * sampled)])
    moving = frequency[(power > _ABOVE_NOISE * noise) & (frequency < 0.3 * sampled)]
    return float(min(max(1.3 * moving.max(initial=0.0), _LOWEST_CUTOFF), 0.35 * sampled))


def _run(index: int, log: Log, segment: Segment, step: float, cutoffs: list[float]) -> LogRun:
    position = np.column_stack(
        [_smooth(column, step, hz) for column, hz in zip(segment.position.T, cutoffs, strict=True)]
    )
    clock = step * np.arange(len(position))
    velocity = interpolate.CubicSpline(clock, position)(clock, 1)
    # White noise splits between what the filter takes and leaves by their shares of the band.
    kept = 2 * step * np.array(cutoffs)
    noise = np.std(segment.position - position, axis=0) * np.sqrt(kept / (1 - kept))
    speed_noise = noise * 2 * np.pi * np.array(cutoffs) / np.sqrt(3)
    rest_speed = 2 * speed_noise + 0.01 * np.sqrt(np.mean(velocity**2, axis=0)) + 1e-5
    powered = np.ones(len(position))
    if log.powered is not None:
        before = np.searchsorted(log.time, segment.time + step / 2, side="right") - 1
        powered = log.powered[before].astype(float)
    time = segment.time - np.nanmin(log.time)
    base = np.empty((len(time), 0))
    if segment.base is not None:
        velocity, base = segment.velocity, segment.base
    return LogRun(index, step, time, position, velocity, segment.command, powered, rest_speed, base)


def _smooth(values: Array, step: float, cutoff: float) -> Array:
    """A low-pass filter run both ways, on a signal that is continued along its ends' curves."""
    reach = min(max(round(0.5 / (cutoff * step)), 4), len(values))
    pad, at = 4 * reach, np.arange(reach)
    ends = [
        np.polyval(np.polyfit(at, side[:reach], 2), -np.arange(pad, 0, -1))
        for side in (values, values[::-1])
    ]
    sections = signal.butter(4, cutoff, fs=1 / step, output="sos")
    padded = np.concatenate([ends[0], values, ends[1][::-1]])
    return np.asarray(signal.sosfiltfilt(sections, padded)[pad:-pad])

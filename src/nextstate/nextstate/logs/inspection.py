"""What a log holds, what is wrong with it, and whether a model can be trained on it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from nextstate.core.errors import InputError
from nextstate.logs.bags.scan import BagContents
from nextstate.logs.health import JointHealth, SampleTiming, measure_joints, measure_timing
from nextstate.logs.log import Log
from nextstate.logs.names import listed
from nextstate.logs.reading import read_all
from nextstate.logs.stretches import find_stretches
from nextstate.robot.robot import Robot

MIN_SECONDS = 1.0  # of usable data
_LEAST_MOTION = 0.05  # rad or m between a joint's extremes, or this share of a range below 1
_NOTABLE_DRIFT = (0.01, 1e-3)  # s, and share of the duration
_NOTABLE_SATURATION = 0.01
_LIMIT_MARGIN = 0.1  # rad or m


@dataclass(frozen=True)
class TopicSummary:
    """One topic of a bag."""

    name: str
    type: str
    messages: int
    rate: float | None  # Hz, the mean by receive time


@dataclass(frozen=True)
class Inspection:
    """The result of ``nextstate inspect``. Its fields are the keys of the JSON."""

    log: str
    format: str  # mcap, sqlite3, ros1, empty or table
    messages: int  # as many as were really read; of a table, its rows
    topics: list[TopicSummary]
    notes: list[str]  # what the reader assumed or repaired
    timing: SampleTiming | None = None
    joints: list[JointHealth] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    trainable: bool = False
    usable_seconds: float = 0.0
    verdict: str = ""
    mends: list[str] = field(default_factory=list)  # what to change in which file, line by line


# From a log to the causes for which it is refused, and the lines that mend them.
Audit = Callable[[Robot, Log], tuple[list[str], list[str]]]


def inspect_log(
    path: Path, robot: Robot | None = None, mapping: Path | None = None, audit: Audit | None = None
) -> Inspection:
    """Read a log and judge it. Without a robot, it is judged at its own rate."""
    reading = read_all(path, robot, mapping, reference=False)
    log, bag = reading.log, reading.bag
    found = Inspection(
        log=str(path),
        format=bag.storage if bag else "table",
        messages=reading.messages,
        topics=_topics(bag) if bag else [],
        notes=list(log.notes if log else bag.notes if bag else ()),
    )
    if log is None:
        return replace(found, verdict=_cannot_train(reading.why_no_log, str(path)))
    with np.errstate(all="ignore"):  # logs may hold any bit pattern
        timing = measure_timing(log.time, None if bag and bag.is_own else reading.received)
        joints = measure_joints(log, robot, reading.kind)
        problems = [*_timing_problems(timing), *_joint_problems(log, joints, robot)]
        found = replace(found, timing=timing, joints=joints, problems=problems)
        period = robot.period if robot else 1 / (timing.rate or 100.0)
        found = _judged(found, log, period, reading.kind or "effort", robot)
        causes, mends = audit(robot, log) if audit and robot else ([], [])
    if not causes:
        return found
    verdict = _cannot_train("; ".join(causes), log.source)
    return replace(
        found, problems=[*problems, *causes], mends=mends, trainable=False, verdict=verdict
    )


def _topics(bag: BagContents) -> list[TopicSummary]:
    return [
        TopicSummary(
            topic.name,
            topic.type,
            count.messages,
            (count.messages - 1) * 1e9 / span if (span := count.last - count.first) > 0 else None,
        )
        for topic, count in sorted(bag.counts.items())
    ]


def _timing_problems(timing: SampleTiming) -> Iterator[str]:
    if timing.gaps:
        yield f"gaps between samples: {timing.gaps}, the longest {timing.longest_gap:.3g} s"
    if timing.repeated_stamps:
        yield f"samples that repeat the stamp before: {timing.repeated_stamps}"
    if timing.backward_steps:
        yield f"steps backward in time: {timing.backward_steps}"
    drift = timing.clock_drift or 0.0
    if abs(drift) > max(_NOTABLE_DRIFT[0], _NOTABLE_DRIFT[1] * timing.duration):
        yield (
            f"clock drift: the recorder's clock advanced {abs(drift):.3g} s "
            f"{'more' if drift > 0 else 'less'} than the stamps, as under simulated time"
        )


def _joint_problems(log: Log, joints: list[JointHealth], robot: Robot | None) -> Iterator[str]:
    findings = {
        f"NaN or infinite {signal} values": [joint.nans[signal] > 0 for joint in joints]
        for signal in joints[0].nans
        # Where the log says when the motors were driven, a missing command is no fault.
        if signal != "command" or (log.in_control is None and log.powered is None)
    }
    findings |= {
        "saturation: the effort sits at a limit": [
            joint.saturation > _NOTABLE_SATURATION for joint in joints
        ],
        "wrapped angles, which are unwrapped for training": [j.wraps > 0 for j in joints],
        "jumps in position": [joint.jumps > 0 for joint in joints],
        "velocity and position disagree in unit or sign": [
            joint.velocity_scale is not None and not 0.5 < joint.velocity_scale < 2
            for joint in joints
        ],
        "little or no motion": [not moves for moves in _moving(joints, robot)],
    }
    if robot:
        findings["positions outside the robot's limits; check unit, gears and offset"] = [
            (joint.lowest is not None and joint.lowest < lower - _LIMIT_MARGIN)
            or (joint.highest is not None and joint.highest > upper + _LIMIT_MARGIN)
            for joint, lower, upper in zip(joints, robot.lower, robot.upper, strict=True)
        ]
    for problem, flags in findings.items():
        if names := [joint.name for joint, flag in zip(joints, flags, strict=True) if flag]:
            yield f"{problem} ({listed(names)})"


def _moving(joints: list[JointHealth], robot: Robot | None) -> list[bool]:
    ranges = np.minimum(robot.upper - robot.lower, 1.0) if robot else np.ones(len(joints))
    return [
        (joint.highest or 0.0) - (joint.lowest or 0.0) > _LEAST_MOTION * span
        for joint, span in zip(joints, ranges, strict=True)
    ]


def _judged(
    found: Inspection, log: Log, period: float, kind: str, robot: Robot | None
) -> Inspection:
    try:
        stretches = find_stretches(log, period, kind, bool(robot and robot.has_free_base))
    except InputError as error:
        return replace(found, verdict=_cannot_train(str(error), log.source))
    spans = [log.time[rows[-1]] - log.time[rows[0]] for rows in stretches.rows]
    found = replace(found, usable_seconds=float(sum(spans)))
    usable = f"{found.usable_seconds:.4g} s in {len(spans)} unbroken stretch"
    usable += "es" if len(spans) > 1 else ""
    if not any(_moving(found.joints, robot)):
        why_not = "no joint moves enough"
    elif not stretches.command.any():
        why_not = "its efforts or commands are all zero"
    elif found.usable_seconds < MIN_SECONDS:
        why_not = f"only {usable} can be used, and {MIN_SECONDS:g} s is the least"
    else:
        stand_in = ", with measured effort in place of commands" if stretches.measured else ""
        return replace(found, trainable=True, verdict=f"Can train a model: {usable}{stand_in}.")
    return replace(found, verdict=_cannot_train(why_not, log.source))


def _cannot_train(reason: str, source: str) -> str:
    reason = reason.removeprefix(f"{source}: ").removeprefix("nothing to learn from: ")
    return f"Cannot train a model: {reason.rstrip('.')}."

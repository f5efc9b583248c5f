"""The change detector over a recorded log."""

from dataclasses import replace
from typing import Any

import numpy as np

from nextstate.control.model import Model
from nextstate.core.ticks import Measurement, Mode, Step
from nextstate.logs.log import Log, Segment
from nextstate.logs.segments import to_segments
from nextstate.robot.robot import Robot
from nextstate.safety.alarm import Alarm
from nextstate.safety.detection.signals import samples
from nextstate.safety.detection.supervisor import make_detector
from nextstate.sysid.online.identifier import Identifier

_OF_MOTORS = ("limb", "joints", "strength")  # what a floating robot's alarm may add


def summarise_changes(robot: Robot, model: Model | None, log: Log) -> dict[str, Any]:
    """The alarms as plain data, with times in s from the log's first sample."""
    segments = to_segments(replace(log, touching=None), robot)
    start = float(log.time[np.isfinite(log.time)][0])
    calibration = model.calibration if model else None
    changes = [
        {
            "time": round(alarm.stamp - start, 6),
            "change_time": round(float(alarm.change_stamp or alarm.stamp) - start, 6),
            "joint": alarm.joint,
            "message": alarm.message,
            **{key: getattr(alarm, key) for key in _OF_MOTORS if hasattr(alarm, key)},
        }
        for alarm in detect_changes(robot, model, segments)
    ]
    return {
        "alarms": [change["time"] for change in changes],
        "changes": changes,
        "calibration": calibration
        and calibration.model_dump(include={"episodes", "episode_seconds"}),
        "start_stamp": start,
        "seconds": sum(float(segment.time[-1] - segment.time[0]) for segment in segments),
    }


def detect_changes(robot: Robot, model: Model | None, segments: list[Segment]) -> list[Alarm]:
    """The alarms that the monitor would raise. On a fixed base, recovery needs identification.

    A log cannot be stopped: where the fallback would latch, the detector waits for recovery.
    """
    detector = make_detector(robot, model)
    identifier = None if robot.has_contacts else Identifier(robot, model)
    alarms, tick = [], 0
    for segment in segments:
        detector.restart()
        for stamp, state, command in samples(segment):
            tick += 1  # never 0, so that what was learned carries over a break in the log
            measurement = Measurement(tick, stamp, state)
            if alarm := detector.observe(measurement):
                alarms.append(alarm)
            detector.sent(command)
            mode = Mode.RUNNING if detector.mode is Mode.RUNNING else Mode.CAUTION
            if identifier and (estimate := identifier.on_step(Step(measurement, mode, command))):
                detector.on_estimate(estimate)
        if identifier:
            identifier.on_step(Step(measurement, Mode.DISARMED, None))
    return alarms

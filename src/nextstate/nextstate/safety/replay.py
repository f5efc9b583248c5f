"""The change detector over a recorded log."""

from nextstate.identification.identifier import Identifier
from nextstate.inverse.model import Model
from nextstate.logs.log import Segment
from nextstate.robot.robot import Robot
from nextstate.safety.alarm import Alarm
from nextstate.safety.detector import Detector
from nextstate.safety.signals import Transitions, samples
from nextstate.ticks import Measurement, Mode, Step


def detect_changes(robot: Robot, model: Model, segments: list[Segment]) -> list[Alarm]:
    """The alarms that the monitor would raise. Identification runs too, as recovery needs it.

    A log cannot be stopped: where the fallback would latch, the detector waits for recovery.
    """
    detector, identifier = Detector(robot, model), Identifier(robot, model)
    alarms, tick = [], 0
    for segment in segments:
        transitions = Transitions(robot, identifier.physics)
        detector.restart()
        for stamp, state, command in samples(segment):
            tick += 1  # never 0, so that what was learned carries over a break in the log
            measurement = Measurement(tick, stamp, state)
            transition = transitions.observe(measurement, model)
            if transition and (alarm := detector.update(transition)):
                alarms.append(alarm)
            transitions.sent(command)
            mode = Mode.RUNNING if detector.mode is Mode.RUNNING else Mode.CAUTION
            if estimate := identifier.on_step(Step(measurement, mode, command)):
                detector.on_estimate(estimate)
        identifier.on_step(Step(measurement, Mode.DISARMED, None))
    return alarms

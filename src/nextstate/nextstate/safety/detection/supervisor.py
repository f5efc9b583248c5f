"""Watches how the robot behaves under control: changes, unfamiliar states, saturated motors."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from nextstate.control.model import Model
from nextstate.core.arrays import Array, Mask
from nextstate.core.ticks import Estimate, Measurement, Mode, Proposal
from nextstate.robot.robot import Robot
from nextstate.safety.alarm import Alarm
from nextstate.safety.detection.detector import Detector

if TYPE_CHECKING:
    from nextstate.safety.detection.floating import FloatingDetector

_FLAG_MEMORY = 0.5  # s
_RAISE, _LOWER = 0.3, 0.05  # shares of recent ticks at which a flag goes up, and down again
_FAMILIAR = 0.5


class _Flag:
    """A condition that counts once it has held for a while, so that it does not flicker."""

    def __init__(self, period: float, size: int) -> None:
        self._weight = -math.expm1(-period / _FLAG_MEMORY)
        self.shares = np.zeros(size)
        self.is_up = False
        self._top = 0.0

    def rises(self, present: Mask | bool) -> bool:
        if present is False or (present is not True and not any(present.tolist())):
            if not self._top:
                return False
            self._top *= 1 - self._weight
            self.shares *= 1 - self._weight
        else:
            self.shares += self._weight * (present - self.shares)
            self._top = max(self.shares.tolist())
        was_up, self.is_up = self.is_up, self._top > (_LOWER if self.is_up else _RAISE)
        return self.is_up and not was_up


def make_detector(robot: Robot, model: Model | None) -> "Detector | FloatingDetector":
    """The change detector for a robot's kind of base."""
    if not robot.has_contacts:
        return Detector(robot, model)
    from nextstate.safety.detection.floating import FloatingDetector  # fixed bases need no MuJoCo

    return FloatingDetector(robot, model)


class ModeSupervisor:
    """Chooses between running, caution and fallback. Each tick, call ``judge``, then ``sent``."""

    def __init__(self, robot: Robot, report: Callable[[Alarm], None]) -> None:
        self._robot = robot
        self._report = report
        self.load_model(None)
        self.restart()

    def load_model(self, model: Model | None) -> None:
        """Swap the model. With none, the detector calibrates itself as the robot moves."""
        self._detector = make_detector(self._robot, model)  # a refusal leaves the old one

    def on_estimate(self, estimate: Estimate) -> None:
        """Take the online estimate."""
        self._detector.on_estimate(estimate)

    def forget(self) -> None:
        """Start a fresh run, with the model as it was trained."""
        self._detector.forget()
        self.restart()

    def restart(self) -> None:
        """Start again after a spell out of control."""
        self._saturation = _Flag(self._robot.period, len(self._robot.joints))
        self._strangeness = _Flag(self._robot.period, 1)
        self._familiarity = 1.0
        self._detector.restart()

    def may_stop(self, measurement: Measurement) -> bool:
        """Whether ``judge`` could ask for the fallback."""
        return self._detector.may_give_up(measurement.stamp)

    def judge(self, proposal: Proposal) -> tuple[Mode, str]:
        """The mode for this tick, and why."""
        measurement, familiarity = proposal.measurement, proposal.familiarity
        self._familiarity = familiarity
        if self._strangeness.rises(not familiarity >= _FAMILIAR):
            message = "the robot is outside the training data, where the network does not help"
            self._report(Alarm("unfamiliar", measurement.stamp, message))
        detector = self._detector
        if isinstance(detector, Detector):
            detector.is_at_surface = proposal.touch is not None
        if alarm := detector.observe(measurement):
            self._report(alarm)
        if detector.change is None or detector.mode is Mode.RUNNING:
            return Mode.RUNNING, ""
        lasting = "adaptation did not explain " if detector.mode is Mode.FALLBACK else ""
        return detector.mode, lasting + detector.change.message

    def sent(self, command: Array, saturated: Mask, stamp: float) -> None:
        """Learn the command that answered a measurement, and which motors it asks all of."""
        self._detector.sent(command)
        if self._saturation.rises(saturated):
            joint = self._robot.joints[int(self._saturation.shares.argmax())]
            message = f"{joint} is at its effort limit, which no model can make up for"
            self._report(Alarm("saturation", stamp, message, joint))

    def status(self) -> dict[str, str]:
        """Readable values for diagnostics."""
        margin = 0.0 if self._detector.change else max(1 - self._detector.level, 0.0)
        return {
            "detector": self._detector.describe(),
            "saturation": f"{self._saturation.shares.max():.2f}",
            "familiarity": f"{self._familiarity:.2f}",
            "detector_margin": f"{margin:.2f}",
        }

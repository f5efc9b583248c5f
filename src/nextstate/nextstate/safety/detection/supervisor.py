"""Watches how the robot behaves under control: changes, unfamiliar states, saturated motors."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from nextstate.control.model import Model
from nextstate.control.physics import PhysicsLayer
from nextstate.core.arrays import Array, Mask
from nextstate.core.ticks import Estimate, Measurement, Mode
from nextstate.robot.robot import Robot
from nextstate.safety.alarm import Alarm
from nextstate.safety.detection.detector import Detector
from nextstate.safety.detection.signals import TransitionStream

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


class ModeSupervisor:
    """Chooses between running, caution and fallback. Each tick, call ``judge``, then ``sent``."""

    def __init__(self, robot: Robot, report: Callable[[Alarm], None]) -> None:
        self._robot = robot
        self._report = report
        self._detector: Detector | None = None
        self.forget()

    @cached_property
    def _physics(self) -> PhysicsLayer:
        return PhysicsLayer(self._robot)

    def load_model(self, model: Model | None) -> None:
        """Swap the model. With none, the detector calibrates itself as the robot moves."""
        if not self._robot.has_contacts:
            self._detector = Detector(self._robot, model)  # a refusal leaves the old one
            self._transitions = TransitionStream(self._robot, self._physics)

    def on_estimate(self, estimate: Estimate) -> None:
        """Take the online estimate."""
        if self._detector:
            self._detector.on_estimate(estimate)

    def forget(self) -> None:
        """Start a fresh run, with the model as it was trained."""
        if self._detector:
            self._detector.forget()
        self.restart()

    def restart(self) -> None:
        """Start again after a spell out of control."""
        self._saturation = _Flag(self._robot.period, len(self._robot.joints))
        self._strangeness = _Flag(self._robot.period, 1)
        self._familiarity = 1.0
        if self._detector:
            self._transitions = TransitionStream(self._robot, self._physics)
            self._detector.restart()

    def may_stop(self, measurement: Measurement) -> bool:
        """Whether ``judge`` could ask for the fallback."""
        return self._detector is not None and self._detector.may_give_up(measurement.stamp)

    def judge(self, measurement: Measurement, familiarity: float) -> tuple[Mode, str]:
        """The mode for this tick, and why."""
        self._familiarity = familiarity
        if self._strangeness.rises(not familiarity >= _FAMILIAR):
            message = "the robot is outside the training data, where the network does not help"
            self._report(Alarm("unfamiliar", measurement.stamp, message))
        if (detector := self._detector) is None:
            return Mode.RUNNING, ""
        transition = self._transitions.observe(measurement, detector.model)
        if transition and (alarm := detector.update(transition)):
            self._report(alarm)
        if detector.change is None or detector.mode is Mode.RUNNING:
            return Mode.RUNNING, ""
        lasting = "adaptation did not explain " if detector.mode is Mode.FALLBACK else ""
        return detector.mode, lasting + detector.change.message

    def sent(self, command: Array, saturated: Mask, stamp: float) -> None:
        """Learn the command that answered a measurement, and which motors it asks all of."""
        if self._detector:
            self._transitions.sent(command)
        if self._saturation.rises(saturated):
            joint = self._robot.joints[int(self._saturation.shares.argmax())]
            message = f"{joint} is at its effort limit, which no model can make up for"
            self._report(Alarm("saturation", stamp, message, joint))

    def status(self) -> dict[str, str]:
        """Readable values for diagnostics."""
        status = {
            "detector": self._describe_detector(),
            "saturation": f"{self._saturation.shares.max():.2f}",
            "familiarity": f"{self._familiarity:.2f}",
        }
        if self._detector:
            margin = 0.0 if self._detector.change else max(1 - self._detector.level, 0.0)
            status["detector_margin"] = f"{margin:.2f}"
        return status

    def _describe_detector(self) -> str:
        if (detector := self._detector) is None:
            return "off: on a floating base only falls are detected, not changes"
        if (calibration := detector.model.calibration) is None:
            return f"calibrating itself, on {detector.experience:.0f} s of motion"
        if detector.stale:
            return "the model is stale: the robot has changed, so train again"
        return calibration.describe()

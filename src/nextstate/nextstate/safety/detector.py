"""Change detection against a frozen model, and recovery on the adapted one."""

from dataclasses import replace

import numpy as np

from nextstate.errors import InputError
from nextstate.inverse.model import Model
from nextstate.inverse.physics import PhysicsLayer
from nextstate.robot.robot import Robot
from nextstate.safety.alarm import Alarm
from nextstate.safety.cusum import LEAST_THRESHOLD, Cusum
from nextstate.safety.signals import LASTING, SIGNALS, ErrorSignals, Transition, rough_scales
from nextstate.ticks import Estimate, Mode

_RECOVERY_TIME = 0.75  # s for which the error must be back in range
# A model adapted in seconds is rougher than a trained one, above all in poses yet to come.
_ADAPTED_WIDENING = 2.0
_STALE_LASTING_WIDENING = 4.0


class Detector:
    """Says whether the robot still behaves as a model predicts.

    What it may do rests on the calibration. Without one it only raises alarms. With one from
    little data it also asks for caution, and only with enough does it ever ask for the fallback.
    """

    def __init__(self, robot: Robot, model: Model) -> None:
        self._robot = robot
        self._physics = PhysicsLayer(robot)
        self.model = model
        calibration, rough = model.calibration, rough_scales(robot, model, 1.0)
        if calibration and [len(row) for row in calibration.scales] != [len(row) for row in rough]:
            raise InputError(
                f"model {model.id}: calibration.scales: wrong size. Accepted: shape {rough.shape}"
            )
        self._scales = np.array(calibration.scales) if calibration else rough
        self.threshold = calibration.threshold if calibration else LEAST_THRESHOLD
        self.forget()

    @property
    def mode(self) -> Mode:
        """The mode that the detector asks for."""
        if self.change is None or self.model.calibration is None:
            return Mode.RUNNING
        return Mode.FALLBACK if self._given_up else Mode.CAUTION

    @property
    def level(self) -> float:
        """The statistic as a share of the threshold; above 1 is an alarm."""
        return self._cusum.statistic / self.threshold

    def forget(self) -> None:
        """Go back to the model as it was trained."""
        self._reference = self._adapted = self.model
        self.stale = False
        self.restart()

    def restart(self) -> None:
        """Start watching afresh, against the present reference."""
        self._signals = ErrorSignals(self._robot, self._physics)
        self._resume()

    def on_estimate(self, estimate: Estimate) -> None:
        """Take the online estimate, if it belongs to this model."""
        if estimate.model_id == self.model.id and np.isfinite(estimate.values).all():
            self._adapted = replace(self.model, values=estimate.values, timing=estimate.timing)

    def update(self, transition: Transition) -> Alarm | None:
        """Judge one transition. A change raises one alarm, however long it lasts."""
        signals = self._signals.update(transition, self._reference)
        statistic = self._cusum.update(signals, transition.stamp)
        if self.change is not None:
            self._follow_recovery(transition, self.change)
            return None
        if statistic <= self.threshold:
            return None
        signal, index, began = self._cusum.culprit()
        joint = self._robot.joints[index]
        began -= self._robot.period  # a stamp is its transition's end
        message = f"{SIGNALS[signal]} on {joint}"
        self.change = Alarm("change", transition.stamp, message, joint, began)
        self._adapted_signals = ErrorSignals(self._robot, self._physics)
        self._adapted_cusum = Cusum(_ADAPTED_WIDENING * self._scales)
        self._reference_wrong_at = self._adapted_wrong_at = transition.stamp
        return self.change

    def _resume(self) -> None:
        scales = self._scales.copy()
        if self.stale:
            scales *= _ADAPTED_WIDENING
            scales[LASTING] *= _STALE_LASTING_WIDENING
        self._cusum = Cusum(scales)
        self.change: Alarm | None = None
        self._given_up = False

    def _follow_recovery(self, transition: Transition, change: Alarm) -> None:
        stamp, calibration = transition.stamp, self.model.calibration
        self._adapted_cusum.update(self._adapted_signals.update(transition, self._adapted), stamp)
        if not self._cusum.is_in_range:
            self._reference_wrong_at = stamp
        if not self._adapted_cusum.is_in_range:
            self._adapted_wrong_at = stamp
        # A knock or a false alarm passes by itself, and then the calibration still holds.
        passed = stamp - self._reference_wrong_at
        if passed >= _RECOVERY_TIME:
            self._resume()
        elif stamp - self._adapted_wrong_at >= _RECOVERY_TIME and passed < _RECOVERY_TIME / 3:
            self._freeze_adapted()
        elif self._adapted_wrong_at - change.stamp > self._robot.spec.safety.caution_time:
            if calibration is not None and calibration.may_stop:
                self._given_up = True
            elif calibration is not None:
                self._freeze_adapted()

    def _freeze_adapted(self) -> None:
        self._reference, self._signals, self.stale = self._adapted, self._adapted_signals, True
        self._resume()

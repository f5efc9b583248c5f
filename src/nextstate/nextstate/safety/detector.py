"""Change detection against a frozen model, and recovery on the adapted one."""

from collections import deque
from dataclasses import replace

import numpy as np

from nextstate.control.model import Model
from nextstate.control.regressor.physics import PhysicsLayer
from nextstate.errors import InputError
from nextstate.robot.robot import Robot
from nextstate.safety.alarm import Alarm
from nextstate.safety.cusum import LEAST_THRESHOLD, Cusum
from nextstate.safety.signals import LASTING, SIGNALS, ErrorSignals, Transition, rough_scales
from nextstate.ticks import Estimate, Mode

_SEPARATION = 0.25  # s; errors that are closer together belong to one change
_RECOVERY_TIME = 0.75  # s for which the error must be back in range
_MOSTLY = 0.8  # of that time: a reference that is wrong more often has been outlived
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
        self.change: Alarm | None = None  # the one that is being recovered from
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

    def may_give_up(self, stamp: float) -> bool:
        """Whether the transition that ends at a stamp could make it ask for the fallback."""
        return self._given_up or (self.change is not None and self._is_overdue(stamp, self.change))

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
        stamp = transition.stamp
        self._cusum.update(self._signals.update(transition, self._reference), stamp)
        if self.change is None:
            return self._begin_recovery(stamp) if self.level > 1 else None
        self._adapted_cusum.update(self._adapted_signals.update(transition, self._adapted), stamp)
        alarm = self._further_alarm(stamp)
        self._follow_recovery(stamp, self.change)
        return alarm

    def _resume(self) -> None:
        scales = self._scales.copy()
        if self.stale:
            scales *= _ADAPTED_WIDENING
            scales[LASTING] *= _STALE_LASTING_WIDENING
        self._cusum = Cusum(scales)
        self.change, self._given_up = None, False

    def _alarm(self, stamp: float) -> Alarm:
        signal, index, began = self._cusum.culprit()
        joint, self._alarmed_at = self._robot.joints[index], stamp
        # A stamp is the end of its transition.
        return Alarm(
            "change", stamp, f"{SIGNALS[signal]} on {joint}", joint, began - self._robot.period
        )

    def _begin_recovery(self, stamp: float) -> Alarm:
        self.change = self._alarm(stamp)
        self._adapted_signals = ErrorSignals(self._robot, self._physics)
        self._adapted_cusum = Cusum(_ADAPTED_WIDENING * self._scales)
        ticks = max(round(_RECOVERY_TIME / self._robot.period), 1)
        self._reference_wrong, self._adapted_wrong = deque([True], ticks), deque([True], ticks)
        self._accounted_at = np.full(len(self._robot.joints), -np.inf)
        return self.change

    def _further_alarm(self, stamp: float) -> Alarm | None:
        """During recovery, for a joint that had been quiet and now goes wrong."""
        quiet_for = stamp - self._accounted_at
        accounted = (quiet_for < _SEPARATION) | (stamp - self._alarmed_at < _SEPARATION)
        self._accounted_at[accounted & self._cusum.out_of_range] = stamp
        # What the adapted model explains belongs to the change that it has adapted to.
        self._cusum.clear(accounted | ~self._adapted_cusum.out_of_range)
        return self._alarm(stamp) if self.level > 1 else None

    def _follow_recovery(self, stamp: float, change: Alarm) -> None:
        calibration = self.model.calibration
        self._reference_wrong.append(bool(self._cusum.out_of_range.any()))
        self._adapted_wrong.append(bool(self._adapted_cusum.out_of_range.any()))
        overdue = self._is_overdue(stamp, change)
        if not any(self._reference_wrong):
            self._resume()  # a knock or a false alarm has passed, and the calibration still holds
        elif not any(self._adapted_wrong):
            if overdue or sum(self._reference_wrong) > _MOSTLY * len(self._reference_wrong):
                self._freeze_adapted()
        elif overdue and self._adapted_wrong[-1] and calibration is not None:
            if calibration.may_stop:
                self._given_up = True
            else:
                self._freeze_adapted()

    def _is_overdue(self, stamp: float, change: Alarm) -> bool:
        return stamp - change.stamp > self._robot.spec.safety.caution_time

    def _freeze_adapted(self) -> None:
        self._reference, self._signals, self.stale = self._adapted, self._adapted_signals, True
        self._resume()

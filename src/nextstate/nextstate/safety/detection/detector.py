"""Change detection against the online estimate, and the recovery after an alarm."""

import math
from collections import deque

import numpy as np

from nextstate.control.calibration import Calibration
from nextstate.control.model import Model
from nextstate.control.physics import PhysicsLayer
from nextstate.core.arrays import Array, is_finite
from nextstate.core.errors import InputError
from nextstate.core.ticks import Estimate, Measurement, Mode
from nextstate.robot.robot import Robot
from nextstate.safety.alarm import Alarm
from nextstate.safety.detection.signals import (
    DELAY,
    LASTING,
    SIGNALS,
    SUDDEN,
    ErrorSignals,
    Signals,
    Transition,
    TransitionStream,
)
from nextstate.safety.detection.thresholds import Thresholds

DRIFT = "a drift from the trained model"

_ESTIMATE_AGE = 0.25  # s; a newer estimate may have taken up the change that is looked for
# Caution makes identification start over. With no model it weighs a load better if it starts at
# its own test for a jump, a few ticks later.
_HEAD_START = 0.15  # s
_SEPARATION = 0.25  # s; errors that are closer together belong to one change
_RECOVERY_TIME = 0.75  # s for which the error must be back in range
_DEPARTURE_TIME = 0.7  # s for which the trained model must be out of range, longer than for a knock
_MOSTLY = 0.8  # of ``caution_time``
_MOVING = 0.05  # rad/s; identification learns nothing from a robot that stands
_EXPLAINED = 0.7  # of its range, below which the online estimate accounts for a lasting error
_ONSET = 0.2  # of its range, below which a signal had not yet begun to rise


class Detector:
    """Says whether the robot still behaves as it did a moment ago, and as its model was trained.

    Only a model with enough held-out data lets it ask for the fallback. Each tick, call
    ``observe``, then ``sent``.
    """

    def __init__(self, robot: Robot, model: Model | None = None) -> None:
        self._robot, self._physics = robot, PhysicsLayer(robot)
        self.model = model or Model.untrained(robot)
        if calibration := self.model.calibration:
            _check_shapes(self.model.id, calibration, len(robot.joints))
        self._may_stop = bool(calibration and calibration.may_stop)
        self._thresholds = Thresholds(robot, self._physics, calibration)
        self.change: Alarm | None = None  # the one that is being recovered from
        self.is_at_surface = False  # then its force is expected, and no torque is judged here
        self.forget()

    @property
    def mode(self) -> Mode:
        """The mode that the detector asks for."""
        if self.change is None:
            return Mode.RUNNING
        if self._given_up:
            return Mode.FALLBACK
        is_early = not self.model.id and self._recent[-1][0] - self.change.stamp < _HEAD_START
        return Mode.RUNNING if is_early else Mode.CAUTION

    def describe(self) -> str:
        """Its state, for diagnostics."""
        if (calibration := self.model.calibration) is None:
            seconds = np.median(self._thresholds.experience)
            return f"calibrating itself, on {seconds:.0f} s of motion"
        if self.stale:
            return "the model is stale: the robot has changed, so train again"
        return calibration.describe()

    def may_give_up(self, stamp: float) -> bool:
        """Whether the transition that ends at a stamp could make it ask for the fallback."""
        return self._given_up or (self._may_stop and self._is_overdue(stamp))

    def forget(self) -> None:
        """Go back to the model as it was trained."""
        self._thresholds.forget()
        self._estimate: Estimate | None = None
        self.stale = False  # whether the robot has departed from the trained model
        self.restart()

    def restart(self) -> None:
        """Start watching afresh, with what has been learned."""
        self._transitions = TransitionStream(self._robot, self._physics)
        self._signals = ErrorSignals(self._robot, self._physics, self.model)
        if self._estimate:
            self._signals.adopt(self._estimate)
        self._thresholds.skip()
        self._newest: Estimate | None = None
        self._waiting: tuple[float, Estimate] | None = None  # and the stamp at which it came
        ticks = math.ceil(_RECOVERY_TIME / self._robot.period)
        self._recent: deque[tuple[float, Signals, Array]] = deque(maxlen=ticks)
        self._wrong_at = np.full(len(self._robot.joints), -np.inf)  # s, when last out of range
        self._departed = np.zeros(len(self._robot.joints))  # s for which the trained model was so
        self._alarmed_at = -math.inf
        self.level = 0.0  # the largest signal as a share of its range; above 1 is an alarm
        self.change, self._given_up = None, False

    def on_estimate(self, estimate: Estimate) -> None:
        """Take the online estimate, if it belongs to this model."""
        if estimate.model_id == self.model.id and is_finite(estimate.values):
            self._newest = estimate

    def observe(self, measurement: Measurement) -> Alarm | None:
        """Judge the tick that ends here. A change raises one alarm, however long it lasts."""
        transition = self._transitions.observe(measurement, self.model)
        return self._judge(transition) if transition else None

    def sent(self, command: Array | None) -> None:
        """Record the command that answered the latest measurement."""
        self._transitions.sent(command)

    def _judge(self, transition: Transition) -> Alarm | None:
        stamp = transition.stamp
        self._age_estimates(stamp)
        signals = self._signals.update(transition, self.is_at_surface)
        limits = self._thresholds.limits(signals)
        if self.is_at_surface:
            limits[[SUDDEN, LASTING, DELAY]] = np.inf
        levels = signals.sizes / limits
        adapted = levels[LASTING].copy()
        if self.model.calibration and not self.stale:
            # Identification would hide a slow change. Nor may the ranges grow with it.
            levels[LASTING] = signals.lasting_as_trained / limits[LASTING]
            lasting = signals.sizes[LASTING]
            np.minimum(lasting, signals.lasting_as_trained, out=lasting)
            self._departed = (self._departed + self._robot.period) * (levels[LASTING] > 1)
            self.stale = max(self._departed.tolist()) > _DEPARTURE_TIME
        self._recent.append((stamp, signals, levels))
        self.level = float(levels.item(levels.argmax()))  # quicker than ``max``
        alarm = self._alarm(stamp, levels, adapted) if self.level > 1 else None
        if alarm and self.change is None:
            self.change, self._unexplained = alarm, 0.0
            self._thresholds.skip()
        if self.change:
            self._recover(stamp, signals)
        elif self.is_at_surface:
            self._thresholds.skip()
        else:
            self._thresholds.learn(signals)
        return alarm

    def _age_estimates(self, stamp: float) -> None:
        if self._waiting and abs(stamp - self._waiting[0]) >= _ESTIMATE_AGE:
            self._estimate, self._waiting = self._waiting[1], None
            self._signals.adopt(self._estimate)
        if self._newest and not self._waiting:
            self._waiting, self._newest = (stamp, self._newest), None

    def _alarm(self, stamp: float, levels: Array, adapted: Array) -> Alarm | None:
        """During recovery only if every joint that is out of range had been quiet."""
        wrong = levels.max(0) > 1
        latest = max(self._wrong_at[wrong].max(), self._alarmed_at)
        self._wrong_at[wrong] = stamp
        if self.change and stamp - latest < _SEPARATION:
            return None
        signal, index = divmod(int(levels.argmax()), levels.shape[1])
        quiet = (at for at, _, past in reversed(self._recent) if past[signal, index] < _ONSET)
        self._alarmed_at, began = stamp, next(quiet, self._recent[0][0])
        if signal == DELAY:  # it is shared by all joints
            return Alarm("change", stamp, SIGNALS[signal], None, began)
        joint = self._robot.joints[index]
        drifted = signal == LASTING and adapted[index] < _EXPLAINED and self.change is None
        self.stale |= bool(drifted)
        what = DRIFT if drifted else SIGNALS[signal]
        return Alarm("change", stamp, f"{what} on {joint}", joint, began)

    def _recover(self, stamp: float, signals: Signals) -> None:
        if self.level > 1 and max(signals.speed.tolist()) > _MOVING:
            self._unexplained += self._robot.period
        if stamp - self._wrong_at.max() >= _RECOVERY_TIME:
            if self.stale or not self.model.calibration:  # else it was a knock
                self._thresholds.widen()
            self.change, self._given_up = None, False
        elif self._is_overdue(stamp):
            patience = _MOSTLY * self._robot.spec.safety.caution_time
            self._given_up |= self._may_stop and self.level > 1 and self._unexplained > patience
            if not self._given_up:
                self._thresholds.accept([each for _, each, _ in self._recent])
                self.change, self.stale = None, True

    def _is_overdue(self, stamp: float) -> bool:
        change = self.change
        return change is not None and stamp - change.stamp > self._robot.spec.safety.caution_time


def _check_shapes(name: str, calibration: Calibration, joints: int) -> None:
    scales = calibration.scales[-len(SIGNALS) :]
    parts = ("scales", scales, len(SIGNALS)), ("covariance", calibration.covariance, joints)
    for field, rows, count in parts:
        if rows is not None and [len(row) for row in rows] != [joints] * count:
            raise InputError(
                f"model {name}: calibration.{field}: wrong size. Accepted: shape {(count, joints)}"
            )

"""Online identification: follows the physics layer's parameters from the monitor's Steps."""

from collections import deque

import numpy as np

from nextstate.arrays import Array
from nextstate.control.model import Model
from nextstate.control.regressor.hindsight import Hindsight, Label, sliding_weight
from nextstate.control.regressor.physics import PhysicsLayer
from nextstate.engines.motor import acting_weights
from nextstate.robot.robot import Robot
from nextstate.sysid.online.smoothing import row_stride, smoothing_share
from nextstate.sysid.online.timing import TimingSearch
from nextstate.sysid.online.tracking import ParameterTracker
from nextstate.ticks import ESTIMATE_EVERY, Estimate, Mode, Step

_TRAVEL_TIME, _LEAST_TRAVEL = 0.3, 0.01  # s, rad: with less, the robot stands still


class Identifier:
    """Learns only while the stack is in control and the robot moves."""

    _mode: Mode
    _smoothed: tuple[Array, Array] | None

    def __init__(self, robot: Robot, model: Model | None = None) -> None:
        self._robot = robot
        self.physics = PhysicsLayer(robot)
        self.names = tuple(self.physics.names)
        self._untrained = Model.untrained(robot)
        self._share = smoothing_share(robot.period)
        self._stride = row_stride(robot.period)
        self._forget_history()
        self.load_model(model)

    def load_model(self, model: Model | None) -> None:
        """Start over from a model's estimate."""
        self.model = model or self._untrained
        self._tracker = ParameterTracker(self._robot, self.physics, self.model, self._untrained)
        self._search = TimingSearch(self._robot.period, self.model.timing, bool(self.model.id))
        self._forget_rows()

    def on_step(self, step: Step) -> Estimate | None:
        """Take one Step, and answer every ``ESTIMATE_EVERY``-th with the estimate."""
        tick = step.measurement.tick
        if tick == 0:
            self._forget_history()
            self.load_model(self.model)
        label = self._hindsight.label(step.measurement)
        self._hindsight.sent(step.command)
        alarmed = step.mode is Mode.CAUTION and self._mode is Mode.RUNNING
        if alarmed and self._tracker.expect_change():
            self._forget_rows()
        self._mode = step.mode
        # Feedback ties a random torque to the commands, and it would pass for delay and inertia.
        if label is None or not step.mode.in_control or self.model.restless:
            self._forget_rows()
        else:
            row, moving = self._smooth(label), self._is_moving(label)
            if tick % self._stride == 0:
                self._rows.appendleft(row)
                if moving and len(self._rows) == self._rows.maxlen:
                    self._update()
        return self.estimate(tick) if tick % ESTIMATE_EVERY == ESTIMATE_EVERY - 1 else None

    def estimate(self, tick: int) -> Estimate:
        """The present estimate."""
        # Bounding the filter's own state would set it at odds with its covariance.
        values = self.physics.plausible(self._tracker.belief.values)
        return Estimate(
            tick, self.model.id, values, self._tracker.belief.deviations, self._search.timing
        )

    def close(self) -> None:
        """It holds nothing."""

    def _forget_history(self) -> None:
        self._hindsight = Hindsight(self._robot, self.physics)
        self._mode = Mode.DISARMED
        self._recent_position: Array | None = None

    def _smooth(self, label: Label) -> tuple[Array, Array]:
        """Smoothed features (J, F), and the effort that each recent command asks for (H, J)."""
        weight = sliding_weight(label.motion.state.velocity)
        asked = self._robot.servo.effort(label.commands, label.motion.state)
        asked = weight * (asked - self.model.network_share(label.window)[0])
        features = weight[:, None] * label.features
        old_features, old_asked = self._smoothed or (0 * features, 0 * asked)
        self._smoothed = (
            old_features + self._share * (features - old_features),
            old_asked + self._share * (asked - old_asked),
        )
        return self._smoothed

    def _is_moving(self, label: Label) -> bool:
        """Judged by position, since noise can make a still robot's velocity look like motion."""
        position = label.motion.state.position
        recent = position if self._recent_position is None else self._recent_position
        travel = position - recent
        self._recent_position = recent + self._robot.period / _TRAVEL_TIME * travel
        return bool(max(map(abs, travel.tolist())) > _LEAST_TRAVEL)

    def _update(self) -> None:
        features, asked = (np.array(part) for part in zip(*self._rows, strict=True))
        effort = acting_weights(self._search.timing, self._robot.period) @ asked
        needed = self.physics.effort(features[0], self._tracker.belief.values)
        if self._tracker.update(features, effort):
            self._search.update(asked[0], needed)
        else:
            self._forget_rows()

    def _forget_rows(self) -> None:
        self._smoothed = None
        self._rows: deque[tuple[Array, Array]] = deque(maxlen=3)  # newest first

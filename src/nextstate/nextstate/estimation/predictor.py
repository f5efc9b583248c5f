"""The state that a fixed-base robot's policy acts on."""

import numpy as np

from nextstate.core.arrays import Array, clip
from nextstate.core.ticks import Estimate, Layers, Measurement, Restraint, State, Step, Timing
from nextstate.estimation.joints import JointEstimator
from nextstate.robot.robot import Robot

_BIAS_BANDWIDTH = 10.0  # rad/s; the inverse model's observer removes most of any bias


class JointPredictor:
    """Filters the state, and rolls it through the commands that have not reached the motors.

    The inverse model chose each command so that the identified robot accelerates as the source
    does. So the source's accelerations drive the filter with every layer of that model in them.
    """

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self.forget()

    def forget(self) -> None:
        """Start a fresh run."""
        self._estimator = JointEstimator(len(self._robot.joints), self._robot.period)
        self._bias = np.zeros(len(self._robot.joints))  # rad/s^2
        self._timing, self._restraint = Timing(), Restraint()
        self._intended: Array | None = None

    def predict(self, measurement: Measurement, layers: Layers) -> tuple[State, float]:
        """The state when the next command takes effect, and how many ticks ahead that is."""
        estimator, period = self._estimator, self._robot.period
        timing = self._timing if layers.delay else Timing()
        unexplained = estimator.observe(measurement, timing, self._bias)
        self._bias = self._bias + self._restraint.bandwidth * _BIAS_BANDWIDTH * unexplained
        state = estimator.state if layers.estimator else measurement.state
        return estimator.predict(state, timing, self._bias), timing.seconds(period) / period

    def on_desired(self, start: State, desired: State) -> None:
        """Learn where the source goes under the policy's action."""
        self._intended = (desired.velocity - start.velocity) / self._robot.period

    def on_step(self, step: Step) -> None:
        """Learn what the monitor sent."""
        intended, self._restraint = self._intended, step.restraint
        if intended is None or step.command is None or not step.mode.in_control:
            intended, self._bias = None, 0 * self._bias
        elif step.proposed is not None:
            intended = self._achievable(intended, step.proposed, step.command, step)
        self._estimator.expect(intended, step.restraint.bandwidth)

    def on_estimate(self, estimate: Estimate) -> None:
        """Learn how late the motors are."""
        self._timing = estimate.timing

    def pace(self, layers: Layers) -> float:
        """A fixed base can match the source's own pace."""
        return 1.0

    def _achievable(self, intended: Array, proposed: Array, sent: Array, step: Step) -> Array:
        """Less what the inverse model has given up, and what the monitor withheld beyond that."""
        robot = self._robot
        if not robot.servo.is_identity:
            return intended
        withheld = clip(proposed, -robot.max_effort, robot.max_effort) - sent
        if step.disturbance is None and not withheld.any():
            return intended
        mobility = np.linalg.inv(robot.dynamics.mass_matrix(step.measurement.state.position))
        if step.disturbance is not None:
            intended = intended + mobility @ step.disturbance
        # The robot may be far heavier than described, so a rate limit at most stalls it.
        return np.asarray(intended - clip(mobility @ withheld, -abs(intended), abs(intended)))

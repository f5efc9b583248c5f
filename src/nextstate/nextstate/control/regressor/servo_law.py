"""Commands for a robot with position or velocity servos, corrected in the command's own unit.

The servo's gain in the robot file is only a unit here. How far a command has to lead the joint
comes from the measured response, so a gain that was guessed wrong does not scale any correction.
"""

import math

import numpy as np

from nextstate.arrays import Array, clip
from nextstate.control.model import Model
from nextstate.control.regressor.feed_forward import FeedForward
from nextstate.control.regressor.physics import Motion, PhysicsLayer
from nextstate.control.regressor.prior import effort_scale
from nextstate.engines.motor import CommandHistory, acting_weights
from nextstate.estimation.noise import Noise, RunningNoise
from nextstate.robot.dynamics import SLIP_SPEED
from nextstate.robot.robot import Robot
from nextstate.ticks import Desired, Estimate, Measurement, Restraint, State

_REVERSAL_TIME = 0.015  # s over which friction is taken to change sign, at full bandwidth
_EASING = 10.0  # rad/s at which new parameters take effect
_OBSERVER, _SMOOTHING = 8.0, 50.0  # rad/s: the observer's bandwidth, and that of two more poles
_SLOWEST_UNHINDERED = 60.0  # rad/s; a servo that resonates below it slows the observer down
_FASTEST_LIFT = 0.1  # of the velocity limit, at which a joint that has sagged is lifted
_TYPICAL_RESPONSE = 0.04  # s that a servo takes to follow a correction
# The observer may add what two typical efforts take, within these bounds (rad or rad/s), since the
# gain may be a guess. A blocked joint would otherwise wind it up without end.
_MOST_DISTURBANCE = (0.1, 0.5)


class ServoLaw:
    """Everything that depends on measurements passes two or three low-pass poles."""

    feed_forward: Array
    _disturbance: Array

    def __init__(self, robot: Robot, model: Model) -> None:
        self._robot = robot
        self._physics = physics = PhysicsLayer(robot)
        self._forward = FeedForward(robot, physics)
        self._sensors = RunningNoise(len(robot.joints), robot.period)
        self._sent, self._pushed = CommandHistory(robot.period), CommandHistory(robot.period)
        self._described = physics.weights(0 * model.values)
        self._direct = physics.weights(Model.untrained(robot).values)
        self._model = self._incoming = model
        self._inertia = robot.dynamics.mass_matrix(robot.home).diagonal()
        self.use(model, model.estimate())
        self._weights = np.array([self._target] * 2)  # on their way to the target
        self._most = clip(2 * effort_scale(robot) / robot.servo.gain, *_MOST_DISTURBANCE)
        self._fastest: Array | float = math.inf  # for each tick
        if robot.spec.command.kind == "position":
            self._fastest = _FASTEST_LIFT * robot.max_velocity * robot.period
        self._recent: list[Measurement] = []
        self._zero = zero = np.zeros(len(robot.joints))
        self._observed: Array | None = None  # (3, J, F + 1): features and effort after each pole
        self._handover = np.array([zero] * 2)
        self._effect = self._disturbance = zero
        self.feed_forward, self.familiarity = zero, 1.0

    @property
    def noise(self) -> Noise:
        return self._sensors.noise

    def use(self, model: Model, estimate: Estimate) -> None:
        self._incoming, self._target = model, self._physics.weights(estimate.values)
        # A soft servo rings. Of the file's stiffness and the estimated one, heed the softer.
        servo, give = (
            self._robot.servo,
            np.maximum(1 + estimate.values[self._physics.weakness], 1.0),
        )
        resonance = np.sqrt(
            (servo.stiffness + servo.damping**2 / self._inertia) / (give * self._inertia)
        )
        self._pace = np.minimum(resonance / _SLOWEST_UNHINDERED, 1.0)[:, None]

    def command(self, desired: Desired, restraint: Restraint) -> Array:
        robot, layers, share = self._robot, desired.layers, restraint.bandwidth
        self._observe(desired, share)
        ease = -math.expm1(-_EASING * math.sqrt(share) * robot.period)
        self._weights[0] += ease * (self._target - self._weights[0])
        step = ease * (self._weights[0] - self._weights[1])
        self._weights[1] += step
        weights = self._weights[1] if layers.physics else self._direct
        command = self._feed_forward(desired, weights, share)
        if self._incoming is not self._model:  # another delay or network takes over gradually
            self._model = self._incoming
            before, command = command, self._feed_forward(desired, weights, share)
            self._handover += before - command
        self._handover[0] *= 1 - ease
        self._handover[1] += ease * (self._handover[0] - self._handover[1])
        self.feed_forward = command = command + self._handover[1]
        if self._observed is None or not layers.observer:
            return command
        features, asked = self._observed[-1, :, :-1], self._observed[-1, :, -1]
        missing = (asked - self._physics.weigh(features, weights)) / robot.servo.gain
        if layers.physics:  # what the parameters take over comes no faster than the rest
            taken = self._physics.weigh(self._forward.features, step) / robot.servo.gain
            self._disturbance = self._disturbance - taken
        change = clip(missing, -self._most, self._most) - self._disturbance
        self._disturbance = self._disturbance + clip(change, -self._fastest, self._fastest)
        return np.asarray(command + self._disturbance)

    def sent(self, command: Array | None) -> None:
        self._sent.push(command)
        if command is None:
            self._pushed.push(None)
            self._observed, self._effect = None, self._zero
        else:
            self._pushed.push(np.concatenate([self._forward.direction, self._learned]))

    def shortfall(self, command: Array, corrected: Array) -> Array | None:
        return None  # a servo's limit and gain are its own

    def effect(self, correction: Array) -> Array:
        robot, before = self._robot, self._effect
        if robot.spec.command.kind == "position":
            response = _TYPICAL_RESPONSE
        else:
            response = 2 / robot.spec.policy.bandwidth
            correction = response * correction
        self._effect = before - math.expm1(-robot.period / response) * (correction - before)
        return before

    def error(self, desired: Desired) -> Array:
        return desired.measurement.state.position - desired.reference.position

    def jitter_allowance(self) -> float:
        """One count of the encoder."""
        noise, robot = self.noise, self._robot
        step = math.sqrt(np.square(noise.position_step).mean()) + 1e-5
        return step if robot.spec.command.kind == "position" else step * robot.spec.policy.bandwidth

    def _feed_forward(self, desired: Desired, weights: Array, share: float) -> Array:
        robot, servo, layers, forward = (
            self._robot,
            self._robot.servo,
            desired.layers,
            self._forward,
        )
        motion = asked = Motion.between(desired.start, desired.next, robot.period)
        if desired.goal is not None and layers.delay:
            motion = self._when_acting(motion, desired.lead)
        forward.prepare(desired, motion, _REVERSAL_TIME / share**2, self.noise.velocity)
        effort, self.familiarity = forward.effort(self._model, weights, layers.network)
        self._learned = effort - self._physics.weigh(forward.features, weights)
        if desired.goal is None:  # the policy's action gives this motion in the source
            source = servo.feedback.command(forward.features[:, 0], asked.state)
        elif robot.spec.command.kind == "position":
            source = desired.next.position
        else:
            source = asked.state.velocity
        return desired.action + servo.feedback.command(effort, motion.state) - source

    def _when_acting(self, motion: Motion, lead: float) -> Motion:
        """The planner learns of a model's timing a few ticks late, so make up any difference."""
        timing, state, acceleration = self._model.timing, motion.state, motion.acceleration
        seconds = timing.seconds(self._robot.period) - lead
        velocity = state.velocity + seconds * acceleration
        position = state.position + seconds / 2 * (state.velocity + velocity)
        # Unlike a delay, a lag also rounds the path off.
        return Motion(State(position - timing.lag**2 / 2 * acceleration, velocity), acceleration)

    def _observe(self, desired: Desired, share: float) -> None:
        """Filters the features rather than the error, and applies the parameters afterwards.

        So when identification explains a load, the observer lets go of it in the same instant.
        """
        robot, measurement = self._robot, desired.measurement
        recent = self._recent
        follows = bool(recent) and measurement.is_a_period_after(recent[-1], robot.period)
        self._sensors.read(measurement.state, follows)
        self._recent = recent = [*recent[-2:], measurement] if follows else [measurement]
        sent, pushed = self._sent.commands, self._pushed.commands
        if len(recent) < 3 or sent is None or pushed is None:
            return
        motion = Motion.through((each.state.position for each in recent), robot.period)
        taps = acting_weights(self._model.timing, robot.period)
        taps = (taps + np.roll(taps, 1)) / 2  # that motion spans two ticks
        direction, learned = np.split(taps.dot(pushed), 2)
        asked = robot.servo.feedback.effort(taps.dot(sent), motion.state) - learned
        row = np.column_stack([self._physics.features(motion, direction), asked])
        if self._observed is None:
            self._observed = np.zeros((3, *row.shape))
        observed = self._observed
        fast = -math.expm1(-_SMOOTHING * share * robot.period)
        slow = -np.expm1(-_OBSERVER * share * self._pace * robot.period)
        change = slow * (row - observed[0])
        if (goal := desired.goal) is not None:
            # A joint that has arrived to within a count would otherwise hunt around it for ever.
            arrived = np.abs(goal.position - measurement.state.position) <= self.noise.position_step
            change[arrived & (np.abs(goal.velocity) < SLIP_SPEED / 10)] = 0.0
        observed[0] += change
        observed[1] += fast * (observed[0] - observed[1])
        observed[2] += fast * (observed[1] - observed[2])

"""Commands for a robot with position or velocity servos, corrected in the command's own unit.

The servo's gain in the robot file is only a unit here. How far a command has to lead the joint
comes from the measured response, so a gain that was guessed wrong does not scale any correction.
"""

import math
from collections import deque

import numpy as np

from nextstate.control.model import Model
from nextstate.control.physics import Motion, PhysicsLayer
from nextstate.control.prior import effort_scale
from nextstate.control.regressor.feed_forward import FeedForward
from nextstate.control.regressor.intended_contact import IntendedContact
from nextstate.control.regressor.servo_contact import ServoContactLimit
from nextstate.core.arrays import Array, clip
from nextstate.core.ticks import UNNOTICED_CONTACT, Desired, Estimate, Restraint, State
from nextstate.estimation.grid import TickGrid
from nextstate.estimation.noise import Noise, RunningNoise
from nextstate.policy.contact.compliance import servo_stiffness
from nextstate.robot.dynamics import SLIP_SPEED
from nextstate.robot.robot import Robot
from nextstate.sim.motor import CommandHistory, acting_weights

_REVERSAL_TIME = 0.015  # s over which friction is taken to change sign, at full bandwidth
_EASING = 10.0  # rad/s at which new parameters take effect
_OBSERVER, _SMOOTHING = 8.0, 50.0  # rad/s: the observer's bandwidth, and that of two more poles
_SLOWEST_UNHINDERED = 60.0  # rad/s; a servo that resonates below it slows the observer down
_FASTEST_LIFT = 0.1  # of the velocity limit, at which a joint that has sagged is lifted
_PHASE_BUDGET = 0.9  # rad that the servo's response may cost at the observer's bandwidth
# The observer may add what two typical efforts take, within these bounds (rad or rad/s), since the
# gain may be a guess. A blocked joint would otherwise wind it up without end.
_MOST_DISTURBANCE = (0.1, 0.5)
_SIGMAS = 2.0  # standard deviations
_STIFFEST = 0.1  # of the give that the file's gains allow


class ServoLaw:
    """Everything that depends on measurements passes two or three low-pass poles."""

    feed_forward: Array
    _disturbance: Array

    def __init__(self, robot: Robot, model: Model) -> None:
        self._robot = robot
        self._physics = physics = PhysicsLayer(robot)
        self._forward = FeedForward(robot, physics)
        self._stiffness = servo_stiffness(robot)
        self._contact = ServoContactLimit(robot, self._stiffness)
        self.intended = IntendedContact(robot)
        # The weights of the last ticks on which nothing held the tool back.
        self._untouched: deque[Array] = deque(maxlen=round(UNNOTICED_CONTACT / robot.period))
        self._sensors = RunningNoise(len(robot.joints), robot.period)
        self._sent, self._pushed = CommandHistory(robot.period), CommandHistory(robot.period)
        self._direct = physics.weights(Model.untrained(robot).values)
        self._model = self._incoming = model
        self._inertia = robot.dynamics.mass_matrix(robot.home).diagonal()
        self.use(model, model.estimate())
        self._weights = np.array([self._target] * 2)  # on their way to the target
        least, most = (robot.radian * bound for bound in _MOST_DISTURBANCE)
        self._most = clip(2 * effort_scale(robot) / robot.servo.gain, least, most)
        self._fastest: Array | float = math.inf  # for each tick
        if robot.spec.command.kind == "position":
            self._fastest = _FASTEST_LIFT * robot.max_velocity * robot.period
        self._lateness = np.array([[model.timing.seconds(robot.period), model.timing.lag]] * 2)
        self._grid = TickGrid(robot.period)
        self._recent: list[Array] = []  # positions
        self._zero = zero = np.zeros(len(robot.joints))
        self._observed: Array | None = None  # (3, J, F + 1): features and effort after each pole
        self._handover, self._felt = np.zeros((2, 2, len(zero)))
        self._effect = self._disturbance = zero
        self.feed_forward, self.familiarity = zero, 1.0

    @property
    def noise(self) -> Noise:
        return self._sensors.noise

    def use(self, model: Model, estimate: Estimate) -> None:
        self._incoming, self._target = model, self._physics.weights(estimate.values)
        # A soft servo rings, so heed the softest that it may still be.
        servo, weakness = self._robot.servo, self._physics.weakness
        give = 1 + estimate.values[weakness] + estimate.deviations[weakness]
        inertia = np.maximum(give, 1e-6) * self._inertia
        resonance = np.sqrt((servo.stiffness + servo.damping**2 / self._inertia) / inertia)
        self._timing = estimate.timing
        # Efforts here are in the file's gains. A stiffer servo makes more force of them.
        least_give = give - _SIGMAS * estimate.deviations[weakness]
        self._give = max(float(np.median(np.maximum(np.minimum(give, 1.0), least_give))), _STIFFEST)
        response: Array | float = (
            estimate.timing.seconds(self._robot.period) + estimate.timing_deviation
        )
        if self._robot.spec.command.kind == "position":
            viscous = self._physics.viscous_friction
            trailing = np.maximum(servo.damping + estimate.values[viscous], 0.0)
            response = response + (trailing + estimate.deviations[viscous]) / servo.gain
        else:
            rotors = np.maximum(estimate.values[self._physics.rotor_inertia], 0.0)
            response = response + give * (self._inertia + rotors) / servo.gain
        self._response = response + self._robot.period
        pace = np.minimum(
            resonance / _SLOWEST_UNHINDERED, _PHASE_BUDGET / _OBSERVER / self._response
        )
        self._pace = np.minimum(pace, 1.0)[:, None]

    def command(self, desired: Desired, restraint: Restraint) -> Array:
        robot, layers, share = self._robot, desired.layers, restraint.bandwidth
        self._observe(desired, share)
        ease = -math.expm1(-_EASING * math.sqrt(share) * robot.period)
        self._weights[0] += ease * (self._target - self._weights[0])
        step = ease * (self._weights[0] - self._weights[1])
        self._weights[1] += step
        timing = np.array([self._timing.seconds(robot.period), self._timing.lag])
        self._lateness[0] += ease * (timing - self._lateness[0])
        self._lateness[1] += ease * (self._lateness[0] - self._lateness[1])
        weights = self._weights[1] if layers.physics else self._direct
        command = self._feed_forward(desired, weights, share)
        if self._incoming is not self._model:  # another network takes over gradually
            self._model = self._incoming
            before, command = command, self._feed_forward(desired, weights, share)
            self._handover += before - command
        self._handover[0] *= 1 - ease
        self._handover[1] += ease * (self._handover[0] - self._handover[1])
        self.feed_forward = command = np.asarray(command + self._handover[1])
        if self._observed is None or not layers.observer:
            return np.asarray(command + self._limited(desired, weights, -self._disturbance))
        features, asked = self._observed[-1, :, :-1], self._observed[-1, :, -1]
        missing = (asked - self._physics.weigh(features, weights)) / robot.servo.gain
        if layers.physics:  # what the parameters take over comes no faster than the rest
            taken = self._physics.weigh(self._forward.features, step) / robot.servo.gain
            self._disturbance = self._disturbance - taken
            self.intended.shift(-taken)
        change = clip(missing, -self._most, self._most) - self._disturbance
        change = clip(change, -self._fastest, self._fastest)
        return np.asarray(command + self._limited(desired, weights, change))

    def sent(self, command: Array | None) -> None:
        self._sent.push(command)
        if command is None:
            self._pushed.push(None)
            self._felt[:] = 0.0
            self._contact.restart()
            self.intended.restart()
            self._observed, self._effect, self._disturbance = None, self._zero, self._zero
        else:
            self._pushed.push(np.concatenate([self._forward.direction, self._learned]))

    def take_over(self, held: Array, position: Array) -> None:
        pass  # its servos carry the load

    def open_loop(self, desired: Desired) -> Array | float:
        return 0.0

    def confidence(self) -> float:
        return 1.0  # its fast part is fed forward

    def contact(self) -> Array | None:
        return self._contact.contact()

    def shortfall(self, command: Array, corrected: Array) -> Array | None:
        return None  # a servo's limit and gain are its own

    def effect(self, correction: Array) -> Array:
        robot, before = self._robot, self._effect
        # Two poles stand in for a response that is partly a delay.
        share = -np.expm1(-2 * robot.period / self._response)
        self._felt[0] += share * (correction - self._felt[0])
        self._felt[1] += share * (self._felt[0] - self._felt[1])
        self._effect = self._felt[1].copy()
        if robot.spec.command.kind == "velocity":  # against the tracker's own position loop
            rate = robot.spec.policy.bandwidth / 2
            self._effect = before + robot.period * (self._effect - rate * before)
        return before

    def error(self, desired: Desired) -> Array:
        return desired.measurement.state.position - desired.reference.position

    def jitter_allowance(self) -> float:
        """One count of the encoder."""
        noise, robot = self.noise, self._robot
        step = math.sqrt(np.square(noise.position_step).mean()) + 1e-5
        return step if robot.spec.command.kind == "position" else step * robot.spec.policy.bandwidth

    def _limited(self, desired: Desired, weights: Array, change: Array) -> Array:
        """The observer's next value, within the bound on the force against an obstacle."""
        robot, position, contact = self._robot, desired.measurement.state.position, self._contact
        wanted = self._disturbance + change
        change = change + (self.intended.allowed_shift(desired, wanted) - wanted)
        contact.follow(position, desired.reference.position, self.noise.position)
        if not contact.is_suspected:
            self._untouched.append(weights.copy())
            self._disturbance = self._disturbance + change
            return self._disturbance
        resting = self._physics.features_at_rest(position)
        trained = self._physics.weights(self._model.values)
        before = (self._untouched[0] if self._untouched else trained).copy()
        # Lifting the arm's own weight out of the servos' sag is no fight.
        before[:, 0] = np.maximum(before[:, 0], self._give)
        learned, known = (
            self._physics.weigh(resting, each - trained) / self._stiffness
            for each in (weights, before)
        )
        scale = robot.servo.gain / self._stiffness
        contact.bound = self._give * robot.spec.safety.max_contact_force
        shift = learned * desired.layers.physics + scale * self._disturbance
        excess = contact.excess(shift, scale * change, known)
        self._disturbance = self._disturbance + change - excess / scale
        return self._disturbance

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
        """The planner's lead changes in steps, and the command must not."""
        (lateness, lag), state, acceleration = self._lateness[1], motion.state, motion.acceleration
        seconds = lateness - lead
        velocity = state.velocity + seconds * acceleration
        position = state.position + seconds / 2 * (state.velocity + velocity)
        # Unlike a delay, a lag also rounds the path off.
        return Motion(State(position - lag**2 / 2 * acceleration, velocity), acceleration)

    def _observe(self, desired: Desired, share: float) -> None:
        """Filters the features rather than the error, and applies the parameters afterwards.

        So when identification explains a load, the observer lets go of it in the same instant.
        """
        robot, measurement = self._robot, desired.measurement
        state, follows = self._grid.place(measurement)
        self._sensors.read(state, follows)
        self._recent = recent = (
            [*self._recent[-2:], state.position] if follows else [state.position]
        )
        sent, pushed = self._sent.commands, self._pushed.commands
        if len(recent) < 3 or sent is None or pushed is None:
            return
        motion = Motion.through(recent, robot.period)
        taps = acting_weights(self._timing, robot.period)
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

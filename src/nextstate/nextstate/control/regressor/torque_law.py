"""Commands for a robot that takes torque: inverse dynamics, and a disturbance observer."""

import math

import numpy as np

from nextstate.control.model import Model
from nextstate.control.physics import Motion, PhysicsLayer
from nextstate.control.regressor.contact import ContactLimit
from nextstate.control.regressor.feed_forward import FeedForward
from nextstate.control.regressor.inertia import IdentifiedInertia
from nextstate.control.regressor.intended_contact import IntendedContact
from nextstate.control.regressor.observer import ObserverGain, respond, stop_hunting
from nextstate.core.arrays import Array, clip
from nextstate.core.kernels import Matrix, OwnMatrix, Vector, kernel
from nextstate.core.ticks import ESTIMATE_EVERY, Desired, Estimate, Layers, Restraint, Timing
from nextstate.estimation.joints import JointEstimator
from nextstate.estimation.noise import Noise
from nextstate.robot.robot import Robot
from nextstate.sim.motor import CommandHistory, acting_weights

_LEAST_INERTIA, _LEAST_TRAINED_INERTIA = 0.7, 0.3  # of the description's, in any direction
_REVERSAL_TIME = 0.004  # s over which friction is taken to change sign, at full bandwidth
_TIMING_DEVIATION = (0.02, 0.035)  # s, between which the fast corrections fade from all to none
_HANDOVER_TIME = 0.2  # s
_QUIETEST_SENSOR = 1e-3  # rad/s


class TorqueLaw:
    """The observer is a Kalman filter on the model, whose bias is the effort still missing."""

    def __init__(self, robot: Robot, model: Model) -> None:
        self._robot, self._bandwidth = robot, robot.spec.policy.bandwidth
        self._effort_range = -robot.max_effort, robot.max_effort
        self._physics = PhysicsLayer(robot)
        self._inertia = IdentifiedInertia(robot, self._physics)
        self._forward = FeedForward(robot, self._physics)
        self._contact, self.intended = ContactLimit(robot), IntendedContact(robot)
        self._estimator = JointEstimator(len(robot.joints), robot.period)
        self._gain = ObserverGain(robot)
        self._described = self._physics.weights(0 * model.values)
        self._model, self._weights = model, self._described
        self._incoming: tuple[Model, Estimate] | None = model, model.estimate()
        self._estimate, self._ticks = model.estimate(), 0
        self._disturbance = np.zeros(len(robot.joints))  # N m to ask for
        self._extra = CommandHistory(robot.period)  # what was sent beyond the model's effort
        # Position and velocity of a loop under the corrections, a policy's misses and the observer.
        self._responses = np.zeros((3, 2, len(robot.joints)))
        self._effect, self._missed, self._prevented = self._responses
        self._gain.use(self._estimate, self.confidence())
        self._pending: tuple[Array, float] | None = None
        self.feed_forward, self.familiarity = self._disturbance, 1.0

    @property
    def noise(self) -> Noise:
        return self._estimator.noise

    def use(self, model: Model, estimate: Estimate) -> None:
        self._incoming = model, estimate

    def command(self, desired: Desired, restraint: Restraint) -> Array:
        layers, share = desired.layers, restraint.bandwidth
        if self._ticks % ESTIMATE_EVERY == 0:
            self._update_mass(desired)
        self._ticks += 1
        change = self._observe(desired, share)
        motion = self._motion(desired)
        self._forward.prepare(desired, motion, _REVERSAL_TIME / share**2, self.noise.velocity)
        effort = self._effort(motion, layers)
        if self._incoming is not None:
            self._adopt(*self._incoming, desired)
            effort, before = self._effort(motion, layers), effort
            self._shift_disturbance(before - effort)
        self._limit_disturbance(desired, change)
        pressing = desired.action - self._forward.features[:, 0]
        if desired.touch and layers.physics:  # weak motors fall short of the force too
            pressing = pressing * self._weights[:, 0]
        self.feed_forward = effort + pressing
        self._pending = motion.acceleration, share * layers.estimator
        return np.asarray(self.feed_forward + self._disturbance)

    def sent(self, command: Array | None) -> None:
        if command is None or self._pending is None:
            self._extra.push(None)
            self._estimator.expect(None, self._pending[1] if self._pending else 0.0)
            self._disturbance = 0 * self._disturbance
            self._responses.fill(0.0)
            self._contact.restart()
            self.intended.restart()
        else:
            self._extra.push(command - self.feed_forward)
            self._estimator.expect(*self._pending)  # the newest, should Steps come late

    def take_over(self, held: Array, position: Array) -> None:
        if self._pending is not None:
            self._disturbance = held - self._forward.resting_effort(position)
            self._contact.restart(self._disturbance + self._learned_load)
            self.intended.restart(self._disturbance)

    def open_loop(self, desired: Desired) -> Array | float:
        """Each side's command without its feedback, which is known only for the tracker."""
        if desired.goal is None or desired.direct is None or self._pending is None or desired.touch:
            return 0.0
        state, wanted = desired.measurement.state, desired.reference
        errors = wanted.position - state.position, wanted.velocity - state.velocity
        feedback = _feedback(self._described_mass, *errors, self._bandwidth)
        ours = self.feed_forward - self._mass.dot(self._pending[0] - self._forward.acceleration)
        known: Array = ours - (desired.direct - feedback)
        return known

    def confidence(self) -> float:
        sure, unsure = _TIMING_DEVIATION
        return min(max((unsure - self._estimate.timing_deviation) / (unsure - sure), 0.0), 1.0)

    def contact(self) -> Array | None:
        return self._contact.contact()

    def shortfall(self, command: Array, corrected: Array) -> Array | None:
        lacking = corrected - clip(command, *self._effort_range)
        if max(map(abs, lacking.tolist())) < 1e-9:
            return None
        return np.asarray(self._described_mass @ (self._mobility @ lacking))

    def effect(self, correction: Array) -> Array:
        """On the identified robot, under the feedback that the policy means for the described."""
        masses = self._described_mass, self._mobility_under_direct
        return _effect(self._effect, correction, *masses, self._bandwidth, self._robot.period)

    def error(self, desired: Desired) -> Array:
        state, reference = desired.measurement.state, desired.reference
        if desired.goal is not None:
            return state.position - reference.position
        # A learned policy's reference starts afresh each tick. Add up what it misses.
        seconds = self._estimate.timing.seconds(self._robot.period) + self._robot.period
        missed = (state.velocity - reference.velocity) / seconds
        return respond(self._missed, missed, self._bandwidth, self._robot.period)

    def jitter_allowance(self) -> float:
        """What the tracker makes of the noise of a very good sensor."""
        gain = 2 * self._bandwidth * math.sqrt(6) * self._typical_inertia
        return gain * _QUIETEST_SENSOR

    def _limit_disturbance(self, desired: Desired, change: Array) -> None:
        """Feedback through a heavier model presses harder too, and counts against the bound."""
        position, wanted = desired.measurement.state.position, self._disturbance + change
        change = change + (self.intended.allowed_effort(desired, wanted, self._mobility) - wanted)
        spring = self._bandwidth**2 * (desired.reference.position - position)
        needed = self._learned_load + self._mass.dot(spring)
        self._contact.follow(position, needed + self._disturbance)
        rest = needed - self._described_mass.dot(spring)
        disturbance = self._contact.limit(self._disturbance, change, rest)
        self._disturbance = clip(disturbance, *self._effort_range)

    def _observe(self, desired: Desired, share: float) -> Array:
        """The change that the observer asks for."""
        layers, period = desired.layers, self._robot.period
        timing = self._estimate.timing if layers.delay else Timing()
        bias = -self._disturbance
        if self._extra.commands is not None:
            bias += acting_weights(timing, period).dot(self._extra.commands)
        missed = self._estimator.observe(desired.measurement, timing, self._mobility.dot(bias))
        if not layers.observer:
            return self._disturbance * math.expm1(-period / _HANDOVER_TIME)
        push = self._described_mobility.dot(self._disturbance)
        prevented = respond(self._prevented, push, self._bandwidth, period)
        change = self._gain.change(missed, prevented, self._mass, self.noise, share)
        if (goal := desired.goal) is not None and layers.estimator:
            position, count = self._estimator.state.position, self.noise.position_step
            stop_hunting(change, position, goal.position, goal.velocity, count)
        return change

    def _motion(self, desired: Desired) -> Motion:
        robot = self._robot
        motion = Motion.between(desired.start, desired.next, robot.period)
        if not robot.on_stop(desired.start.position, desired.next.position):
            return motion
        # An end stop's impact is not the motors' work, and must not be corrected as if it were.
        state = motion.state
        spare = desired.action - robot.dynamics.inverse(
            state.position, state.velocity, 0 * state.position
        )
        return Motion(state, self._described_mobility.dot(spare))

    def _effort(self, motion: Motion, layers: Layers) -> Array:
        weights = self._weights if layers.physics else self._described
        effort, self.familiarity = self._forward.effort(self._model, weights, layers.network)
        return np.asarray(effort + self._added_mass.dot(motion.acceleration))

    def _adopt(self, model: Model, estimate: Estimate, desired: Desired) -> None:
        self._model, self._estimate, self._incoming = model, estimate, None
        self._weights = self._physics.weights(estimate.values)
        self._inertia.use(estimate.values)
        self._gain.use(estimate, self.confidence())
        self._update_mass(desired)

    def _shift_disturbance(self, change: Array) -> None:
        """What a new estimate explains, the observer lets go of in the same instant."""
        if self._extra.commands is not None:
            self._disturbance = self._disturbance + change
            self.intended.shift(change)
            self._extra.commands = self._extra.commands + change

    def _update_mass(self, desired: Desired) -> None:
        """It changes slowly, and only scales feedback."""
        position = desired.start.position
        self._mass = self._described_mass = described = self._robot.dynamics.mass_matrix(position)
        self._added_mass, damping = 0 * described, self._robot.dynamics.damping
        self._learned_load: Array = np.zeros_like(position)  # N m that it takes to hold the pose
        if desired.layers.physics:
            learned = self._weights - self._physics.weights(self._model.values)
            resting = self._physics.features_at_rest(position)
            self._learned_load = self._physics.weigh(resting, learned)
            least = _LEAST_TRAINED_INERTIA if self._model.id else _LEAST_INERTIA
            self._added_mass = self._inertia.shortfall(position, least)
            self._mass = self._inertia.mass_matrix(position) + self._added_mass
            damping = self._inertia.damping
        # Within one tick a light joint's damping resists more than its inertia does. Left out,
        # it would make the prediction diverge whenever a correction is withheld.
        self._mass = self._mass + np.diag(self._robot.period / 2 * damping)
        implicit = 2 * self._bandwidth * self._robot.period * described
        inverses = np.linalg.inv([self._mass, described, self._mass + implicit])
        self._mobility, self._described_mobility, self._mobility_under_direct = inverses
        compliance = self._described_mobility / self._bandwidth**2
        self._contact.linearise(position, compliance, self.noise.position)
        self._typical_inertia = math.sqrt(np.square(described).sum(1).mean())


@kernel
def _feedback(mass: Matrix, position: Vector, velocity: Vector, bandwidth: float) -> Array:
    """The tracker's effort against errors in position and velocity."""
    effort = np.zeros(len(mass))
    for i in range(len(mass)):
        for j in range(len(mass)):
            effort[i] += mass[i, j] * bandwidth * (bandwidth * position[j] + 2 * velocity[j])
    return effort


@kernel
def _effect(
    state: OwnMatrix,
    correction: Vector,
    described_mass: Matrix,
    mobility: Matrix,
    bandwidth: float,
    period: float,
) -> Array:
    feedback = _feedback(described_mass, state[0], state[1], bandwidth)
    before = np.empty(len(feedback))
    for i in range(len(before)):
        for j in range(len(before)):
            state[1, i] += period * mobility[i, j] * (correction[j] - feedback[j])
        before[i] = state[0, i]
        state[0, i] += period * state[1, i]
    return before

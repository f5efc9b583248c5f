"""The layered inverse model at run time: from a desired next state to a command."""

import math

import numpy as np

from nextstate.arrays import Array
from nextstate.control.model import Model
from nextstate.control.network import Window
from nextstate.control.regressor.hindsight import Hindsight
from nextstate.control.regressor.observer import Observer
from nextstate.control.regressor.physics import Motion, PhysicsLayer
from nextstate.control.regressor.stiction import Stiction
from nextstate.engines.motor import lead
from nextstate.robot.robot import Robot
from nextstate.ticks import Desired, Estimate, Layers, Proposal, Step, Timing

_TOLERATED_INERTIA_DOUBT = 0.3  # of a joint's inertia; at this, the observer runs at half speed
_LEAST_BANDWIDTH_SHARE = 0.25
_UNTRAINED_BANDWIDTH_SHARE = 0.6


class InverseController:
    """Adds each layer's correction to the policy's action."""

    _handover: Array  # what a new model's command still differs by from the old one's

    def __init__(self, robot: Robot, model: Model | None = None) -> None:
        self._robot = robot
        self._physics = PhysicsLayer(robot)
        self._untrained = Model.untrained(robot)
        self._no_correction = self._physics.weights(self._untrained.values)
        self._incoming: Model | None = None
        self.model = model or self._untrained
        self._forget()

    def load_model(self, model: Model | None) -> None:
        """Swap a model in on the next tick, without a jump in the command."""
        self._incoming = model or self._untrained

    def on_step(self, step: Step) -> None:
        """Learn which command was applied."""
        self._hindsight.sent(step.command)
        self._in_control = step.mode.in_control

    def on_estimate(self, estimate: Estimate) -> None:
        """Take over the online estimate, if it belongs to the present model."""
        if estimate.model_id == self.model.id and np.isfinite(estimate.values).all():
            self._use(estimate.values, estimate.deviations, estimate.timing)

    def propose(self, desired: Desired) -> Proposal:
        """The command that takes the target to the desired next state."""
        if desired.measurement.tick == 0:
            self._forget()
        self._observe(desired)
        self._window.push(desired.start)
        window = self._window.followed_by(desired.next)
        motion = Motion.between(desired.start, desired.next, self._robot.period)
        if self._robot.on_stop(desired.start.position, desired.next.position):
            motion = self._without_stop(motion, desired.action)
        features = self._physics.features(motion, self._stiction.push_direction(motion))
        command, familiarity = self._command(desired, features, window)
        if self._incoming is not None:
            self._adopt(self._incoming)
            swapped, familiarity = self._command(desired, features, window)
            self._handover = self._handover + command - swapped
        self._fade_handover(desired.layers)
        return Proposal(desired.measurement, desired.reference, command, familiarity)

    def status(self) -> dict[str, str]:
        """Readable values for diagnostics."""
        return {"adaptation": "on"}

    def close(self) -> None:
        """It holds nothing."""

    def _without_stop(self, motion: Motion, action: Array) -> Motion:
        """An end stop's impact is not the motors' work, and must not be corrected as if it were."""
        robot, state = self._robot, motion.state
        bias = robot.dynamics.inverse(state.position, state.velocity, 0 * action)
        spare = robot.servo.effort(action, state) - bias
        mass = robot.dynamics.mass_matrix(state.position)
        return Motion(state, np.asarray(np.linalg.solve(mass, spare), dtype=float))

    def _forget(self) -> None:
        self._adopt(self._incoming or self.model)
        self._hindsight = Hindsight(self._robot, self._physics)
        self._observer = Observer(self._physics, self._robot.period)
        self._window = Window()
        self._stiction = Stiction(self._robot.period)
        self._in_control = False
        self._handover = np.zeros(len(self._robot.joints))

    def _adopt(self, model: Model) -> None:
        self.model, self._incoming = model, None
        self._use(model.values, np.sqrt(np.abs(np.diag(model.covariance))), model.timing)

    def _fade_handover(self, layers: Layers) -> None:
        """Fade at the pace at which the observer lets go of the old model's errors."""
        self._handover = self._handover * math.exp(-self._bandwidth(layers) * self._robot.period)

    def _observe(self, desired: Desired) -> None:
        layers, label = desired.layers, self._hindsight.label(desired.measurement)
        if not (self._in_control and layers.observer):
            self._observer.reset()
        elif label is not None:
            timing = (
                Timing(self._lateness, self._lag) if layers.delay else Timing(layers.observer_shift)
            )
            effort = self._hindsight.asked_effort(label, timing)
            if layers.network:
                effort = effort - self.model.network_share(label.window)[0]
            direction = self._stiction.felt_direction(label.motion, timing)
            features = self._physics.with_friction_direction(label.features, direction)
            self._observer.update(features, effort, self._bandwidth(layers))

    def _command(self, desired: Desired, features: Array, window: Array) -> tuple[Array, float]:
        """The command, and how familiar the state is."""
        layers = desired.layers
        weights = self._weights if layers.physics else self._no_correction
        correction = self._physics.weigh(features, weights) - features[:, 0]
        learned, familiarity = self.model.network_share(window)
        if layers.network:
            correction += learned
        correction += self._observer.missing_effort(weights)
        command = desired.action + correction / self._robot.servo.gain
        if self._lag and layers.delay and (sent := self._hindsight.history.commands) is not None:
            command = lead(command, sent, self._lag, self._robot.period)
        return command + self._handover, familiarity

    def _bandwidth(self, layers: Layers) -> float:
        return layers.observer_bandwidth or self._safe_bandwidth

    def _use(self, values: Array, deviations: Array, timing: Timing) -> None:
        """Inertia sets the loop's gain, so act on its estimate only as far as that is certain."""
        rotors, robot = self._physics.rotor_inertia, self._robot
        used, self._lateness = values.copy(), robot.lateness(timing)
        self._lag = 0.0 if robot.spec.policy.kind == "tracker" else timing.lag  # to be inverted
        lighter = np.minimum(values[rotors], 0.0)
        used[rotors] += np.minimum(-lighter, deviations[rotors])
        self._weights = self._physics.weights(used)
        # A fast observer shakes a joint that is lighter than believed, so it starts slowly.
        inertia = robot.inertia + np.maximum(values[rotors], 0.0)
        doubt = float((deviations[rotors] / inertia).max()) / _TOLERATED_INERTIA_DOUBT
        share = max(1 / (1 + doubt**4), _LEAST_BANDWIDTH_SHARE)
        if self.model.restless:  # a slow observer would leave that torque to the policy
            share = 1.0
        elif not self.model.id:  # the delay is only roughly known
            share = min(share, _UNTRAINED_BANDWIDTH_SHARE)
        self._safe_bandwidth = share * robot.spec.adaptation.observer_bandwidth

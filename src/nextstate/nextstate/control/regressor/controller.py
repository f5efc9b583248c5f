"""The inverse model of a fixed base at run time: from a desired next state to a command."""

import math
from dataclasses import replace
from typing import Protocol

import numpy as np

from nextstate.control.backoff import Backoff, describe_idle
from nextstate.control.model import Model
from nextstate.control.regressor.intended_contact import IntendedContact
from nextstate.control.regressor.overspeed import OverspeedGuard
from nextstate.control.regressor.servo_law import ServoLaw
from nextstate.control.regressor.torque_law import TorqueLaw
from nextstate.core.arrays import Array, clip, is_finite
from nextstate.core.ticks import Desired, Estimate, Proposal, Restraint, Step
from nextstate.estimation.noise import Noise
from nextstate.robot.robot import Robot

_LEAST_ERROR = 1e-4  # rad or m; a loss or a swing below this does no harm
_HANDOVER_TIME, _NEGLIGIBLE = 0.2, 1e-6  # s; in the command's unit
_REPORT_MEMORY = 1.0  # s
_HELD_MEMORY = 0.25  # s; one command of a hold is mostly the sensors' noise


class ControlLaw(Protocol):
    """Turns a desired motion into one kind of command."""

    familiarity: float
    feed_forward: Array  # the last command, without the observer's share
    intended: IntendedContact

    @property
    def noise(self) -> Noise:
        """Of the sensors."""

    def use(self, model: Model, estimate: Estimate) -> None:
        """Take other parameters, without a jump in the command."""

    def command(self, desired: Desired, restraint: Restraint) -> Array:
        """The fully corrected command."""

    def sent(self, command: Array | None) -> None:
        """Learn what reached the motors; None if the stack is not in control."""

    def take_over(self, held: Array, position: Array) -> None:
        """Carry on with the load that the monitor has been holding with a mean command."""

    def open_loop(self, desired: Desired) -> Array | float:
        """The part of the last correction that is known to follow from the reference alone."""

    def confidence(self) -> float:
        """The share of the fast corrections that what is known of the timing makes safe."""

    def contact(self) -> Array | None:
        """The part of the last correction that presses on something, in N m."""

    def shortfall(self, command: Array, corrected: Array) -> Array | None:
        """What the source would lack, in N m, to move as this robot will under ``command``."""

    def effect(self, correction: Array) -> Array:
        """How far the corrections so far have moved the joints from where direct would be."""

    def error(self, desired: Desired) -> Array:
        """How far the joints are from where the policy wants them."""

    def jitter_allowance(self) -> float:
        """The jitter that is too small to matter, in the command's unit."""


class InverseController:
    """Adds corrections to the policy's own command, as far as they are seen to help."""

    _law: ControlLaw
    _in_control: bool
    _backoff: Backoff
    _overspeed: OverspeedGuard
    _held: Array | None  # the monitor's own mean command, while the stack is not in control

    def __init__(self, robot: Robot, model: Model | None = None) -> None:
        self._robot = robot
        # With neither a reference nor a torque to go by, nothing could tell a loss.
        self._may_act_untrained = robot.servo.is_identity or robot.spec.policy.has_reference
        self._untrained = Model.untrained(robot)
        self.model = model or self._untrained
        self._idle: str | None = "off"
        self._shadow: float | None = None
        self._forget()

    def load_model(self, model: Model | None) -> None:
        """Swap a model in, without a jump in the command. It starts with a clean record."""
        self.model = model or self._untrained
        self._law.use(self.model, self.model.estimate())
        self._restart_backoff()

    def on_step(self, step: Step) -> None:
        """Learn which command was applied."""
        if self._in_control and not step.mode.in_control:
            self._restart_backoff()
        if step.mode.in_control and self._held is not None and not self._idle:
            self._law.take_over(self._held, step.measurement.state.position)
            self._restart_backoff()
        if step.mode.in_control or step.command is None or self._held is None:
            self._held = None if step.mode.in_control else step.command
        else:
            share = -math.expm1(-self._robot.period / _HELD_MEMORY)
            self._held = self._held + share * (step.command - self._held)
        self._in_control = step.mode.in_control
        self._law.intended.external = step.external
        self._law.sent(step.command if self._in_control and not self._idle else None)

    def on_estimate(self, estimate: Estimate) -> None:
        """Take over the online estimate, if it belongs to the present model."""
        if estimate.model_id == self.model.id and np.isfinite(estimate.values).all():
            self._law.use(self.model, estimate)

    def propose(self, desired: Desired) -> Proposal:
        """The command that takes the target to the desired next state."""
        measurement = desired.measurement
        if measurement.tick == 0:
            self._forget()
        direct = desired.action if desired.direct is None else desired.direct
        self._idle = describe_idle(desired.layers, not self.model.layers)
        if not (self._idle or self.model.id or self._may_act_untrained):
            self._idle = "off: a learned policy on servos is corrected only with a trained model"
        self._shadow = self._shadow if desired.layers.shadow else None
        if self._idle:
            proposal = Proposal(measurement, desired.reference, direct, restraint=Restraint(0.0))
        else:
            proposal = self._correct(desired, direct)
        if desired.touch:
            proposal = replace(proposal, touch=desired.touch)
        return self._hand_over(proposal, direct, (self.model.id, desired.layers))

    def status(self) -> dict[str, str]:
        """Readable values for diagnostics."""
        if self._shadow is not None and not self._idle:
            unit = {"effort": "N m", "velocity": "rad/s", "position": "rad"}
            size = f"{math.sqrt(self._shadow):.3g} {unit[self._robot.spec.command.kind]}"
            return {"adaptation": f"shadow: would change the command by {size} rms"}
        return {"adaptation": self._idle or self._backoff.describe()}

    def close(self) -> None:
        """It holds nothing."""

    def _forget(self) -> None:
        robot = self._robot
        self._law = (TorqueLaw if robot.servo.is_identity else ServoLaw)(robot, self.model)
        self._in_control = False
        self._held = None
        self._setting: object = None
        self._correction = np.zeros(len(robot.joints))
        self._handover: Array | None = None
        self._restart_backoff()

    def _restart_backoff(self) -> None:
        """A learned policy may need a trained model's prediction from its first tick."""
        robot = self._robot
        tracks = robot.spec.policy.has_reference
        at_once = not robot.servo.is_identity if tracks else bool(self.model.id)
        self._backoff = Backoff(robot.joints, robot.period, float(at_once))
        self._overspeed = OverspeedGuard(robot)

    def _correct(self, desired: Desired, direct: Array) -> Proposal:
        if (layers := self.model.allowed(desired.layers)) is not desired.layers:
            desired = replace(desired, layers=layers)
        law, restraint = self._law, self._backoff.restraint if layers.backoff else Restraint()
        corrected = law.command(desired, restraint)
        correction, known = corrected - direct, (desired.measurement, desired.reference)
        if layers.shadow:
            self._report_shadow(correction)
            return Proposal(*known, direct, law.familiarity, None, Restraint(0.0))
        if layers.backoff:
            # An untrained estimate changes abruptly at first.
            share = 1.0 if self.model.id else self._backoff.eased
            correction = self._backoff.apply(correction, share * law.open_loop(desired))
            if self._robot.servo.is_identity and desired.goal is not None:
                speeds = desired.measurement.state.velocity, desired.reference.velocity
                correction = self._overspeed.limit(correction, *speeds, law.noise.velocity)
        command = self._in_range(direct + correction, direct)
        if layers.backoff and self._in_control and is_finite(command):
            self._judge(desired, command, direct)
        lacking = law.shortfall(command, corrected)
        allowed_for = None if lacking is None else -lacking
        return Proposal(*known, command, law.familiarity, allowed_for, restraint, law.contact())

    def _hand_over(self, proposal: Proposal, direct: Array, setting: object) -> Proposal:
        """When the model or the layers change under way, fade from the last correction."""
        correction = proposal.command - direct
        if not self._in_control:
            self._handover = None
        elif setting != self._setting:
            self._handover = self._correction - correction
        self._setting, self._correction = setting, correction
        if self._handover is None:
            return proposal
        self._correction = correction + self._handover
        self._handover = self._handover * math.exp(-self._robot.period / _HANDOVER_TIME)
        if not np.abs(self._handover).max() > _NEGLIGIBLE:
            self._handover = None
        return replace(proposal, command=self._in_range(direct + self._correction, direct))

    def _in_range(self, command: Array, direct: Array) -> Array:
        robot = self._robot
        if robot.spec.command.kind != "position":
            return command
        return clip(command, np.minimum(robot.lower, direct), np.maximum(robot.upper, direct))

    def _judge(self, desired: Desired, command: Array, direct: Array) -> None:
        law, noise = self._law, self._law.noise
        # A learned policy cannot be asked twice. Its action, scaled for this robot, stands in.
        smooth = law.feed_forward if desired.direct is None else direct
        self._backoff.judge_commands(command, smooth, law.jitter_allowance())
        self._backoff.ease_in(law.confidence() if desired.layers.delay else 1.0)
        error = law.error(desired)
        # A loop of the policy's bandwidth turns velocity noise into this much wander.
        wander = noise.velocity * math.sqrt(self._robot.period / self._robot.spec.policy.bandwidth)
        wander = wander / 2 * self._robot.servo.is_identity
        directs = error - law.effect(command - direct)
        self._backoff.judge_errors(error, directs, noise.position + _LEAST_ERROR, wander)

    def _report_shadow(self, correction: Array) -> None:
        power = float(correction.dot(correction)) / len(correction)
        before = power if self._shadow is None else self._shadow
        self._shadow = before + self._robot.period / _REPORT_MEMORY * (power - before)

"""The inverse model of a fixed base at run time: from a desired next state to a command."""

import math
from dataclasses import replace
from typing import Protocol

import numpy as np

from nextstate.arrays import Array, clip, is_finite
from nextstate.control.backoff import Backoff, describe_idle
from nextstate.control.model import Model
from nextstate.control.regressor.servo_law import ServoLaw
from nextstate.control.regressor.torque_law import TorqueLaw
from nextstate.estimation.noise import Noise
from nextstate.robot.robot import Robot
from nextstate.ticks import Desired, Estimate, Proposal, Restraint, Step

_LEAST_ERROR = 1e-4  # rad or m; a loss or a swing below this does no harm
_REPORT_MEMORY = 1.0  # s


class Law(Protocol):
    """Turns a desired motion into one kind of command."""

    familiarity: float
    feed_forward: Array  # the last command, without the observer's share

    @property
    def noise(self) -> Noise:
        """Of the sensors."""

    def use(self, model: Model, estimate: Estimate) -> None:
        """Take other parameters, without a jump in the command."""

    def command(self, desired: Desired, restraint: Restraint) -> Array:
        """The fully corrected command."""

    def sent(self, command: Array | None) -> None:
        """Learn what reached the motors; None if the stack is not in control."""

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

    _law: Law
    _in_control: bool

    def __init__(self, robot: Robot, model: Model | None = None) -> None:
        self._robot = robot
        self._untrained = Model.untrained(robot)
        self.model = model or self._untrained
        self._idle: str | None = "off"
        self._shadow: float | None = None
        self._forget()

    def load_model(self, model: Model | None) -> None:
        """Swap a model in, without a jump in the command."""
        self.model = model or self._untrained
        self._law.use(self.model, self.model.estimate())

    def on_step(self, step: Step) -> None:
        """Learn which command was applied."""
        if self._in_control and not step.mode.in_control:
            self._backoff = Backoff(self._robot.joints, self._robot.period)
        self._in_control = step.mode.in_control
        self._law.sent(step.command if self._in_control and not self._idle else None)

    def on_estimate(self, estimate: Estimate) -> None:
        """Take over the online estimate, if it belongs to the present model."""
        if estimate.model_id == self.model.id and np.isfinite(estimate.values).all():
            self._law.use(self.model, estimate)

    def propose(self, desired: Desired) -> Proposal:
        """The command that takes the target to the desired next state."""
        measurement, asked = desired.measurement, desired.layers
        if measurement.tick == 0:
            self._forget()
        direct = desired.action if desired.direct is None else desired.direct
        self._idle = describe_idle(asked, not self.model.layers)
        if self._idle:
            return Proposal(measurement, desired.reference, direct, restraint=Restraint(0.0))
        if (layers := self.model.allowed(asked)) is not asked:
            desired = replace(desired, layers=layers)
        law, restraint = self._law, self._backoff.restraint
        corrected = law.command(desired, restraint)
        if layers.shadow:
            self._report_shadow(corrected - direct)
            restraint = Restraint(0.0)
            return Proposal(
                measurement, desired.reference, direct, law.familiarity, None, restraint
            )
        self._shadow = None
        command = self._in_range(direct + self._backoff.apply(corrected - direct), direct)
        if layers.backoff and self._in_control and is_finite(command):
            self._judge(desired, command, direct)
        lacking = law.shortfall(command, corrected)
        allowed_for = None if lacking is None else -lacking
        return Proposal(
            measurement, desired.reference, command, law.familiarity, allowed_for, restraint
        )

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
        self._backoff = Backoff(robot.joints, robot.period)
        self._in_control = False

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
        error = law.error(desired)
        # A loop of the policy's bandwidth turns velocity noise into this much wander.
        wander = noise.velocity * math.sqrt(self._robot.period / self._robot.spec.policy.bandwidth)
        expected = noise.position + _LEAST_ERROR + wander / 2 * self._robot.servo.is_identity
        self._backoff.judge_errors(error, error - law.effect(command - direct), expected)

    def _report_shadow(self, correction: Array) -> None:
        power = float(correction.dot(correction)) / len(correction)
        before = power if self._shadow is None else self._shadow
        self._shadow = before + self._robot.period / _REPORT_MEMORY * (power - before)

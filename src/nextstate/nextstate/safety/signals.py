"""A model's one-step prediction error, filtered into the signals in which changes show best."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nextstate.arrays import Array
from nextstate.engines.motor import acting_weights
from nextstate.inverse.hindsight import Hindsight, Label, sliding_weight
from nextstate.inverse.model import Model
from nextstate.inverse.physics import PhysicsLayer
from nextstate.inverse.prior import effort_scale
from nextstate.logs.log import Segment
from nextstate.robot.robot import Robot
from nextstate.ticks import Measurement, State

# The rows of a signal array, of shape (C, J), by what each shows.
SIGNALS = (
    "a sudden error in torque",
    "a growing error in torque",
    "a lasting error in torque",
    "a jump in position",
    "a change in the motors' delay",
)
SUDDEN, GROWING, LASTING, JUMP, DELAY = range(len(SIGNALS))
# A slow filter repeats itself for many ticks, so each of its ticks is less evidence.
WEIGHTS = np.array([[1.0], [0.3], [0.05], [1.0], [0.5]])

_WARM_UP = 0.1  # s in which the commands from before control began still act
_FAST, _SLOW, _RECENT = 0.04, 0.15, 0.08  # s, the time constants of the low-pass filters
_BASELINES = np.array([[0.05], [0.3]])  # s, of the high-pass filters of the first two signals
_PROBE_TICKS = 2
_STAMP_JITTER = 0.25  # of a tick


@dataclass(frozen=True)
class Transition:
    """One tick under a known command, as far as it is the same for every parameter estimate."""

    tick: int  # at its end
    stamp: float  # s, at its end
    label: Label
    network_effort: Array
    slip: Array  # rad or m of motion that the velocities do not account for


class Transitions:
    """Turns measurements and commands into transitions. Call ``observe``, then ``sent``."""

    def __init__(self, robot: Robot, physics: PhysicsLayer) -> None:
        self._hindsight = Hindsight(robot, physics)
        self._warm_up = max(round(_WARM_UP / robot.period), 2)
        self._driven = 0  # ticks
        self._previous: Measurement | None = None

    def observe(self, measurement: Measurement, model: Model) -> Transition | None:
        """The transition that ends here, if it can be judged."""
        label = self._hindsight.label(measurement)
        previous, self._previous = self._previous, measurement
        if label is None or previous is None or self._driven < self._warm_up:
            return None
        moved = measurement.state.position - previous.state.position
        expected = label.motion.state.velocity * (measurement.stamp - previous.stamp)
        slip = _beyond(moved - expected, _STAMP_JITTER * np.abs(expected))
        network_effort = model.network_effort(label.window[None])[0]
        return Transition(measurement.tick, measurement.stamp, label, network_effort, slip)

    def sent(self, command: Array | None) -> None:
        """Record the command that answered the latest measurement."""
        self._hindsight.sent(command)
        self._driven = 0 if command is None else self._driven + 1

    def replay(self, segment: Segment, model: Model) -> Iterator[Transition]:
        """A recorded segment's transitions."""
        for tick, (stamp, state, command) in enumerate(samples(segment)):
            if transition := self.observe(Measurement(tick, stamp, state), model):
                yield transition
            self.sent(command)


def samples(segment: Segment) -> Iterator[tuple[float, State, Array]]:
    """Each tick's stamp, state and command."""
    signals = (segment.time, segment.position, segment.velocity, segment.command)
    for stamp, position, velocity, command in zip(*signals, strict=True):
        yield float(stamp), State(position, velocity), command


class ErrorSignals:
    """The filters for one model's error. The error is the torque that its prediction is off by."""

    def __init__(self, robot: Robot, physics: PhysicsLayer) -> None:
        self._robot = robot
        self._physics = physics
        self._inertia = np.diag(robot.dynamics.mass_matrix(robot.home))
        self._fast, self._slow, self._recent = (
            -math.expm1(-robot.period / time) for time in (_FAST, _SLOW, _RECENT)
        )
        self._following = -np.expm1(-robot.period / _BASELINES)
        joints = len(robot.joints)
        self.error = np.zeros(joints)  # the latest, unfiltered
        self._quick = np.zeros((4, joints))  # error, stiction, and both sides of the delay test
        self._lasting = np.zeros((2, joints))  # error, stiction
        self._baselines = np.zeros((2, joints))
        self._delay_baseline = np.zeros((2, joints))
        self._delay_sums = np.zeros(2)

    def _error(self, transition: Transition, model: Model) -> Array:
        label = transition.label
        command = acting_weights(model.timing, self._robot.period) @ label.commands
        asked = self._robot.servo.effort(command, label.motion.state)
        explained = self._physics.effort(label.features, model.values) + transition.network_effort
        return np.asarray(asked - explained)

    def update(self, transition: Transition, model: Model) -> Array:
        """The signals after one more transition, shape (C, J)."""
        label = transition.label
        error = self.error = self._error(transition, model)
        speeds = np.abs(label.window[-2:, len(error) :]).min(0)
        sliding = sliding_weight(speeds)
        # A joint that may be stuck can hide up to its dry friction.
        friction = self._robot.dynamics.dry_friction + model.values[self._physics.dry_friction]
        stiction = (1 - sliding) * np.abs(friction)
        probe = self._delay_probe(label, model)
        inputs = np.array([error, stiction, sliding * error, sliding * probe])
        self._quick += self._fast * (inputs - self._quick)
        self._lasting += self._slow * (self._quick[:2] - self._lasting)
        # A model's own faults vary smoothly with the state, so a high-pass hides most of them.
        self._baselines += self._following * (self._quick[0] - self._baselines)
        signals = np.empty((len(SIGNALS), len(error)))
        signals[[SUDDEN, GROWING]] = _beyond(self._quick[0] - self._baselines, self._quick[1])
        signals[LASTING] = _beyond(self._lasting[0], self._lasting[1])
        signals[JUMP] = transition.slip
        signals[DELAY] = self._delay_score()
        return signals

    def _delay_probe(self, label: Label, model: Model) -> Array:
        """The error that a little more delay would cause."""
        weights = acting_weights(model.timing, self._robot.period)[:-_PROBE_TICKS]
        change = label.commands[:-_PROBE_TICKS] - label.commands[_PROBE_TICKS:]
        return np.asarray(self._robot.servo.gain * (weights @ change))

    def _delay_score(self) -> float:
        """The recent error's projection on the probe, over all joints, in rad/s^2."""
        self._delay_baseline += self._recent * (self._quick[2:] - self._delay_baseline)
        sides = (self._quick[2:] - self._delay_baseline) / self._inertia
        self._delay_sums += self._recent * (sides @ sides[1] - self._delay_sums)
        return float(self._delay_sums[0] / math.sqrt(self._delay_sums[1] + 1e-12))


def rough_scales(robot: Robot, model: Model, size: float) -> Array:
    """A guess at the signals' largest usual values, shape (C, J). A ``size`` of 1 is generous."""
    torque = size * (8 * model.noise + 0.1 * effort_scale(robot))
    scales = np.empty((len(SIGNALS), len(torque)))
    scales[[SUDDEN, GROWING, LASTING]] = torque
    scales[JUMP] = size * 0.03  # rad or m
    scales[DELAY] = np.median(torque / np.diag(robot.dynamics.mass_matrix(robot.home))) / 2
    return scales


def _beyond(values: Array, band: Array) -> Array:
    return np.asarray(values - np.minimum(np.maximum(values, -band), band))

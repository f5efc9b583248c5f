"""A model's one-step prediction error, filtered into the signals in which changes show best."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from nextstate.arrays import Array, clip, matrix_of
from nextstate.control.model import Model
from nextstate.control.regressor.hindsight import Hindsight, Label, sliding_weight
from nextstate.control.regressor.physics import PhysicsLayer
from nextstate.control.regressor.prior import effort_scale
from nextstate.engines.motor import acting_weights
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
_MEMORIES, _INPUTS = 10, 4  # rows that ``_filter`` takes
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
        network_effort = model.network_share(label.window)[0]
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
        self._recent = _share(robot.period, _RECENT)
        self._filters = matrix_of(partial(_filter, robot.period), _MEMORIES + _INPUTS)
        self._rows = np.zeros((_MEMORIES + _INPUTS, len(robot.joints)))
        self._model: Model | None = None
        self._product = self._power = 0.0
        self.error = np.zeros(len(robot.joints))  # the latest, unfiltered

    def update(self, transition: Transition, model: Model) -> Array:
        """The signals after one more transition, shape (C, J)."""
        if model is not self._model:
            self._prepare(model)
        label, servo, rows = transition.label, self._robot.servo, self._rows
        acting = self._taps.dot(label.commands)
        explained = self._physics.weigh(label.features, self._weights) + transition.network_effort
        error = self.error = servo.feedback.effort(acting[0], label.motion.state) - explained
        speeds = np.abs(label.window[-2:, len(error) :])
        sliding = sliding_weight(np.minimum(speeds[0], speeds[1]))
        # A joint that may be stuck can hide up to its dry friction.
        stiction = self._friction - sliding * self._friction
        rows[_MEMORIES:] = error, stiction, sliding * error, sliding * servo.gain * acting[1]
        filtered = self._filters.dot(rows)
        rows[:_MEMORIES], outputs = filtered[:_MEMORIES], filtered[_MEMORIES:]
        signals = np.empty((len(SIGNALS), len(error)))
        signals[:JUMP] = _beyond(outputs[:3], outputs[3:6])
        signals[JUMP] = transition.slip
        signals[DELAY] = self._delay_score(outputs[6:] / self._inertia)
        return signals

    def _prepare(self, model: Model) -> None:
        self._model, self._weights = model, self._physics.weights(model.values)
        friction = self._robot.dynamics.dry_friction + model.values[self._physics.dry_friction]
        self._friction = np.abs(friction)
        # Weights on the commands: for the one that acts, and for the error that a little more
        # delay would cause.
        acting = acting_weights(model.timing, self._robot.period)
        self._taps = np.array([acting, np.zeros_like(acting)])
        self._taps[1, :-_PROBE_TICKS] += acting[:-_PROBE_TICKS]
        self._taps[1, _PROBE_TICKS:] -= acting[:-_PROBE_TICKS]

    def _delay_score(self, sides: Array) -> float:
        """The recent error's projection on the probe, over all joints, in rad/s^2."""
        product, power = sides.dot(sides[1]).tolist()
        self._product += self._recent * (product - self._product)
        self._power += self._recent * (power - self._power)
        return float(self._product / math.sqrt(self._power + 1e-12))


def _filter(period: float, *rows: Array) -> list[Array]:
    """One tick of every filter. The inputs are error, stiction, and both sides of the delay test.

    Returns the memories, three signals, the bands that they have to leave, and the two sides.
    """
    quick, lasting, baselines, delay_baseline, inputs = np.split(np.array(rows), [4, 6, 8, 10])
    quick += _share(period, _FAST) * (inputs - quick)
    lasting += _share(period, _SLOW) * (quick[:2] - lasting)
    # A model's own faults vary smoothly with the state, so a high-pass hides most of them.
    baselines -= np.expm1(-period / _BASELINES) * (quick[0] - baselines)
    delay_baseline += _share(period, _RECENT) * (quick[2:] - delay_baseline)
    memories = [*quick, *lasting, *baselines, *delay_baseline]
    signals, bands = [*(quick[0] - baselines), lasting[0]], [quick[1], quick[1], lasting[1]]
    return [*memories, *signals, *bands, *(quick[2:] - delay_baseline)]


def _share(period: float, time_constant: float) -> float:
    return -math.expm1(-period / time_constant)


def rough_scales(robot: Robot, model: Model, size: float) -> Array:
    """A guess at the signals' largest usual values, shape (C, J). A ``size`` of 1 is generous."""
    torque = size * (8 * model.noise + 0.1 * effort_scale(robot))
    scales = np.empty((len(SIGNALS), len(torque)))
    scales[[SUDDEN, GROWING, LASTING]] = torque
    scales[JUMP] = size * 0.03  # rad or m
    scales[DELAY] = np.median(torque / np.diag(robot.dynamics.mass_matrix(robot.home))) / 2
    return scales


def _beyond(values: Array, band: Array) -> Array:
    return values - clip(values, -band, band)

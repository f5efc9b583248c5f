"""A model's one-step prediction error, filtered into the signals in which changes show best."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from nextstate.control.model import Model
from nextstate.control.physics import PhysicsLayer
from nextstate.control.regressor.hindsight import Hindsight, Label, sliding_weight
from nextstate.core.arrays import Array, matrix_of
from nextstate.core.kernels import Matrix, OwnVector, Vector, kernel
from nextstate.core.ticks import Base, Estimate, Measurement, State
from nextstate.logs.log import Segment
from nextstate.robot.dynamics import SLIP_SPEED
from nextstate.robot.robot import Robot
from nextstate.safety.detection.added_delay import DelayTest, delay_probe
from nextstate.sim.motor import acting_weights

# The rows of a signal array, of shape (C, J), by what each shows. Models store them in this order.
SIGNALS = (
    "a sudden error in torque",
    "a lasting error in torque",
    "a jump in position",
    "a change in the motors' delay",
)
SUDDEN, LASTING, JUMP, DELAY = range(len(SIGNALS))

_WARM_UP = 0.1  # s in which the commands from before control began still act
_SETTLING = 0.2  # s for which the baseline only takes up the error that was there from the start
_FAST, _SLOW, _SMOOTH = 0.04, 0.12, 0.02  # s, the time constants of the low-pass filters
_BASELINE = 0.3  # s, of the high-pass filter of the first signal
_MEMORIES, _INPUTS = 14, 6  # rows that ``_filter`` takes
_SHIFTED = [0, 12]  # of the memories: the quick error and its baseline
_SIDES = slice(10, 12)  # and the two sides of the delay test
_STAMP_JITTER = 0.25  # of a tick


@dataclass(frozen=True)
class Transition:
    """One tick under a known command, as far as it is the same for every parameter estimate."""

    tick: int  # at its end
    stamp: float  # s, at its end
    label: Label
    network_effort: Array
    slip: Array  # rad or m of motion that the velocities do not account for


class TransitionStream:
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
        positions = previous.state.position, measurement.state.position
        slip = _slip(*positions, label.motion.state.velocity, measurement.stamp - previous.stamp)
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
    for row, (stamp, position, velocity, command) in enumerate(zip(*signals, strict=True)):
        base = None if segment.base is None else Base.of(segment.base[row])
        yield float(stamp), State(position, velocity, base), command


@dataclass(frozen=True)
class Signals:
    """One tick's, none of them negative."""

    sizes: Array  # shape (C, J)
    stiction: Array  # shape (C, J): how much of each a stuck joint's friction could account for
    lasting_as_trained: Array  # shape (J,): the lasting error without the online estimate
    speed: Array  # shape (J,), smoothed
    position: Array  # shape (J,), with its sign
    friction: Array  # shape (J,), dry


class _Prediction:
    """What a set of parameters takes to predict with."""

    def __init__(self, robot: Robot, physics: PhysicsLayer, source: Model | Estimate) -> None:
        self._servo, self._physics = robot.servo.feedback, physics
        self._weights = physics.weights(source.values)
        self.friction = np.abs(robot.dynamics.dry_friction + source.values[physics.dry_friction])
        self.taps = acting_weights(source.timing, robot.period)

    def error(self, transition: Transition, stuck: Array) -> Array:
        """Without the dry friction along ``stuck``, whose sign is only the sensors' noise."""
        label = transition.label
        asked = self._servo.effort(self.taps.dot(label.commands), label.motion.state)
        explained = self._physics.weigh(label.features, self._weights) + transition.network_effort
        return asked - explained + stuck * self.friction


class ErrorSignals:
    """The filters for the error, which is the torque that the prediction is off by."""

    def __init__(self, robot: Robot, physics: PhysicsLayer, model: Model) -> None:
        self._robot, self._physics = robot, physics
        self._filters = matrix_of(partial(_filter, robot.period), _MEMORIES + _INPUTS)
        self._rows = np.zeros((_MEMORIES + _INPUTS, len(robot.joints)))
        self._settling = math.ceil(_SETTLING / robot.period)  # ticks
        # On a position servo a delay looks like damping, and shows as a plain error.
        stored = model.calibration.covariance if model.calibration else None
        self.delay = None if robot.spec.command.kind == "position" else DelayTest(robot, stored)
        self._trained = _Prediction(robot, physics, model) if model.calibration else None
        self._use(model)
        self._loose, self._lingering = np.ones(len(robot.joints)), 1 - _share(robot.period, _SLOW)
        self._recent: list[tuple[Transition, Array]] = []
        self.error = np.zeros(len(robot.joints))  # the latest, unfiltered

    def adopt(self, estimate: Estimate) -> None:
        """Predict by an estimate from now on. The step that this makes in the error is no event."""
        before = self._now
        self._use(estimate)
        if recent := self._recent:
            step = sum(self._now.error(*each) - before.error(*each) for each in recent) / len(
                recent
            )
            self._rows[_SHIFTED] += step

    def update(self, transition: Transition, is_at_surface: bool = False) -> Signals:
        """The signals after one more transition. At a surface, the error stays as it was."""
        label, rows, count = transition.label, self._rows, len(self.error)
        velocity = label.motion.state.velocity
        ends = label.window[-2:, count:]
        sliding = sliding_weight(np.minimum(*np.abs(ends)))
        stuck = _sticking(self._loose, sliding, velocity, ends, self._lingering)
        self._recent = [(transition, stuck), *self._recent[:1]]
        error = self.error = self._now.error(transition, stuck)
        as_trained = self._trained.error(transition, stuck) if self._trained else error
        if is_at_surface:
            error, as_trained, sliding, self._recent = (
                rows[0].copy(),
                rows[2].copy(),
                0 * sliding,
                [],
            )
        probe = self._robot.servo.gain * self._probe.dot(label.commands)
        stiction = self._loose * self._now.friction
        rows[_MEMORIES:] = error, stiction, as_trained, velocity, sliding * error, sliding * probe
        filtered = self._filters.dot(rows)
        rows[:_MEMORIES], outputs = filtered[:_MEMORIES], np.abs(filtered[_MEMORIES:])
        if self._settling:
            self._settling -= 1
            rows[_SHIFTED] = rows[0]
        outputs[JUMP] = np.abs(transition.slip)
        if self.delay:
            outputs[DELAY] = self.delay.update(rows[_SIDES], sliding)
        sizes, bands = outputs[: len(SIGNALS)], outputs[len(SIGNALS) : -2]
        return Signals(
            sizes, bands, outputs[-2], outputs[-1], label.motion.state.position, self._now.friction
        )

    def _use(self, source: Model | Estimate) -> None:
        self._now = _Prediction(self._robot, self._physics, source)
        self._probe = delay_probe(self._now.taps, self._robot.period)


def _filter(period: float, *rows: Array) -> list[Array]:
    """One tick of every filter, on the inputs that ``update`` lists.

    Returns the memories, the signals, their stiction, the lasting error as trained, and the speed.
    """
    quick, slow, sides, baselines, inputs = np.split(np.array(rows), [6, 10, 12, 14])
    quick += _share(period, _FAST) * (inputs - quick)
    slow += _share(period, _SLOW) * (quick[:4] - slow)
    sides += _share(period, _SMOOTH) * (quick[4:] - sides)
    # A model's own faults vary smoothly with the state, so a high-pass hides most of them.
    baselines += _share(period, _BASELINE) * (quick[:2] - baselines)
    none = [0 * quick[0]] * 2  # for the two signals that are no torques
    signals, bands = [quick[0] - baselines[0], slow[0]], [quick[1] + baselines[1], slow[1]]
    return [*quick, *slow, *sides, *baselines, *signals, *none, *bands, *none, *slow[2:]]


def _share(period: float, time_constant: float) -> float:
    return -math.expm1(-period / time_constant)


@kernel
def _slip(before: Vector, after: Vector, velocity: Vector, seconds: float) -> Array:
    slip = np.empty(len(before))
    for j in range(len(slip)):
        expected = velocity[j] * seconds
        excess, jitter = after[j] - before[j] - expected, _STAMP_JITTER * abs(expected)
        slip[j] = excess - min(max(excess, -jitter), jitter)
    return slip


@kernel
def _sticking(
    loose: OwnVector, sliding: Vector, velocity: Vector, ends: Matrix, lingering: float
) -> Array:
    """The friction's sign, as far as a joint may not be sliding. It updates ``loose`` too.

    ``ends`` are the velocities at the tick's start and end.
    """
    stuck = np.empty(len(velocity))
    for j in range(len(velocity)):
        stuck[j] = (1 - sliding[j]) * math.tanh(velocity[j] / SLIP_SPEED)
        # Gears take a moment to cross their play after a reversal, which may fall between ticks.
        has_turned = ends[0, j] * ends[1, j] < 0
        loose[j] = 1.0 if has_turned else max(1 - sliding[j], lingering * loose[j])
    return stuck

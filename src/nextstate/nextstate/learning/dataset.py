"""Logs labelled in hindsight, with the motion smoothed until the sensors' noise is negligible."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import convolve1d
from scipy.signal import lfilter

from nextstate.control.model import Model
from nextstate.control.network import HISTORY_LAGS
from nextstate.control.physics import Motion, PhysicsLayer
from nextstate.control.regressor.hindsight import sliding_weight
from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.ticks import State, Timing
from nextstate.estimation.noise import measure_noise
from nextstate.logs.log import Segment
from nextstate.robot.dynamics import SLIP_SPEED
from nextstate.robot.robot import Robot
from nextstate.sim.motor import acting_weights
from nextstate.sysid.rows.smoothing import row_stride, smoothing_share

_ACCELERATION_NOISE, _LONGEST_KERNEL = 0.2, 0.2  # rad/s^2, s
_BLOCK = 2000  # transitions whose unsmoothed features are in memory at once


class Transitions:
    """One segment's N transitions. Smoothing leaves M rows, about two per filter time."""

    def __init__(self, robot: Robot, segment: Segment, kernel: Array) -> None:
        self._robot, self._command = robot, segment.command
        self.share = smoothing_share(robot.period)
        self.stride = row_stride(robot.period)
        position = _filtered(segment.position, kernel)
        position, velocity = position[1:-1], (position[2:] - position[:-2]) / (2 * robot.period)
        # What those differences do to an acceleration is done to the other side too.
        self._kernel = np.convolve(kernel, [0.25, 0.5, 0.25])
        before, after = State(position[:-1], velocity[:-1]), State(position[1:], velocity[1:])
        self.motion = Motion.between(before, after, robot.period)
        signs = np.tanh(self.motion.state.velocity / SLIP_SPEED)
        self._direction = convolve1d(signs, self._kernel, axis=0, mode="nearest")
        self.weight = sliding_weight(self.motion.state.velocity)  # shape (N, J)
        self.weight *= ~robot.on_stop(before.position, after.position)[..., None]
        self.windows = _windows(np.hstack([position, velocity]))  # (N, 4, 2 J)
        self.features = self._smoothed_features()  # shape (M, J, F)

    def smooth(self, signal: Array) -> Array:
        """From one value per transition, (N, J), to one per row, (M, J)."""
        smoothed = lfilter([self.share], [1, self.share - 1], self.weight * signal, axis=0)
        return np.asarray(smoothed[self.stride - 1 :: self.stride])

    def asked_effort(self, timing: Timing) -> Array:
        """The effort that the motors were asked for, shape (N, J)."""
        first = self._command[0]
        weights = acting_weights(timing, self._robot.period)
        command = first + lfilter(weights, [1.0], self._command - first, axis=0)
        return self._robot.servo.feedback.effort(
            _filtered(command, self._kernel)[:-1], self.motion.state
        )

    def _smoothed_features(self) -> Array:
        physics, state = PhysicsLayer(self._robot), self.motion.state
        rows, memory, block = [], None, _BLOCK * self.stride
        for start in range(0, len(self.weight), block):
            ticks = range(start, min(start + block, len(self.weight)))
            motions = (
                Motion(State(state.position[k], state.velocity[k]), self.motion.acceleration[k])
                for k in ticks
            )
            raw = np.array(list(map(physics.features, motions, self._direction[ticks])))
            raw *= self.weight[ticks, :, None]
            memory = 0 * raw[:1] if memory is None else memory
            smoothed, memory = lfilter([self.share], [1, self.share - 1], raw, axis=0, zi=memory)
            rows.append(smoothed[self.stride - 1 :: self.stride].copy())
        return np.concatenate(rows)


def _filtered(signal: Array, kernel: Array) -> Array:
    """Without lag, and without the ends that the kernel overhangs."""
    return np.asarray(sliding_window_view(signal, len(kernel), axis=0) @ kernel)


def _kernel(robot: Robot, segments: list[Segment]) -> Array:
    """The shortest Hann window after which the encoders' noise hardly shows in an acceleration."""
    noise = measure_noise([(each.position, each.velocity) for each in segments], robot.period)
    # Two differences of a window of T seconds leave 28 sqrt(period) / T^2.5 of the noise.
    seconds = (28 * robot.period**0.5 * np.median(noise.position) / _ACCELERATION_NOISE) ** 0.4
    window = np.hanning(2 * round(min(seconds, _LONGEST_KERNEL) / robot.period / 2) + 3)[1:-1]
    return np.asarray(window / window.sum())


def _windows(states: Array) -> Array:
    ticks = np.arange(len(states) - 1)
    picks = [*(np.maximum(ticks - lag, 0) for lag in HISTORY_LAGS), ticks + 1]
    return np.stack([states[pick] for pick in picks], axis=1)


@dataclass(frozen=True)
class Dataset:
    """The rows of several segments, one after another."""

    parts: list[Transitions]
    features: Array  # shape (M, J, F)

    @classmethod
    def of(cls, robot: Robot, segments: list[Segment]) -> "Dataset":
        """Label the segments. Those too short to give a row are left out."""
        shortest = row_stride(robot.period) + 4
        usable = [segment for segment in segments if len(segment.time) > shortest]
        kernel = _kernel(robot, usable) if usable else np.ones(1)
        shortest += len(kernel)
        parts = [Transitions(robot, s, kernel) for s in usable if len(s.time) > shortest]
        if not parts:
            raise InputError(
                f"{segments[0].source}: it breaks off too often. Accepted: stretches of more "
                f"than {shortest} ticks"
            )
        return cls(parts, np.concatenate([part.features for part in parts]))

    def asked_effort(self, timing: Timing) -> Array:
        """Smoothed, shape (M, J)."""
        return np.concatenate([part.smooth(part.asked_effort(timing)) for part in self.parts])

    def network_effort(self, model: Model) -> Array:
        """Smoothed, shape (M, J)."""
        return np.concatenate([p.smooth(model.network_effort(p.windows)) for p in self.parts])

    def error(self, physics: PhysicsLayer, model: Model) -> Array:
        """The smoothed effort that a model leaves unexplained, shape (M, J)."""
        explained = physics.effort(self.features, model.values) + self.network_effort(model)
        return self.asked_effort(model.timing) - explained

    def leftovers(self, physics: PhysicsLayer, model: Model) -> Array:
        """The same on every tick, shape (N, J)."""
        error = self.error(physics, model)
        ticks = np.arange(len(error) * self.parts[0].stride) / self.parts[0].stride
        return np.column_stack([np.interp(ticks, np.arange(len(error)), each) for each in error.T])

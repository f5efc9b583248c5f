"""Logs labelled in hindsight, with the same features and filter that run online."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from nextstate.arrays import Array
from nextstate.control.model import Model
from nextstate.control.network import HISTORY_LAGS
from nextstate.control.regressor.hindsight import sliding_weight
from nextstate.control.regressor.physics import Motion, PhysicsLayer
from nextstate.engines.motor import acting_weights
from nextstate.errors import InputError
from nextstate.logs.log import Segment
from nextstate.robot.robot import Robot
from nextstate.sysid.online.smoothing import row_stride, smoothing_share
from nextstate.ticks import State, Timing

_BLOCK = 2000  # transitions whose unsmoothed features are in memory at once


class Transitions:
    """One segment's N transitions. Smoothing leaves M rows, about two per filter time."""

    def __init__(self, robot: Robot, segment: Segment) -> None:
        self._robot = robot
        self._command = segment.command[:-1]
        self.share = smoothing_share(robot.period)
        self.stride = row_stride(robot.period)
        before = State(segment.position[:-1], segment.velocity[:-1])
        after = State(segment.position[1:], segment.velocity[1:])
        self.motion = Motion.between(before, after, robot.period)
        self.weight = sliding_weight(self.motion.state.velocity)  # shape (N, J)
        self.weight *= ~robot.on_stop(before.position, after.position)[..., None]
        self.windows = _windows(np.hstack([segment.position, segment.velocity]))  # (N, 4, 2 J)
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
        return self._robot.servo.effort(command, self.motion.state)

    def _smoothed_features(self) -> Array:
        physics, state = PhysicsLayer(self._robot), self.motion.state
        rows, memory, block = [], None, _BLOCK * self.stride
        for start in range(0, len(self.weight), block):
            ticks = range(start, min(start + block, len(self.weight)))
            motions = (
                Motion(State(state.position[k], state.velocity[k]), self.motion.acceleration[k])
                for k in ticks
            )
            raw = np.array([physics.features(motion) for motion in motions])
            raw *= self.weight[ticks, :, None]
            memory = 0 * raw[:1] if memory is None else memory
            smoothed, memory = lfilter([self.share], [1, self.share - 1], raw, axis=0, zi=memory)
            rows.append(smoothed[self.stride - 1 :: self.stride].copy())
        return np.concatenate(rows)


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
        stride = row_stride(robot.period)
        parts = [Transitions(robot, s) for s in segments if len(s.time) > stride]
        if not parts:
            raise InputError(
                f"{segments[0].source}: it breaks off too often. Accepted: stretches of more "
                f"than {stride} ticks"
            )
        return cls(parts, np.concatenate([part.features for part in parts]))

    def asked_effort(self, timing: Timing) -> Array:
        """Smoothed, shape (M, J)."""
        return np.concatenate([part.smooth(part.asked_effort(timing)) for part in self.parts])

    def network_effort(self, model: Model) -> Array:
        """Smoothed, shape (M, J)."""
        return np.concatenate([p.smooth(model.network_effort(p.windows)) for p in self.parts])

    def earlier(self, rows: Array, back: int) -> Array:
        """For each row, the one ``back`` places before it, or zeros at a segment's start."""
        place = np.concatenate([np.arange(len(part.features)) for part in self.parts])
        earlier = np.roll(rows, back, axis=0)
        earlier[place < back] = 0.0
        return earlier

    def error(self, physics: PhysicsLayer, model: Model) -> Array:
        """The smoothed effort that a model leaves unexplained, shape (M, J)."""
        explained = physics.effort(self.features, model.values) + self.network_effort(model)
        return self.asked_effort(model.timing) - explained

"""How badly parameters explain a log: errors of torque, and errors of multi-step prediction."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.spatial.distance import cdist

from nextstate.core.arrays import Array, Mask
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.replay import replay, replay_changes
from nextstate.sysid.offline.rigid_body import RigidBody
from nextstate.sysid.offline.torque_balance import TorqueBalance
from nextstate.sysid.offline.windows import Windows, margins

_AVERAGE = 0.16  # s over which torque errors are averaged; vibration would make links seem light
_SHARP_AVERAGE = 0.05
_CHECK_EVERY = 0.05  # s between the predicted positions that count
_CHUNK = 2000  # steps times joints handled at once, which bounds memory
_ALIKE = 0.15  # standard deviations within which two windows are the same motion
_OUTLIER = 2.5  # standard deviations; beyond, an error counts linearly
_LEAST_ERROR = 0.003  # of the signal; no model is trusted further, even on a noiseless log
_MOST_CORRELATION = 12.0  # rows that count as one


class Errors(Protocol):
    """One kind of error, in rows that follow each other in time."""

    counted: Array  # (N, J) between 0 and 1: how much of each row is valid
    size: Array  # (J,) of the signal, in the errors' unit
    repeats: float  # how many windows cover each moment
    chains: Array  # (J,): a joint's parameters move only the errors of joints with its number

    def values(self, parameters: Parameters) -> Array:
        """Shape (N, J)."""

    def changes(self, parameters: Parameters, changes: Array) -> tuple[Array, Array]:
        """The values, and how small changes (P, C) move them, shape (N, J, C)."""


class TorqueErrors:
    """Almost linear in the parameters, so they lead to the answer from any start."""

    def __init__(self, rigid: RigidBody, windows: Windows, start: Parameters) -> None:
        self.parts = [TorqueBalance(rigid, part) for part in _chunks(windows, windows.steps)]
        self.repeats = _repeats(windows)
        self.chains = _chains(rigid, start)
        self._sliding = [part.sliding(start.axes)[..., None] for part in self.parts]
        self._average_over(_AVERAGE)
        batch = start.batch()
        asked = np.concatenate([part.asked(batch) for part in self.parts])[..., 0]
        strength = {"effort": start.gain, "velocity": start.damping, "position": start.stiffness}
        self.size = np.std(asked, axis=0) / strength[start.drive]

    def values(self, parameters: Parameters) -> Array:
        return self._of(parameters.batch())[..., 0]

    def changes(self, parameters: Parameters, changes: Array) -> tuple[Array, Array]:
        errors = self._of(parameters.batch(np.pad(changes, ((0, 0), (1, 0)))))
        return errors[..., 0], errors[..., 1:] - errors[..., :1]

    def sharpened(self) -> "TorqueErrors":
        """Averaged over less time, which shows more of a robot that does not vibrate."""
        sharp = copy.copy(self)
        sharp._average_over(_SHARP_AVERAGE)
        return sharp

    def averaged(self, signal: Callable[[TorqueBalance], Array]) -> Array:
        """A signal of shape (N, J, C) in the errors' rows, counted where the joints slide."""
        rows = []
        for part, sliding in zip(self.parts, self._sliding, strict=True):
            values = signal(part) * sliding
            by_window = values.reshape(len(part.windows), part.windows.steps, -1)
            rows.append((self._mean @ by_window).reshape(-1, *values.shape[1:]))
        return np.concatenate(rows)

    def _average_over(self, seconds: float) -> None:
        windows = self.parts[0].windows
        self._mean = bells(windows.steps, seconds / windows.step)
        self.counted = self.averaged(lambda part: np.ones(1))[..., 0]

    def _of(self, batch: Parameters) -> Array:
        return self.averaged(lambda part: part.command_error(batch))


class PredictionErrors:
    """What a simulator is judged by. They need no accelerations, and hold at rest too."""

    def __init__(self, rigid: RigidBody, windows: Windows, chains: Array) -> None:
        self._rigid, self.windows, self.chains = rigid, windows, chains
        self.repeats = _repeats(windows)
        checks = max(round(windows.steps * windows.step / _CHECK_EVERY), 1)
        self._steps = [(i + 1) * windows.steps // checks for i in range(checks)]
        self._logged = self._rows(windows.position[:, self._steps])
        travel = np.abs(windows.position - windows.position[:, :1])
        self.size = np.sqrt(np.mean(travel**2, axis=(0, 1)))
        self.counted = np.repeat(np.sqrt(_novelty(windows)), checks)[:, None] + 0 * self._logged

    def only(self, chosen: Mask) -> "PredictionErrors":
        """Those of some of the windows."""
        return PredictionErrors(self._rigid, self.windows[chosen], self.chains)

    def values(self, parameters: Parameters) -> Array:
        predicted = replay(self._rigid, parameters, self.windows).position[:, self._steps]
        return np.asarray((self._rows(predicted) - self._logged) * self.counted)

    def changes(self, parameters: Parameters, changes: Array) -> tuple[Array, Array]:
        found = [
            replay_changes(self._rigid, parameters, changes, part, self._steps)
            for part in _chunks(self.windows, changes.shape[1] // 25 + 1)
        ]
        predicted, moves = (self._rows(np.concatenate(each)) for each in zip(*found, strict=True))
        return (predicted - self._logged) * self.counted, moves * self.counted[..., None]

    @staticmethod
    def _rows(values: Array) -> Array:
        return values.reshape(-1, *values.shape[2:])


@dataclass(frozen=True)
class ErrorScale:
    """The size of one kind of error on each joint, and how many rows hold one independent value."""

    deviation: Array  # (J,)
    correlation: Array  # (J,)

    @classmethod
    def of(cls, errors: Errors, values: Array) -> "ErrorScale":
        """Estimated from the errors themselves, with pushes and spikes cut down."""
        count = np.maximum(np.sum(errors.counted**2, axis=0), 1.0)
        least = _LEAST_ERROR * errors.size + 1e-3 * _LEAST_ERROR * errors.size.max() + 1e-9
        cut = values
        for _ in range(5):
            deviation = np.hypot(np.sqrt(np.sum(cut**2, axis=0) / count), least)
            cut = np.clip(values, -_OUTLIER * deviation, _OUTLIER * deviation)
        correlation = np.array([_correlation(column) for column in cut.T])
        return cls(deviation, errors.repeats * correlation)

    def weights(self, values: Array) -> Array:
        """Factors, shape (N, J), that make Huber's loss a sum of squares around these values."""
        excess = np.maximum(np.abs(values) / (_OUTLIER * self.deviation), 1.0)
        return np.asarray(1 / (self.deviation * np.sqrt(self.correlation * excess)))

    def cost(self, values: Array) -> float:
        """Huber's loss, scaled like a chi-square."""
        size = np.abs(values) / self.deviation
        inner = np.minimum(size, _OUTLIER)
        return float(np.sum(inner * (2 * size - inner) / self.correlation))


def _chains(rigid: RigidBody, start: Parameters) -> Array:
    """A motor that turns with several joints may tie any chains together."""
    return rigid.chains() * (len(start.axes) == len(start.bodies))


def _repeats(windows: Windows) -> float:
    length, apart = windows.steps * windows.step, np.abs(np.diff(windows.time))
    return float(length * len(windows) / (length + np.minimum(apart, length).sum()))


def _novelty(windows: Windows) -> Array:
    """Weights (W,) by which a cycle that repeats counts about once, as its errors repeat too."""
    first_command = windows.command[:, margins(windows.step)[0]]
    ends = windows.position[:, 0], windows.velocity[:, 0], windows.position[:, -1]
    traits = np.hstack([*ends, first_command])
    traits = traits / (traits.std(axis=0) + 1e-12) / np.sqrt(traits.shape[1])
    weights = 1 / np.exp(-cdist(traits, traits, "sqeuclidean") / (2 * _ALIKE**2)).sum(axis=1)
    return np.asarray(np.minimum(weights / np.quantile(weights, 0.9), 1.0))


def bells(steps: int, width: float) -> Array:
    """Weights (B, steps) of bell-shaped averages that overlap by half."""
    count = max(round(2 * steps / width) - 1, 1)
    phase = (np.arange(steps) + 0.5) * (count + 1) / steps - np.arange(count)[:, None]
    shapes = np.sin(np.pi / 2 * np.clip(phase, 0, 2)) ** 2
    return np.asarray(shapes / shapes.sum(axis=1, keepdims=True))


def _correlation(series: Array) -> float:
    """The autocorrelation summed over both sides, up to where it first turns negative."""
    total, power = 1.0, float(series @ series)
    for shift in range(1, len(series)):
        product = float(series[shift:] @ series[:-shift])
        if product <= 0 or total >= _MOST_CORRELATION:
            break
        total += 2 * product / power
    return min(total, _MOST_CORRELATION)


def _chunks(windows: Windows, weight: int) -> Iterator[Windows]:
    size = max(_CHUNK // (weight * windows.position.shape[2]), 1)
    return (windows[start : start + size] for start in range(0, len(windows), size))

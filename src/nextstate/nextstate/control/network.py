"""Layer 2 at run time: the network, and the fade that silences it away from its data."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from nextstate.core.arrays import Array, clip
from nextstate.core.ticks import State
from nextstate.robot.rotations import rotation_matrix

HISTORY_LAGS = (8, 3, 0)  # ticks before the present of each state in the window


def state_row(state: State) -> Array:
    """A state as a network's input. Where a base stands and faces has no bearing on dynamics."""
    if (base := state.base) is None:
        return np.concatenate([state.position, state.velocity])
    rotation = rotation_matrix(base.orientation)
    moves = (base.velocity @ rotation, base.angular_velocity)
    return np.concatenate([state.position, state.velocity, base.position[2:], rotation[2], *moves])


class StateHistory:
    """Recent states. With a next state they form the network's input, shape (4, 2 J)."""

    def __init__(self) -> None:
        self._states: deque[Array] = deque(maxlen=max(HISTORY_LAGS) + 1)
        self._last: tuple[State, Array] | None = None  # a state that followed is often pushed next

    def push(self, state: State) -> None:
        """Add the present state."""
        last = self._last
        self._states.appendleft(last[1] if last and last[0] is state else state_row(state))

    def followed_by(self, state: State) -> Array:
        """Rows of positions and velocities, oldest first; a short history repeats its oldest."""
        oldest = len(self._states) - 1
        rows = [self._states[min(lag, oldest)] for lag in HISTORY_LAGS]
        self._last = state, state_row(state)
        return np.array([*rows, self._last[1]], dtype=float)


@dataclass(frozen=True)
class Coverage:
    """The ellipsoid of states that the training data filled."""

    center: Array  # shape (2 J,)
    whitening: Array  # shape (2 J, 2 J); the ellipsoid becomes the unit ball

    @classmethod
    def of(cls, states: Array) -> "Coverage":
        """Fit it to rows of positions and velocities."""
        center = states.mean(0)
        covariance = np.cov(states.T)
        # A few trajectories correlate the joints by chance, so trust correlations only in part.
        covariance = 0.7 * covariance + 0.3 * np.diag(np.diag(covariance) + 1e-4)
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        radius = np.quantile(np.linalg.norm((states - center) @ whitening.T, axis=1), 0.99)
        return cls(center, whitening / max(1.3 * radius, 1.0))

    def familiarity(self, states: Array) -> Array:
        """1 inside the ellipsoid, falling smoothly to 0 at twice its size. Shape (...,)."""
        distance = np.sqrt((((states - self.center) @ self.whitening.T) ** 2).sum(-1))
        return np.asarray(_fade(clip(distance - 1.0, 0.0, 1.0)))

    def familiarity_of(self, state: Array) -> float:
        """The same for one state."""
        distance = math.hypot(*self.whitening.dot(state - self.center).tolist())
        return float(_fade(min(max(distance - 1.0, 0.0), 1.0)))


def _fade(outside: Array | float) -> Array | float:
    return 1 - outside**2 * (3 - 2 * outside)


class Network:
    """An ONNX network from windows, shape (N, 4, 2 J), to efforts, shape (N, J)."""

    def __init__(self, onnx: bytes) -> None:
        import onnxruntime  # slow to import, and not needed without a model

        self.onnx = onnx
        options = onnxruntime.SessionOptions()
        # Worker threads would spin between ticks and take a core from the other nodes.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(onnx, options, ["CPUExecutionProvider"])
        self._outputs = [self._session.get_outputs()[0].name]

    def __call__(self, windows: Array) -> Array:
        efforts = self._session.run(self._outputs, {"windows": windows.astype(np.float32)})[0]
        return np.asarray(efforts, dtype=float)

"""Comes down on a board, and wipes it in an ellipse with a set force."""

import numpy as np

_RADII = np.array([0.06, 0.1])  # m
_NEAR = 0.015  # m above the board, from where it presses
_RAMP = 10  # actions over which the force builds up


class Wipe:
    """Sees the way from the tool to the board, a clock's two phases, and the force in N.

    Gives the tool's place on the board, and the force that it exerts upward.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._pressed = 0.0

    def __call__(self, observation: np.ndarray) -> np.ndarray:
        height, phase, force = -observation[2], observation[3:5], observation[5]
        if self._pressed or height < _NEAR:
            self._pressed = min(self._pressed + 1 / _RAMP, 1.0)
        return np.array([*(_RADII * phase), 0.0, -self._pressed * force])

"""Takes the pointer's tip to a point just over the duck's head."""

import numpy as np

_STANDING = 0.139  # m: the height of the duck's middle, when it stands on the table
_ABOVE = 0.07  # m from there to the goal
_CAMERA = np.array([0.08, 0.0, 0.15])  # m from the tip, while the pointer points down
_PERIOD = 0.05  # s between actions


class Reach:
    """Sees the duck's position, its age and the tip's position. Gives where the tip should be.

    One camera judges direction well and distance poorly. So each sighting counts where its ray
    meets the table, and the median of them all outvotes a wrong one.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._eyes: list[np.ndarray] = []
        self._places: list[np.ndarray] = []
        self._last = np.full(3, np.nan)

    def __call__(self, observation: np.ndarray) -> np.ndarray:
        duck, age, tip = observation[:3], float(observation[3]), observation[4:]
        self._eyes.append(tip + _CAMERA)
        if not np.array_equal(duck, self._last):
            self._last, eye = duck.copy(), self._eyes[-1 - round(age / _PERIOD) :][0]
            drop = max(eye[2] - duck[2], 0.01)
            self._places.append(eye + (duck - eye) * (eye[2] - _STANDING) / drop)
        return np.append(np.median(self._places, axis=0)[:2], _STANDING + _ABOVE)

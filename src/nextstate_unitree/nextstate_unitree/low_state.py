"""What a ``LowState`` says."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from nextstate.core.arrays import Array
from nextstate_unitree.models import Model

_REMOTE = struct.Struct("<2xH5f")  # the keys' bits, then lx, rx, ry, L2 and ly
_KEYS = ("R1", "L1", "start", "select", "R2", "L2", "F1", "F2", "A", "B", "X", "Y")
_BUTTONS = ("A", "B", "X", "Y", "L1", "R1", "select", "start")  # an Xbox pad's order


class LowState:
    """One message's values. Those of motors are in the model's order."""

    def __init__(self, model: Model, values: Sequence[Any]) -> None:
        self._model, self._values = model, values

    def field(self, name: str) -> list[Any]:
        """By its name in the model's layout. Empty if the model has no such field."""
        return [self._values[place] for place in self._model.state.places.get(name, ())]

    def motors(self, name: str) -> Array:
        """One field of every motor that the model has."""
        return np.array(self.field(name)[: len(self._model.motors)], dtype=float)

    def orientation(self) -> Array:
        """The IMU's, as xyzw."""
        return np.roll(self.field("quaternion"), -1)

    def remote(self) -> tuple[list[float], list[int]]:
        """Axes and buttons, as ROS's ``joy_node`` gives an Xbox pad's: left and up are positive."""
        keys, lx, rx, ry, _, ly = _REMOTE.unpack_from(bytes(self.field("wireless_remote")))
        return [-lx, ly, 0.0, -rx, ry], [keys >> _KEYS.index(name) & 1 for name in _BUTTONS]

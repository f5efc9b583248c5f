"""What a gamepad's buttons and sticks ask for."""

from collections.abc import Sequence

import numpy as np

from nextstate.core.arrays import Array
from nextstate.robot.spec.legged import GamepadSpec

_BUTTONS = ("stand", "walk", "switch", "reset")
_DEAD_ZONE = 0.1  # of a stick's travel


class Gamepad:
    """Takes the fields of each ``sensor_msgs/Joy`` in turn. What a pad lacks is never pressed."""

    def __init__(self, spec: GamepadSpec) -> None:
        self._spec = spec
        self._held: dict[str, set[str]] = {}  # by pad

    def is_damping(self, pad: str = "") -> bool:
        """Whether that button was down in a pad's last message."""
        return "damp" in self._held.get(pad, ())

    def presses(self, buttons: Sequence[int], pad: str = "") -> set[str]:
        """Those that have just gone down. Only ``damp`` counts if it is down from the start.

        A pad that lacks it, and so could not stop the robot, presses nothing.
        """
        places = {name: getattr(self._spec, name) for name in (*_BUTTONS, "damp")}
        down = {name for name, place in places.items() if place < len(buttons) and buttons[place]}
        before, self._held[pad] = self._held.get(pad, set(_BUTTONS)), down
        return down - before if places["damp"] < len(buttons) else set()

    def velocity(self, axes: Sequence[float], ranges: Array) -> Array:
        """Forward, sideways and turning. A stick at its end asks for that end of ``ranges``."""
        places = self._spec.forward, self._spec.sideways, self._spec.turning
        sticks = np.array([axes[place] if place < len(axes) else 0.0 for place in places])
        if not np.isfinite(sticks).all():
            return np.zeros(3)
        travel = np.clip((np.abs(sticks) - _DEAD_ZONE) / (1 - _DEAD_ZONE), 0.0, 1.0)
        ends = np.where(sticks > 0, np.maximum(ranges[1], 0.0), np.minimum(ranges[0], 0.0))
        return np.asarray(travel * ends)

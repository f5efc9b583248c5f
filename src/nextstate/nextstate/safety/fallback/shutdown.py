"""When a guard that is shutting down may hand the robot to the stop action."""

import numpy as np

from nextstate.core.ticks import Measurement
from nextstate.robot.robot import Robot

_REST = 0.05  # rad/s or m/s
_REST_TIME = 0.1  # s; a joint that turns back is at rest for an instant only
_LONGEST_HOLD = 1.0  # s; ros2 launch escalates after 5, and the stop action may need retries


class Braking:
    """A stop action may take the torque away, so the fallback gets to stop the robot first."""

    def __init__(self, robot: Robot) -> None:
        safety = robot.spec.safety
        # Only hold carries the weight. Waiting for the others would let an arm sink or fall.
        longest = {"hold": _LONGEST_HOLD, "damp": safety.braking_time, "zero": 0.0}
        holds = robot.spec.command.kind != "effort"
        self._longest = longest["hold" if holds else robot.fallback]
        self._moved = 0.0
        self._over = False

    def is_over(self, measurement: Measurement | None, waited: float) -> bool:
        """Whether the robot rests, or the time is up, ``waited`` s into the shutdown."""
        if measurement is not None and np.abs(measurement.state.velocity).max() > _REST:
            self._moved = waited
        self._over |= waited >= min(self._longest, self._moved + _REST_TIME)
        return self._over

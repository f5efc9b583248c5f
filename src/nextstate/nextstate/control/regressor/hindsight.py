"""Labels in hindsight: what the robot just did, beside the commands that made it do so."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from nextstate.control.network import StateHistory
from nextstate.control.physics import Motion, PhysicsLayer
from nextstate.core.arrays import Array, clip, is_finite
from nextstate.core.ticks import Measurement
from nextstate.robot.robot import Robot
from nextstate.sim.motor import CommandHistory

_USABLE_PERIODS = (0.3, 3.5)  # a tick that was shorter or longer says nothing reliable
STUCK_SPEED, SLIDING_SPEED = 0.02, 0.06  # rad/s


def sliding_weight(velocity: Array) -> Array:
    """0 for a joint that may be stuck, whose friction can then be anything; 1 once it slides."""
    share = (np.abs(velocity) - STUCK_SPEED) / (SLIDING_SPEED - STUCK_SPEED)
    return clip(share, 0.0, 1.0)


@dataclass(frozen=True)
class Label:
    """One observed transition. Others may share its arrays."""

    motion: Motion
    features: Array  # of the physics layer, shape (J, F); column 0 is the source's effort
    window: Array  # the network's input
    commands: Array  # shape (H, J), newest first


class Hindsight:
    """Turns a stream of measurements and commands into labels. Call ``label``, then ``sent``."""

    def __init__(self, robot: Robot, physics: PhysicsLayer) -> None:
        self._robot = robot
        self._physics = physics
        self._window = StateHistory()
        self._previous: Measurement | None = None
        self.history = CommandHistory(robot.period)

    def sent(self, command: Array | None) -> None:
        """Record the command that was applied after the latest measurement."""
        self.history.push(command)

    def label(self, measurement: Measurement) -> Label | None:
        """The transition that ends here, unless it had no command, an odd length or an end stop."""
        previous, self._previous = self._previous, measurement
        if previous is None:
            return None
        self._window.push(previous.state)
        seconds = measurement.stamp - previous.stamp
        shortest, longest = _USABLE_PERIODS
        if self.history.commands is None or not shortest < seconds / self._robot.period < longest:
            return None
        if self._robot.on_stop(previous.state.position, measurement.state.position):
            return None
        if (seen := _transition(self._physics, previous, measurement)) is None:
            return None
        return Label(*seen, self._window.followed_by(measurement.state), self.history.commands)


@lru_cache(maxsize=1)  # in one process, three parts of the loop label each transition
def _transition(
    physics: PhysicsLayer, before: Measurement, after: Measurement
) -> tuple[Motion, Array] | None:
    motion = Motion.between(before.state, after.state, after.stamp - before.stamp)
    features = physics.features(motion)
    return (motion, features) if is_finite(features[:, 0]) else None

"""Whether a fixed-base robot has stopped doing what the source expects of it."""

import math

import numpy as np

from nextstate.core.ticks import Measurement, State
from nextstate.robot.robot import Robot

_TICKS_KEPT = 256
_MEMORY = 0.5  # s


class Expectations:
    """The source's next states, each filed under the tick at which it is due."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self._due: dict[int, tuple[State, int]] = {}  # and over how many ticks
        self.restart()

    def restart(self) -> None:
        """Forget what has been missed so far."""
        self._missed = np.zeros(len(self._robot.joints))

    def remember(self, tick: int, ahead: float, desired: State) -> None:
        """``desired`` is a tick after the state that was predicted ``ahead`` ticks on."""
        ticks = round(ahead) + 1
        late = (ticks - 1 - ahead) * self._robot.period  # s from the state to the nearest tick
        position = desired.position + late * desired.velocity
        self._due[tick + ticks] = (State(position, desired.velocity), ticks)
        if len(self._due) > _TICKS_KEPT:
            del self._due[next(iter(self._due))]

    def of(self, measurement: Measurement) -> State:
        """The state that was expected, or the measured one if none was."""
        return self._due.get(measurement.tick, (measurement.state, 1))[0]

    def missed(self, measurement: Measurement, is_tracking: bool) -> float:
        """Take a tick, and give the most velocity that a joint has recently missed, in rad/s."""
        robot, state = self._robot, measurement.state
        expected, ticks = self._due.get(measurement.tick, (state, 1))
        missed = (state.velocity - expected.velocity) / ticks
        if is_tracking and not robot.servo.is_identity:
            # The servos start no tick afresh. Count what a tracker on torque would have missed.
            stiffness = robot.spec.policy.bandwidth**2
            missed = stiffness * robot.period * (state.position - expected.position)
        self._missed = self._missed * math.exp(-robot.period / _MEMORY) + missed
        return float(np.abs(self._missed).max())

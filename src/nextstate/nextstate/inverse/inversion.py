"""Finding the command under which a simulator comes nearest to a desired next state."""

import math

import numpy as np

from nextstate.arrays import Array
from nextstate.engines.identified import OneTickSimulator
from nextstate.engines.response import CAUTION, Responses
from nextstate.ticks import Desired, State

_NEGLIGIBLE = 1e-4  # rad/s or m/s
_MOST_RINGING = 0.5  # the share of a command's lead that may swing back on the next tick


class Inversion:
    """Gauss-Newton steps from the policy's own torque."""

    def __init__(self, simulator: OneTickSimulator, iterations: int = 1) -> None:
        self._simulator, self._robot = simulator, simulator.robot
        self._iterations = iterations
        self._responses = Responses(self._robot)

    def command(self, desired: Desired, disturbance: Array, sent: Array | None) -> Array:
        """``disturbance`` is the torque to allow for, and ``sent`` the commands so far."""
        simulator, servo, limit = self._simulator, self._robot.servo, self._robot.max_effort
        start, goal, pace = desired.start, desired.next, simulator.pace
        middle = State((start.position + goal.position) / 2, (start.velocity + goal.velocity) / 2)
        effort = servo.effort(desired.action, middle if pace == 1 else middle.sped_up(1 / pace))
        beyond = effort - np.minimum(np.maximum(effort, -limit), limit)
        needed = (pace**2 * (effort - beyond) - disturbance) / simulator.gain
        acting = servo.command(needed + beyond, middle)
        for _ in range(self._iterations):
            reached = simulator.follow(start, acting, disturbance)
            lacking = self.effort_between(reached, goal, acting)
            if not lacking.any():
                break
            acting = acting + X["share"] * lacking / (simulator.gain * servo.gain)
        return self._lead(acting, sent)

    def effort_between(self, reached: State, wanted: State, command: Array) -> Array:
        """The further torque that would have ended a tick nearer to ``wanted``."""
        miss = self._simulator.velocity_of(wanted) - self._simulator.velocity_of(reached)
        if not _NEGLIGIBLE < np.abs(miss).max() < math.inf:
            return np.zeros_like(command)
        return self._responses.at(reached, command).effort_for(miss, X["caution"])

    def _lead(self, acting: Array, sent: Array | None) -> Array:
        """The command under which lagging motors follow ``acting``."""
        if (weights := self._simulator.weights) is None or sent is None:
            return acting
        motors = weights[-1] @ sent
        lead = min(1 / weights[:-1, 0].mean(), (1 + X["ring"]) / weights[-1, 0])
        return np.asarray(motors + lead * (acting - motors))


X = {"share": 1.0, "caution": CAUTION, "ring": _MOST_RINGING}

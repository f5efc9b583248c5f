"""Finding the command under which a simulator comes nearest to a desired next state."""

from dataclasses import replace

import numpy as np

from nextstate.core.arrays import Array, is_finite
from nextstate.core.ticks import Desired, State
from nextstate.sim.floating.identified import OneTickSimulator
from nextstate.sim.floating.response import Responses, StepResponse
from nextstate.sim.motor import lead

_NEGLIGIBLE = 1e-4  # rad/s or m/s
_LONG_TICK = 0.04  # s, within which feet land and leave, so that no one linearisation holds
_NUDGE = 0.04  # of the effort limit
# Joints that follow exactly let a heavier base sink, which no policy has seen. Weighing the base
# more asks the legs for the forces that it needs.
_BASE_WEIGHT = 3.0


class Inversion:
    """Gauss-Newton steps from the policy's own torque, on motors of the source's gain."""

    def __init__(
        self, simulator: OneTickSimulator, iterations: int = 1, source_gain: Array | float = 1.0
    ) -> None:
        self._simulator, self._robot = simulator, simulator.robot
        self._iterations, self._source_gain = iterations, source_gain
        self._responses = Responses(self._robot)

    def command(self, desired: Desired, disturbance: Array, sent: Array | None) -> Array:
        """``disturbance`` is the torque to allow for, and ``sent`` the commands so far."""
        simulator, acting = self._simulator, self.first_guess(desired, disturbance)
        for _ in range(self._iterations):
            reached = simulator.follow(desired.start, acting, disturbance)
            miss = self._miss(reached, desired.next)
            if not _matters(miss):
                break
            response = self.response(desired.start, acting, disturbance, reached)
            lacking = response.effort_for(miss, base=_BASE_WEIGHT)
            acting = acting + lacking / (simulator.gain * self._robot.servo.gain)
        lag = simulator.timing.lag
        if lag and sent is not None:
            return lead(acting, sent, lag, self._robot.period)
        return np.asarray(acting)

    def response(
        self, start: State, acting: Array, disturbance: Array | float, reached: State
    ) -> StepResponse:
        """How the end of a tick, which was ``reached``, would answer to more torque."""
        response = self._responses.at(reached, acting)
        if self._robot.period < _LONG_TICK:
            return response
        nudges, follow = _NUDGE * self._robot.max_effort, self._simulator.follow
        ends = [follow(start, acting, disturbance + nudge) for nudge in np.diag(nudges)]
        return replace(response, gain=np.array([self._miss(reached, e) for e in ends]).T / nudges)

    def first_guess(self, desired: Desired, disturbance: Array) -> Array:
        """The command that gives the policy's torque. It is exact if only the motors differ."""
        simulator, servo, limit = self._simulator, self._robot.servo, self._robot.max_effort
        start, goal, pace = desired.start, desired.next, simulator.pace
        middle = State((start.position + goal.position) / 2, (start.velocity + goal.velocity) / 2)
        effort = servo.effort(desired.action, middle if pace == 1 else middle.sped_up(1 / pace))
        beyond = effort - np.minimum(np.maximum(effort, -limit), limit)
        needed = (pace**2 * self._source_gain * (effort - beyond) - disturbance) / simulator.gain
        return servo.command(needed + beyond, middle)

    def _miss(self, reached: State, wanted: State) -> Array:
        """Half in the final velocities, half in the way there, which an impact does not hide."""
        simulator, robot = self._simulator, self._robot
        final = simulator.velocity_of(wanted) - simulator.velocity_of(reached)
        way = (
            robot.scene.apart(reached, wanted)
            if robot.has_contacts
            else wanted.position - reached.position
        )
        return final / 2 + way / robot.period


def _matters(miss: Array) -> bool:
    return is_finite(miss) and bool(max(map(abs, miss.tolist())) > _NEGLIGIBLE)

"""The shipped policy. It knows only the description, like any policy made in simulation."""

import numpy as np

from nextstate.arrays import Array
from nextstate.policies.task import Waypoint
from nextstate.robot.dynamics import SLIP_SPEED
from nextstate.robot.robot import Robot
from nextstate.ticks import State


class Tracker:
    """Computed-torque control, expressed in the robot's kind of command."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot

    def act(self, state: State, goal: Waypoint) -> Array:
        """The command for the coming tick, shape (J,)."""
        robot = self._robot
        direction = np.tanh((goal.velocity + robot.period / 2 * goal.acceleration) / SLIP_SPEED)
        bandwidth, kind = robot.spec.policy.bandwidth, robot.spec.command.kind
        error = goal.position - state.position
        if kind == "effort":
            feedback = bandwidth**2 * error + 2 * bandwidth * (goal.velocity - state.velocity)
            return self._command(state, goal.acceleration + feedback, direction)
        # The robot's own servo supplies the feedback, which must not be cancelled.
        command = self._command(goal.state, goal.acceleration, direction)
        return command + bandwidth / 2 * error if kind == "velocity" else command

    def _command(self, state: State, acceleration: Array, direction: Array) -> Array:
        """A command is held for a tick, so aim it at the middle of that tick."""
        ahead = self._robot.period / 2
        middle = State(
            state.position + ahead * state.velocity, state.velocity + ahead * acceleration
        )
        dynamics = self._robot.dynamics
        effort = dynamics.inverse(middle.position, middle.velocity, acceleration)
        effort += dynamics.dry_friction * direction
        return self._robot.servo.command(effort, middle)

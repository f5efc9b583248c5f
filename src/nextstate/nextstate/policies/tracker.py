"""The shipped policy. It knows only the description, like any policy made in simulation."""

import numpy as np

from nextstate.arrays import Array, matrix_of
from nextstate.policies.task import Waypoint
from nextstate.robot.dynamics import SLIP_SPEED
from nextstate.robot.robot import Robot
from nextstate.ticks import State


class Tracker:
    """Computed-torque control, expressed in the robot's kind of command."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self._law = matrix_of(self._aim, 5)

    def act(self, state: State, goal: Waypoint) -> Array:
        """The command for the coming tick, shape (J,)."""
        robot, dynamics = self._robot, self._robot.dynamics
        given = (state.position, state.velocity, goal.position, goal.velocity, goal.acceleration)
        aim = self._law.dot(np.array(given))
        middle = State(aim[0], aim[1])
        effort = dynamics.inverse(middle.position, middle.velocity, aim[2])
        effort += dynamics.dry_friction * np.tanh(aim[3])
        command = robot.servo.command(effort, middle)
        if robot.spec.command.kind == "velocity":
            command += robot.spec.policy.bandwidth / 2 * (goal.position - state.position)
        return command

    def _aim(self, position: Array, velocity: Array, *goal: Array) -> list[Array]:
        """A command is held for a tick, so aim it at the middle of that tick.

        Returns the position, velocity and acceleration there, and the goal's speed in slips.
        """
        robot, (wanted, speed, acceleration) = self._robot, goal
        ahead, bandwidth = robot.period / 2, robot.spec.policy.bandwidth
        sliding = (speed + ahead * acceleration) / SLIP_SPEED
        if robot.spec.command.kind == "effort":
            feedback = bandwidth**2 * (wanted - position) + 2 * bandwidth * (speed - velocity)
            acceleration = acceleration + feedback
        else:  # the robot's own servo supplies the feedback, which must not be cancelled
            position, velocity = wanted, speed
        return [position + ahead * velocity, velocity + ahead * acceleration, acceleration, sliding]

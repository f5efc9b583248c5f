"""The shipped policy. It knows only the description, like any policy made in simulation."""

from nextstate.arrays import Array
from nextstate.policies.task import Waypoint
from nextstate.robot.robot import Robot
from nextstate.ticks import State


class Tracker:
    """Computed-torque control, expressed in the robot's kind of command."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot

    def act(self, state: State, goal: Waypoint) -> Array:
        """The command for the coming tick, shape (J,)."""
        robot, half_tick = self._robot, self._robot.period / 2
        bandwidth, kind = robot.spec.policy.bandwidth, robot.spec.command.kind
        error = goal.position - state.position
        if kind == "effort":
            feedback = bandwidth**2 * error + 2 * bandwidth * (goal.velocity - state.velocity)
            return self._command(state, goal.acceleration + feedback, half_tick)
        # The robot's own servo supplies the feedback, which must not be cancelled.
        command = self._command(goal.state, goal.acceleration, half_tick)
        return command + bandwidth / 2 * error if kind == "velocity" else command

    def _command(self, state: State, acceleration: Array, ahead: float) -> Array:
        """A command is held for a tick, so aim it at the middle of that tick."""
        middle = State(
            state.position + ahead * state.velocity, state.velocity + ahead * acceleration
        )
        effort = self._robot.dynamics.inverse(middle.position, middle.velocity, acceleration)
        return self._robot.servo.command(effort, middle)

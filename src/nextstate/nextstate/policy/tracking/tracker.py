"""The shipped policy. It knows only the description, like any policy made in simulation."""

import math

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.kernels import Vector, kernel
from nextstate.core.ticks import State
from nextstate.policy.contact.compliance import Impedance
from nextstate.policy.tracking.task import Waypoint
from nextstate.robot.dynamics import SLIP_SPEED
from nextstate.robot.robot import Robot
from nextstate.robot.tool_space import pose_error


class Tracker:
    """Computed-torque control. A robot with servos of its own is sent the reference."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self._bandwidth = robot.spec.policy.bandwidth
        self._impedance = Impedance(robot) if robot.spec.compliance.is_set else None

    def act(self, state: State, goal: Waypoint) -> Array:
        """The command for the coming tick, shape (J,)."""
        dynamics, kind = self._robot.dynamics, self._robot.spec.command.kind
        if kind == "effort":
            motion = self._computed_motion(state, goal)
            effort: Array = dynamics.inverse(motion[0], motion[1], motion[2]) + motion[3]
            return effort
        half = self._robot.period / 2  # a command is held for a tick, so aim at its middle
        speed = goal.velocity + half * goal.acceleration
        if kind == "position":  # as a trajectory controller does: where to be by the next tick
            return goal.position + 2 * half * speed
        return speed + self._bandwidth / 2 * (goal.position - state.position)

    def sag(self, state: State, goal: Waypoint, command: Array) -> Array:
        """How far a robot that needs ``command`` would give way under this law alone."""
        kind, lack = self._robot.spec.command.kind, command - self.act(state, goal)
        if kind == "effort":
            mass = self._robot.dynamics.mass_matrix(state.position)
            return np.asarray(-np.linalg.solve(mass, lack) / self._bandwidth**2)
        return -lack if kind == "position" else -lack / (self._bandwidth / 2)

    def outcome(self, state: State, goal: Waypoint) -> tuple[State, State]:
        """The coming tick as it is meant to go: its start and its end.

        A servo supplies its own feedback, so for one the tick starts on the reference.
        """
        period = self._robot.period
        if self._robot.servo.is_identity:
            acceleration = self._computed_motion(state, goal)[2]
        else:
            state, acceleration = goal.state, goal.acceleration
        velocity = state.velocity + period * acceleration
        return state, State(state.position + period / 2 * (state.velocity + velocity), velocity)

    def _computed_motion(self, state: State, goal: Waypoint) -> Array:
        wanted, robot = (goal.position, goal.velocity, goal.acceleration), self._robot
        settings = robot.dynamics.dry_friction, self._bandwidth, robot.period
        rows = _computed_motion(state.position, state.velocity, *wanted, *settings)
        if self._impedance:
            tool, own = robot.tool_pose(state.position), rows[2] - goal.acceleration
            errors = (
                pose_error(robot.tool_pose(goal.position)[0], tool[0]),
                tool[1] @ (goal.velocity - state.velocity),
            )
            feedback = self._impedance.acceleration(state.position, tool, errors, own, np.zeros(6))
            rows[2] = goal.acceleration + feedback
        return rows


@kernel
def _computed_motion(
    position: Vector,
    velocity: Vector,
    goal_position: Vector,
    goal_velocity: Vector,
    goal_acceleration: Vector,
    friction: Vector,
    bandwidth: float,
    period: float,
) -> Array:
    """Rows of position, velocity, acceleration and dry friction, in the middle of the tick."""
    rows, half = np.empty((4, len(position))), period / 2
    for j in range(len(position)):
        error = bandwidth * (goal_position[j] - position[j]) + 2 * (goal_velocity[j] - velocity[j])
        rows[2, j] = goal_acceleration[j] + bandwidth * error
        rows[0, j], rows[1, j] = position[j] + half * velocity[j], velocity[j] + half * rows[2, j]
        speed = goal_velocity[j] + half * goal_acceleration[j]
        rows[3, j] = friction[j] * math.tanh(speed / SLIP_SPEED)
    return rows

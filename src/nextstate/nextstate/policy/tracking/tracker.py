"""The shipped policy. It knows only the description, like any policy made in simulation."""

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import State
from nextstate.policy.tracking.task import Waypoint
from nextstate.robot.dynamics import SLIP_SPEED
from nextstate.robot.robot import Robot


class Tracker:
    """Computed-torque control. A robot with servos of its own is sent the reference."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self._bandwidth = robot.spec.policy.bandwidth

    def act(self, state: State, goal: Waypoint) -> Array:
        """The command for the coming tick, shape (J,)."""
        dynamics, kind = self._robot.dynamics, self._robot.spec.command.kind
        half = self._robot.period / 2  # a command is held for a tick, so aim at its middle
        speed = goal.velocity + half * goal.acceleration
        if kind == "position":  # as a trajectory controller does: where to be by the next tick
            return goal.position + 2 * half * speed
        if kind == "velocity":
            return speed + self._bandwidth / 2 * (goal.position - state.position)
        acceleration = self._acceleration(state, goal)
        effort = dynamics.inverse(
            state.position + half * state.velocity,
            state.velocity + half * acceleration,
            acceleration,
        )
        return effort + dynamics.dry_friction * np.tanh(speed / SLIP_SPEED)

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
            acceleration = self._acceleration(state, goal)
        else:
            state, acceleration = goal.state, goal.acceleration
        velocity = state.velocity + period * acceleration
        return state, State(state.position + period / 2 * (state.velocity + velocity), velocity)

    def _acceleration(self, state: State, goal: Waypoint) -> Array:
        feedback = self._bandwidth * (goal.position - state.position)
        feedback += 2 * (goal.velocity - state.velocity)
        return goal.acceleration + self._bandwidth * feedback

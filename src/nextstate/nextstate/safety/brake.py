"""Feedback that stops a torque-controlled robot whose load and inertia are not known."""

import numpy as np

from nextstate.arrays import Array
from nextstate.robot.robot import Robot
from nextstate.ticks import Measurement


class Brake:
    """A spring and a damper, scaled by the inertia."""

    def __init__(self, robot: Robot, load: Array) -> None:
        self._robot = robot
        self.load = load

    def hold(self, measurement: Measurement, pose: Array) -> Array:
        """The torque that brings the robot to rest at a pose."""
        dynamics, state = self._robot.dynamics, measurement.state
        wanted = 30 * (pose - state.position) - 8 * state.velocity
        return dynamics.inverse(state.position, state.velocity, wanted) + self.load

    def damp(self, measurement: Measurement) -> Array:
        """A torque against the motion, and none against gravity."""
        state = measurement.state
        return -8 * self._robot.dynamics.mass_matrix(state.position) @ state.velocity

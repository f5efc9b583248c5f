"""From a wanted pose of the tool to a command, for a policy that acts on the tool."""

import numpy as np

from nextstate.core.arrays import Array, clip
from nextstate.core.ticks import State
from nextstate.policy.contact.compliance import Admittance, Impedance
from nextstate.robot.dynamics import SLIP_SPEED
from nextstate.robot.robot import Robot
from nextstate.robot.tool_space import least_motion, pose_error


class ToolControl:
    """Impedance on torque, and admittance on servos. Spare joints stay near where they began."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self._impedance = Impedance(robot)
        self._admittance = None if robot.servo.is_identity else Admittance(robot)
        self.reset()

    def reset(self) -> None:
        """Start from wherever the robot is on the next call."""
        self._posture: Array | None = None
        self._point: Array | None = None  # the last set-point's position
        if self._admittance:
            self._admittance.reset()

    def command(self, state: State, pose: Array, wrench: Array, felt: Array) -> Array:
        """``wrench`` is for the tool to exert at ``pose``, and ``felt`` is the one on it."""
        posture = self._posture = state.position if self._posture is None else self._posture
        if self._admittance:
            return self._admit(self._admittance, state, posture, pose, wrench + felt)
        robot, position, velocity = self._robot, state.position, state.velocity
        tool, rate = robot.tool_pose(position), robot.spec.policy.bandwidth
        errors = pose_error(pose, tool[0]), -tool[1].dot(velocity)
        back = rate * (rate * (posture - position) - 2 * velocity)
        acceleration = self._impedance.acceleration(position, tool, errors, back, wrench)
        speed = velocity + robot.period / 2 * acceleration
        friction = robot.dynamics.dry_friction * np.tanh(speed / SLIP_SPEED)
        return np.asarray(robot.dynamics.inverse(position, velocity, acceleration) + friction)

    def _admit(
        self, admittance: Admittance, state: State, posture: Array, pose: Array, wrench: Array
    ) -> Array:
        """The servos' set-point nears the pose at the tracker's bandwidth."""
        robot, rate = self._robot, self._robot.spec.policy.bandwidth
        tool = robot.tool_pose(posture)
        travel = pose[:3, 3] - (pose[:3, 3] if self._point is None else self._point)
        self._point = pose[:3, 3]
        error = pose_error(pose, tool[0]) + admittance.offset(tool, wrench, travel)
        speed = 2 * rate * least_motion(tool[1], np.diag(robot.radian**2)).dot(error)
        speed /= max(float(np.abs(speed / robot.max_velocity).max()) * 2, 1.0)
        self._posture = moved = clip(posture + robot.period * speed, robot.lower, robot.upper)
        if robot.spec.command.kind == "position":
            return moved
        return np.asarray(speed + rate / 2 * (posture - state.position))

"""Jerk-limited moves, by Ruckig."""

from dataclasses import dataclass

import numpy as np
import ruckig

from nextstate.core.arrays import Array
from nextstate.policy.tracking.task import Waypoint
from nextstate.robot.robot import Robot

SPEED_SHARE = 0.95  # of the velocity limit, at which the monitor trips: tracking needs some room
GENTLE = 0.3  # of the limits, for a move that nobody has timed
_BRISK = 12.0  # rad/s^2
_EFFORT_SHARE = 0.6  # of a motor's limit, that acceleration may take
_RISE_TIME = 0.03  # s from no acceleration to the most


@dataclass(frozen=True)
class MotionLimits:
    """What generated motion keeps to. Shapes are (J,)."""

    velocity: Array
    acceleration: Array
    jerk: Array

    @classmethod
    def of(cls, robot: Robot) -> "MotionLimits":
        """The robot file's, with an acceleration that its motors can give where it has none."""
        inertia, effort = (
            np.abs(robot.dynamics.mass_matrix(robot.home)),
            _EFFORT_SHARE * robot.max_effort,
        )
        derived = np.minimum(_BRISK * robot.radian, effort / inertia.diagonal())
        derived *= min((effort / (inertia @ derived)).min(), 1.0)  # all joints may set off at once
        acceleration = np.where(
            np.isfinite(robot.max_acceleration), robot.max_acceleration, derived
        )
        return cls(SPEED_SHARE * robot.max_velocity, acceleration, acceleration / _RISE_TIME)

    def scaled(self, share: float) -> "MotionLimits":
        """All times a share."""
        return MotionLimits(share * self.velocity, share * self.acceleration, share * self.jerk)

    def request(self, start: Waypoint) -> ruckig.InputParameter:
        """Ruckig's input, from a state to rest at zero."""
        request = ruckig.InputParameter(len(self.velocity))
        request.max_velocity = self.velocity.tolist()
        request.max_acceleration = self.acceleration.tolist()
        request.max_jerk = self.jerk.tolist()
        request.current_position = start.position.tolist()
        request.current_velocity = start.velocity.tolist()
        request.current_acceleration = start.acceleration.tolist()
        return request


class Profile:
    """The quickest way from a state to rest: at ``goal``, or with None wherever that is.

    From rest, the joints go in a straight line.
    """

    def __init__(self, limits: MotionLimits, start: Waypoint, goal: Array | None = None) -> None:
        request, count = limits.request(start), len(start.position)
        request.synchronization = ruckig.Synchronization.Phase
        if goal is None:
            request.control_interface = ruckig.ControlInterface.Velocity
        else:
            request.target_position = goal.tolist()
        self._solution = ruckig.Trajectory(count)
        try:
            ruckig.Ruckig(count).calculate(request, self._solution)
        except ruckig.RuckigError:  # its search for a common duration can fail by rounding
            request.synchronization = ruckig.Synchronization.No
            ruckig.Ruckig(count).calculate(request, self._solution)
        self.duration: float = self._solution.duration

    def at(self, time: float) -> Waypoint:
        """Where it is some seconds after its start."""
        rows = np.array(self._solution.at_time(min(max(time, 0.0), self.duration)))
        return Waypoint(*rows) if time < self.duration else at_rest(rows[0])


def at_rest(position: Array) -> Waypoint:
    """Still in a pose."""
    still = np.zeros_like(position)
    return Waypoint(position, still, still)

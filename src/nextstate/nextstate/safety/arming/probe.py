"""Pushing each joint in turn until it moves, and then back."""

import math

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import State
from nextstate.robot.robot import Robot
from nextstate.safety.response.following import stalling_effort

_STROKE = 0.004  # rad, which is over two counts of a 12-bit encoder
_FIRST_PUSH, _GROWTH_TIME = 1.5, 0.15  # rad/s^2; s in which a push grows by a factor of e
_LINGER = 0.2  # s at the largest push, before a joint counts as immovable
_SERVO_FADE = 0.08  # s; a step in position trips some robots' own reflexes
_NEAR_LIMIT = 0.1  # rad


class Probe:
    """Each push grows until friction gives way, so it need not know the friction beforehand.

    Under a wrong sign or order the joint never goes the way it is pushed, and something runs away.
    """

    def __init__(self, robot: Robot, position: Array, noise: Array) -> None:
        """``noise`` is that of the positions."""
        self._robot, count = robot, len(robot.joints)
        self._stroke = _STROKE * robot.radian + 4 * noise
        self.inertia = robot.dynamics.free_inertia(position)
        self._first = _FIRST_PUSH * robot.radian * self.inertia
        self._most = stalling_effort(robot)
        self.direction = _way_out(robot, position)
        self._sign = np.zeros(count)  # 1 on the way out, -1 on the way back, and else 0
        self._since, self._origin, self._drift, self._effort = np.zeros((4, count))
        self._next = 0
        self.friction = np.zeros(count)  # N m: both pushes together, so twice the breakaway or more
        self.immovable: int | None = None

    @property
    def is_done(self) -> bool:
        """Whether every joint has been pushed both ways."""
        return self._next == len(self._sign) and not self._sign.any()

    def effort(self, state: State, stamp: float) -> Array:
        """What to add to the holding effort on this tick."""
        seconds = stamp - self._since
        way = self._sign * self.direction
        # What the joint was doing anyway is no answer.
        coasted = np.maximum(way * self._drift, 0) * np.minimum(seconds, _GROWTH_TIME)
        moved = way * (state.position - self._origin) - coasted
        longest = _GROWTH_TIME * np.log1p(self._most / self._first) + _LINGER
        for joint in np.flatnonzero((moved > self._stroke) | ((seconds > longest) & (way != 0))):
            is_outward = self._sign[joint] > 0
            if is_outward and moved[joint] <= self._stroke[joint]:
                self.immovable = int(joint)
            self.friction[joint] += abs(self._effort[joint])
            self._begin(joint, -1.0 if is_outward else 0.0, state, stamp)
        if self._next < len(self._sign) and not (self._sign > 0).any():
            self._begin(self._next, 1.0, state, stamp)
            self._next += 1
        growth = np.expm1(np.minimum(stamp - self._since + self._robot.period, 5) / _GROWTH_TIME)
        wanted = self._sign * self.direction * np.minimum(self._first * growth, self._most)
        is_servo = not self._robot.servo.is_identity
        kept = math.exp(-self._robot.period / _SERVO_FADE) if is_servo else 0.0
        self._effort = wanted + kept * (self._effort - wanted)
        return self._effort

    def _begin(self, joint: int | np.intp, sign: float, state: State, stamp: float) -> None:
        self._sign[joint], self._since[joint] = sign, stamp
        self._origin[joint], self._drift[joint] = state.position[joint], state.velocity[joint]


def _way_out(robot: Robot, position: Array) -> Array:
    """Away from a limit that is near, and else upward, since a table is below."""
    upward = np.where(robot.dynamics.gravity(position) < 0, -1.0, 1.0)
    near = _NEAR_LIMIT * robot.radian
    return np.select(
        [position - robot.lower < near, robot.upper - position < near], [1, -1], upward
    )

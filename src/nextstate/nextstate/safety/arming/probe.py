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
_CALM, _CALMING = 0.08, 0.2  # rad/s; s that joints get to come to rest after a push
_SERVO_FADE = 0.08  # s; a step in position trips some robots' own reflexes
_NEAR_LIMIT = 0.1  # rad
_UNSEEN = 0.04  # rad that a free joint may go either way while its readings have never changed
_UNSEEN_LEAD = 0.08  # rad by which a position command may lead such a joint, beside its friction
_BRISKEST = 200.0  # rad/s^2; a push that turned back any sooner would not get through to the joint


class Probe:
    """Each push grows until friction gives way, so it need not know the friction beforehand.

    Under a wrong sign or order the joint never goes the way it is pushed, and something runs away.
    """

    def __init__(self, robot: Robot, position: Array, noise: Array, most: Array | float) -> None:
        """``noise`` is that of the positions. No push is harder than ``most``."""
        self._robot, count = robot, len(robot.joints)
        self._stroke = _STROKE * robot.radian + 4 * noise
        self.inertia = robot.dynamics.free_inertia(position)
        self._first = _FIRST_PUSH * robot.radian * self.inertia
        self._most = np.minimum(stalling_effort(robot), most)
        self.direction = _way_out(robot, position)
        self._sign = np.zeros(count)  # 1 on the way out, -1 on the way back, and else 0
        self._since, self._origin, self._drift, self._effort = np.zeros((4, count))
        self._unseen = _UnseenTravel(robot, np.maximum(self.inertia, self._most / _BRISKEST))
        self.is_silent = np.ones(count, bool)  # whether no reading of the joint has changed yet
        self._next = 0
        self.friction = np.zeros(count)  # N m: both pushes together, so twice the breakaway or more
        self.immovable: int | None = None
        self.is_done = False  # whether every joint has been pushed both ways, and has calmed down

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
            # A neighbour's push may have set it moving, which would hide its own answer.
            is_calm = abs(state.velocity[self._next]) < _CALM * self._robot.radian[self._next]
            if is_calm or stamp > self._since.max() + _CALMING:
                self._begin(self._next, 1.0, state, stamp)
                self._next += 1
        is_over = self._next == len(self._sign) and not self._sign.any()
        self.is_done = is_over and stamp > self._since.max() + _CALMING
        growth = np.expm1(np.minimum(stamp - self._since + self._robot.period, 5) / _GROWTH_TIME)
        wanted = self._sign * self.direction * np.minimum(self._first * growth, self._most)
        wanted = np.where(self.is_silent, self._unseen.bounded(wanted), wanted)
        is_servo = not self._robot.servo.is_identity
        kept = math.exp(-self._robot.period / _SERVO_FADE) if is_servo else 0.0
        self._effort = wanted + kept * (self._effort - wanted)
        return self._effort

    def _begin(self, joint: int | np.intp, sign: float, state: State, stamp: float) -> None:
        self._sign[joint], self._since[joint] = sign, stamp
        self._origin[joint], self._drift[joint] = state.position[joint], state.velocity[joint]


class _UnseenTravel:
    """A joint whose readings never change may be stuck, or running away behind a frozen encoder.

    So its push turns back whenever a joint without friction would have gone far enough.
    """

    def __init__(self, robot: Robot, inertia: Array) -> None:
        self._robot, self._inertia = robot, inertia
        self._position, self._velocity = np.zeros((2, len(inertia)))
        self._way = np.ones(len(inertia))  # -1 while the push is turned back

    def bounded(self, push: Array) -> Array:
        """Take one tick's effort, and return the one to send."""
        robot, period, gain = self._robot, self._robot.period, self._robot.servo.gain
        if (kind := robot.spec.command.kind) == "position":
            most = _UNSEEN_LEAD * robot.radian * gain + 2 * robot.dynamics.dry_friction
            return np.asarray(np.clip(push, -most, most))
        if kind == "velocity":
            rest = self._position + period * self._way * push / gain
        else:
            acceleration = self._way * push / self._inertia
            velocity = self._velocity + period * acceleration
            braking = velocity * np.abs(velocity) / (2 * np.abs(acceleration) + 1e-9)
            rest = self._position + period * velocity + braking
        self._way[np.sign(self._way * push) * rest > _UNSEEN * robot.radian] *= -1
        push = self._way * push
        if kind == "velocity":
            self._velocity = push / gain
        else:
            self._velocity = (self._velocity + period * push / self._inertia) * (push != 0)
        self._position += period * self._velocity
        return push


def _way_out(robot: Robot, position: Array) -> Array:
    """Away from a limit that is near, and else upward, since a table is below."""
    upward = np.where(robot.dynamics.gravity(position) < 0, -1.0, 1.0)
    near = _NEAR_LIMIT * robot.radian
    return np.select(
        [position - robot.lower < near, robot.upper - position < near], [1, -1], upward
    )

"""Readings that have stopped changing although the robot has not.

A stamp proves nothing: ``joint_state_publisher`` goes on stamping copies when its driver hangs.
Nor does an unchanged reading, which is all that a coarse encoder gives at rest.
"""

from collections import deque

import numpy as np

from nextstate.core.arrays import Array, Mask
from nextstate.core.ticks import Measurement
from nextstate.robot.robot import Robot

_LIVELY = 50  # states in a row, each unlike the last, after which a sensor is taken never to repeat
_DITHER = 0.3  # the share of a position's changes that turn back; noise gives two in three
_SHORTEST = 0.045  # s; a driver may repeat a state for a cycle or two
_MOVING = 0.3  # rad/s, at which even a coarse encoder counts in that time
_STILL = 1e-6  # rad/s; a filtered velocity comes to rest on some tiny number, and repeats it
_MOST_SERVO_GRIP = 0.1  # rad or rad/s, since a servo may be far stiffer than its file says
_GRIP = 2.0  # times the bound on the added force, since the policy presses as well
_OUTRUN = 0.05  # rad by which the reference has to leave a joint behind


class FrozenSensors:
    """Judges by the states alone, so that both guards can, in any mode."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self._shortest = max(_SHORTEST, 1.5 * robot.period)
        self._moving = _MOVING * robot.radian
        self.recent: deque[Measurement] = deque(maxlen=_LIVELY)
        self._suspect_since: Array | None = None  # for each joint
        self._never_repeats = np.zeros((2, len(robot.joints)), bool)  # position and velocity
        self._was_still = np.zeros(len(robot.joints), bool)
        self.problem: str | None = None

    def add(self, measurement: Measurement) -> None:
        """Take a new state."""
        state, last = measurement.state, self.recent[-1] if self.recent else None
        if last is None or not any((still := state.position == last.state.position).tolist()):
            self._suspect_since = self.problem = None
        else:
            self._judge(measurement, last, still)
        self.recent.append(measurement)

    def is_a_copy(self) -> bool:
        """Whether the robot has said for a while that it moves, in the very same numbers."""
        rows = np.array([(each.state.position, each.state.velocity) for each in self.recent])
        return len(rows) > 5 and bool((rows == rows[0]).all() and np.abs(rows[0, 1]).max() > _STILL)

    def _judge(self, now: Measurement, last: Measurement, still: Mask) -> None:
        velocity = now.state.velocity
        if self._suspect_since is None:
            self._suspect_since = np.full(len(still), last.stamp)
            self._was_still = np.zeros_like(still)
        if any((stopped := still & ~self._was_still).tolist()):
            self._never_repeats[:, stopped] = self._liveliness()[:, stopped]
        self._was_still = still
        speed = np.abs(velocity)
        copied = self._never_repeats[1] & (velocity == last.state.velocity) & (speed > _STILL)
        suspect = still & (self._never_repeats[0] | copied | (speed > self._moving))
        self._suspect_since[~suspect] = now.stamp
        frozen = now.stamp - self._suspect_since > self._shortest
        self.problem = describe_frozen(self._robot, frozen, still)

    def _liveliness(self) -> Mask:
        rows = np.array([(each.state.position, each.state.velocity) for each in self.recent])
        changes = np.diff(rows, axis=0)
        lively: Mask = np.asarray(changes.all(axis=0) & (len(rows) == _LIVELY))
        # A position that only moved one way may have been stopped by friction.
        lively[0] &= (changes[1:, 0] * changes[:-1, 0] < 0).sum(0) > _DITHER * _LIVELY
        return lively


class FrozenJoints:
    """For readings that are unchanged where the task and the command say that they must change."""

    def __init__(self, robot: Robot, friction: Array) -> None:
        """``friction`` is an effort that surely moves each joint."""
        self._robot, self._friction = robot, friction
        self._outrun = _OUTRUN * robot.radian
        self._anchor: Array | None = None  # the position, reference and command at each last move
        self._was_touching = False  # when any joint last moved

    def update(
        self,
        position: Array,
        reference: Array,
        command: Array,
        is_touching: bool,
        allowed: float = 0.0,
    ) -> Mask:
        """Take one tick in control, and say which joints are frozen.

        An intended contact may hold the tool back with ``allowed`` N.
        """
        is_touching = is_touching or allowed > 0
        now = np.array([position, reference, command])
        if self._anchor is None or not any((still := position == self._anchor[0]).tolist()):
            self._anchor, self._was_touching = now, is_touching
            return np.zeros(len(position), bool)
        self._was_touching = self._was_touching if still.all() else is_touching
        self._anchor = np.where(still, self._anchor, now)
        left, pushed = now[1:] - self._anchor[1:]
        push = np.sign(left) * pushed * self._robot.servo.gain
        frozen: Mask = (np.abs(left) > self._outrun) & (push > self._friction)
        if any(frozen.tolist()) and (self._was_touching or not still.all()):
            frozen &= push > self._friction + self._grip(position, allowed)
        return frozen

    def _grip(self, position: Array, allowed: float) -> Array:
        """The effort with which a surface under the tool may hold each joint."""
        robot = self._robot
        levers = np.linalg.norm(robot.tool_jacobian(position), axis=0)
        grip: Array = max(_GRIP * robot.spec.safety.max_contact_force, allowed) * levers
        if robot.servo.is_identity or allowed:
            return grip
        return np.minimum(grip, _MOST_SERVO_GRIP * robot.radian * robot.servo.gain)


def describe_frozen(robot: Robot, frozen: Mask, still: Mask) -> str | None:
    """For an alarm. ``still`` says which positions are as they were in the last state."""
    if not any(frozen.tolist()):
        return None
    if still.all() and len(still) > 1:
        return "the joint states are frozen: their stamps go on, and their values do not"
    return f"the encoder of {robot.joints[int(frozen.argmax())]} is frozen"

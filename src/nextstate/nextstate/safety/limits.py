"""The bounds on states and on commands."""

import math

import numpy as np

from nextstate.core.arrays import Array, Mask, clip
from nextstate.core.ticks import Measurement, State
from nextstate.robot.robot import Robot

_ABSURD = 1e9  # anything larger is garbage, and would overflow the dynamics
_NOISE_ROOM = 1e-3  # rad or m, so that a joint parked on its limit does not trip
_LIMP_ROOM = 0.1  # rad; the limp legs of a hanging robot lie against their stops
_RISE_TIME = 0.05  # s from zero to an effort or velocity limit, where the file gives no rate
_FULL_SPEED = 0.75  # rad/s or m/s; a faster joint goes no further on one command than this would
_JUMP = 0.1  # rad or m beyond what twice the velocity limit explains


class Limits:
    """A robot's limits. Efforts are full torques, gravity included."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self.max_age = max(robot.spec.safety.max_input_age, 3 * robot.period)  # s
        self.lowest, self.highest, rate = {
            "effort": (-robot.max_effort, robot.max_effort, robot.max_effort / _RISE_TIME),
            "velocity": (-robot.max_velocity, robot.max_velocity, robot.max_velocity / _RISE_TIME),
            "position": (robot.lower, robot.upper, 2 * robot.max_velocity),
        }[robot.spec.command.kind]
        joints = zip(robot.spec.joints, rate, strict=True)
        self.max_rate: Array = np.array([joint.max_rate or derived for joint, derived in joints])
        self.blend_time = robot.spec.safety.blend_time  # s
        is_learned = robot.spec.policy.is_learned
        self._may_hit_stops = is_learned and robot.spec.safety.braking_time == 0
        self._room = _LIMP_ROOM if robot.spec.base.on_stand else _NOISE_ROOM
        self._slowest = float(robot.max_velocity.min())
        self._fastest = robot.max_velocity
        self._bounds = np.array([robot.lower, robot.upper, robot.max_velocity]).T.tolist()
        self._least_effort = -robot.max_effort

    def is_usable(self, values: Array) -> bool:
        """Whether there is one finite, sane number for each joint."""
        return values.shape == self.lowest.shape and math.hypot(*values.tolist()) < _ABSURD

    def violation(self, state: State) -> str | None:
        """Which limit a state is beyond, or too fast to stop short of."""
        robot, position, velocity = self._robot, state.position, state.velocity
        if self._is_well_within(state):
            return None
        if fast := self._too_fast(velocity, robot.max_velocity):
            return fast
        if self._may_hit_stops:
            return None
        rest = position + robot.spec.safety.braking_time * velocity
        for where, verb in ((position, "is"), (rest, "would stop")):
            outside = np.maximum(robot.lower - where, where - robot.upper) > self._room
            if outside.any():
                j = int(outside.argmax())
                return (
                    f"{robot.joints[j]} {verb} at {where[j]:.3g}, beyond its position limits "
                    f"[{robot.lower[j]:.3g}, {robot.upper[j]:.3g}]"
                )
        return None

    def refusal(self, state: State) -> str | None:
        """Why the stack may not take the robot over in a state."""
        return self.violation(state)

    def jump(self, before: Measurement, after: Measurement) -> str | None:
        """Which joint's reading changed faster than the joint can move."""
        seconds = max(after.stamp - before.stamp, self._robot.period)
        if _distance(before.state.position, after.state.position) <= 2 * seconds * self._slowest:
            return None
        change = np.abs(after.state.position - before.state.position)
        jumped = change > _JUMP + 2 * seconds * self._robot.max_velocity
        if not jumped.any():
            return None
        j = int(jumped.argmax())
        return (
            f"the position of {self._robot.joints[j]} jumped by {change[j]:.3g}: "
            "an encoder fault, or a second publisher of joint states"
        )

    def is_spike(self, before: Measurement, after: Measurement) -> bool:
        """A velocity that was differenced across a jump looks like this."""
        if _distance(before.state.velocity, after.state.velocity) <= 2 * self._slowest:
            return False
        change = np.abs(after.state.velocity - before.state.velocity)
        return bool((change > 2 * self._fastest).any())

    def is_overdue(self, age: float, velocity: Array) -> bool:
        """Whether a command has acted for too long. At speed that is up to twice as soon."""
        if age <= self.max_age / 2 + self._robot.period:
            return False
        return not (
            age <= self.max_age and np.abs(velocity).max() <= _FULL_SPEED * self.max_age / age
        )

    def within_effort(self, command: Array, state: State) -> tuple[Array, Mask]:
        """A command that asks no more than the motors have, and which of them it asks all of."""
        servo, limit = self._robot.servo, self._robot.max_effort
        lowest, highest = servo.command(self._least_effort, state), servo.command(limit, state)
        allowed = clip(command, lowest, highest)
        # A servo limits its own torque. Its gain may be a guess, and a cheap one saturates by
        # design, so holding the command near the joint would only hold the joint back.
        keeps = servo.is_identity or self._robot.has_contacts
        return (allowed if keeps else command), allowed != command

    def within_reach(self, command: Array, previous: Array | None, seconds: float) -> Array:
        """The nearest command within range and, ``seconds`` after another, within the rate."""
        if previous is not None:
            change = self.max_rate * seconds
            command = clip(command, previous - change, previous + change)
        return clip(command, self.lowest, self.highest)

    def _is_well_within(self, state: State) -> bool:
        """Nearly every tick ends with this, in a fifth of the time that naming a joint takes."""
        time = self._robot.spec.safety.braking_time
        joints = zip(state.position.tolist(), state.velocity.tolist(), self._bounds, strict=True)
        return all(
            lower <= at <= upper and lower <= at + time * speed <= upper and abs(speed) <= most
            for at, speed, (lower, upper, most) in joints
        )

    def _too_fast(self, velocity: Array, bound: Array) -> str | None:
        if not (fast := np.abs(velocity) > bound).any():
            return None
        j = int(fast.argmax())
        return (
            f"{self._robot.joints[j]} moves at {velocity[j]:.3g}, "
            f"beyond its velocity limit of {self._robot.max_velocity[j]:.3g}"
        )


def _distance(first: Array, second: Array) -> float:
    """No joint differs by more. On so few numbers it is several times quicker than NumPy."""
    return math.dist(first.tolist(), second.tolist())

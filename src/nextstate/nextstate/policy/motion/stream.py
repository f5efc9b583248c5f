"""Streamed set-points as a smooth reference."""

import math
from collections import deque
from statistics import median

import numpy as np
import ruckig

from nextstate.core.arrays import Array, clip
from nextstate.policy.motion.checks import Clearance
from nextstate.policy.motion.profiles import GENTLE, MotionLimits
from nextstate.policy.tracking.task import Waypoint
from nextstate.robot.robot import Robot

_PAUSE = 0.3  # s between set-points, beyond which a stream has stopped and starts again
_FIRST_INTERVAL = 0.02  # s, until one is known
_PHASE_PULL = 0.3  # of a set-point's lateness that is believed; the rest is taken for jitter
_BEHIND = 0.9  # intervals by which set-points are read late, so that there is one on each side
_SMOOTHING = 0.04  # s of a moving average, which takes out a time-optimal generator's chatter
_FASTEST = 0.8  # of the speed limit: an arm overshoots its speed where the acceleration ends
_OUT_OF_STEP = 0.15  # s by which one joint may arrive before another
_NEAR = 0.2  # rad from its set-point, within which an arm has joined a stream
_LIMIT_ROOM = 0.01  # rad from a joint's limit, for the tracking error
_LIMIT_TIME = 2.0  # times the braking time, in which a joint may near its limit
_KEPT = 1.0  # s of the reference


class SetPoints:
    """The last few, on an even grid of times."""

    def __init__(self) -> None:
        self._times: deque[float] = deque(maxlen=8)
        self._values: deque[Array] = deque(maxlen=8)
        self._intervals: deque[float] = deque(maxlen=15)
        self._arrived = -math.inf
        self.is_joined = False  # whether the arm has been near them since their last pause
        self.interval = _FIRST_INTERVAL  # s

    @property
    def newest(self) -> Array:
        """The last position that was asked for."""
        return self._values[-1]

    def add(self, position: Array, arrival: float) -> None:
        """Take one."""
        waited, self._arrived, time = arrival - self._arrived, arrival, arrival
        if 0 <= waited < _PAUSE:
            self._intervals.append(waited)
            typical = median(self._intervals)
            self.interval = sum(min(each, 3 * typical) for each in self._intervals)
            self.interval /= len(self._intervals)
            expected = self._times[-1] + self.interval
            time = max(expected + _PHASE_PULL * (arrival - expected), arrival - self.interval)
            time = max(min(time, arrival + self.interval / 2), self._times[-1] + 1e-6)
        else:
            self.is_joined = False
            self._times.clear()
            self._values.clear()
        self._times.append(time)
        self._values.append(position)

    def revise(self, position: Array) -> None:
        """Correct the newest."""
        self._values[-1] = position

    def at(self, time: float) -> Array:
        """Between the two around that moment. It never goes past the newest."""
        time -= _BEHIND * self.interval
        later = next((i for i, each in enumerate(self._times) if each > time), None)
        if not later:
            return self._values[-1 if later is None else 0]
        start, end = self._times[later - 1], self._times[later]
        before, after = self._values[later - 1], self._values[later]
        return before + (time - start) / (end - start) * (after - before)


class Stream:
    """Chases the set-points as fast as the limits allow, always able to stop at the last one.

    So it overshoots no step, and rests when the stream does. It stops short of a collision.
    """

    def __init__(
        self,
        robot: Robot,
        limits: MotionLimits,
        clearance: Clearance,
        stamp: float,
        start: Waypoint,
    ) -> None:
        self._robot, self._limits, self._clearance = robot, limits, clearance
        self.set_points, count = SetPoints(), len(robot.joints)
        self._generator = ruckig.Ruckig(count, robot.period)
        self._request, self._answer = limits.request(start), ruckig.OutputParameter(count)
        self._request.synchronization = ruckig.Synchronization.No
        room = _LIMIT_ROOM * robot.radian
        self._range = robot.lower + room, robot.upper - room
        # Rows of position, velocity and acceleration. The average is to go on from ``start``.
        taps = max(round(_SMOOTHING / robot.period), 1)
        ages = robot.period * (np.arange(taps) - (taps - 1) / 2)
        rows = [
            [start.position + age * start.velocity, start.velocity, start.acceleration]
            for age in ages
        ]
        self._raw = deque(np.array(rows), maxlen=taps)
        self._request.current_position = self._raw[-1][0].tolist()
        self._smooth = deque([np.mean(self._raw, axis=0)], maxlen=round(_KEPT / robot.period) + 2)
        self._stamp = stamp  # of the last of those
        self.obstruction = ""

    def advance(self, now: float, until: float) -> None:
        """Generate the reference up to a stamp, from the set-points that have come by ``now``."""
        while self._stamp < until:
            self._stamp += self._robot.period
            self._raw.append(self._step(self.set_points.at(now + max(self._stamp - until, 0.0))))
            self._smooth.append(sum(self._raw) / np.float64(len(self._raw)))

    def at(self, time: float) -> Waypoint:
        """The reference at a stamp that has been generated."""
        ticks = min(max((self._stamp - time) / self._robot.period, 0.0), len(self._smooth) - 1)
        later, earlier = self._smooth[-1 - math.floor(ticks)], self._smooth[-1 - math.ceil(ticks)]
        return Waypoint(*(later + ticks % 1 * (earlier - later)))

    def _step(self, target: Array) -> Array:
        robot, request, position = self._robot, self._request, self._raw[-1][0]
        target = clip(target, *self._range)
        if not self.set_points.is_joined:  # a leader arm may start anywhere
            self.set_points.is_joined = bool(
                (np.abs(target - position) < _NEAR * robot.radian).all()
            )
        fastest = self._limits.velocity * (_FASTEST if self.set_points.is_joined else GENTLE)
        # After a step the joints go about straight, or the tool would swing far out of its way.
        needed = np.abs(target - position) / fastest + _OUT_OF_STEP
        fastest = fastest * needed / needed.max()
        # The monitor wants a joint to be able to stop short of its limit at any moment.
        time = max(_LIMIT_TIME * robot.spec.safety.braking_time, robot.period)
        upward, downward = (robot.upper - position) / time, (position - robot.lower) / time
        request.max_velocity = clip(upward, 1e-3 * fastest, fastest).tolist()
        request.min_velocity = (-clip(downward, 1e-3 * fastest, fastest)).tolist()
        request.target_position = target.tolist()
        rows = self._generate(ruckig.ControlInterface.Position)
        braking = np.abs(rows[1]) / self._limits.acceleration
        braking = (
            braking + 2 * self._limits.acceleration / self._limits.jerk
        ) / 2  # s at its speed
        self.obstruction = self._clearance.problem(rows[0] + braking * rows[1])
        if self.obstruction:
            rows = self._generate(ruckig.ControlInterface.Velocity)
        self._answer.pass_to_input(request)
        return rows

    def _generate(self, interface: ruckig.ControlInterface) -> Array:
        """By velocity, it brakes."""
        self._request.control_interface, answer = interface, self._answer
        self._generator.reset()
        self._generator.update(self._request, answer)
        return np.array([answer.new_position, answer.new_velocity, answer.new_acceleration])

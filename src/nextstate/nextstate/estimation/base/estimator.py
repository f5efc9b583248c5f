"""A floating base's height and velocity from an IMU and the legs. See docs/architecture.md."""

import math
from dataclasses import replace

import numpy as np

from nextstate.core.ticks import Base, Imu, Measurement, State
from nextstate.estimation.base.brief_contacts import BriefContacts
from nextstate.estimation.base.footholds import Footholds
from nextstate.estimation.base.footing import Footing, Point, Vector
from nextstate.estimation.base.kalman import (
    GRAVITY,
    HEIGHT,
    SOFTNESS,
    UNIT,
    VELOCITY,
    BaseFilter,
    X,
    Y,
    Z,
)
from nextstate.estimation.base.local_floor import LocalFloor
from nextstate.estimation.base.stance import BaseMotion, Stance, read_stance
from nextstate.robot.robot import Robot

_STILL_JOINTS = 0.1  # rad/s, RMS
_STILL_BASE = 0.05  # rad/s
_STILL_LOAD = 0.3  # m/s^2 of change from tick to tick
_STILL_VELOCITY = 0.02  # m/s, a standard deviation
_LEAST_GRAVITY = 1.0  # m/s^2
_UNEVENNESS = 0.25  # how far a tick's mean velocity is from that of its ends, over their difference
_CORRELATION_TIME = 0.02  # s over which the feet repeat their errors
_SURPRISE = 1.5  # standard deviations, on average over the time below
_SURPRISE_TIME = 0.07  # s
_UNEXPLAINED = 2.0  # m/s from the floor with no foot seen standing, before brief contacts count
_DEPTH_NOISE = 0.003  # m
_LONGEST_GAP = 0.25  # s without readings, after which nothing more is left to forget
_ABSURD = 1e4  # in any SI unit
_OUT_OF_PLANE = [3, 5, 10, 12]  # roll and yaw, in a base's row


class BaseEstimator:
    """Reads only joint states and the IMU.

    x and y count from the start, and the height from the ground under the lowest foot that stands.
    """

    _stamp: float  # s, of the last sound reading
    _height: float  # m, the filter's then, which counts from the footholds' anchor

    def __init__(self, robot: Robot) -> None:
        self._robot, self._period, self._scene = robot, robot.period, robot.scene
        self._footing = Footing(robot.scene, robot.home)
        self._brief_contacts = BriefContacts(robot.scene, self._footing.springs)
        self._rows = UNIT[[HEIGHT, X, Y]]  # what a stance measures
        self._forget()

    @property
    def gravity(self) -> float:
        """As estimated, in m/s^2."""
        return float(self._filter.state[GRAVITY])

    @property
    def floor(self) -> LocalFloor | None:
        """Under the last estimate. None if it is flat."""
        return LocalFloor.through(self._footholds, float(self._base.position[2]) - self._height)

    def complete(self, measurement: Measurement) -> Measurement:
        """The measurement with the estimate as its base.

        Tick 0, or a clock that goes back, starts afresh. Damaged readings leave it as it was.
        """
        state, imu, stamp = measurement.state, measurement.imu, measurement.stamp
        if measurement.tick == 0 or stamp < self._stamp - _LONGEST_GAP:
            self._forget()
        is_new = math.isfinite(stamp) and stamp - self._stamp > self._period / 10
        if is_new and imu is not None and _is_sound(state, imu):
            self._take(state, imu, stamp - self._stamp)
            self._stamp = stamp
            if not math.hypot(*self._filter.state.tolist()) < _ABSURD:
                self._forget()
        return replace(measurement, state=State(state.position, state.velocity, self._base))

    def _forget(self) -> None:
        self._filter = BaseFilter(self._scene.height)
        self._base = Base.upright(self._scene.height)
        self._stamp, self._height = -math.inf, self._scene.height
        self._surprises = [0.0, 0.0, 0.0]  # for each of the rows
        self._unexplained = 0.0  # m/s that the floor has given since a foot last stood on it
        self._brief_contacts.forget()
        self._footholds = Footholds(self._robot, self._footing)

    def _take(self, state: State, imu: Imu, time: float) -> None:
        """``time`` is in s since the last sound reading, and infinite for the first."""
        row = np.zeros(Base.SIZE)
        row[3:7], row[10:] = imu.orientation, imu.angular_velocity
        if self._scene.planar:
            row[_OUT_OF_PLANE] = 0.0
        row[3:7] /= math.hypot(*row[3:7].tolist()) or math.inf
        base = Base.of(row)
        center = self._footing.pose(State(state.position, state.velocity, base))
        if math.isinf(time):
            self._start(state, imu)
        else:
            time = min(time, max(_LONGEST_GAP, self._period))
            self._advance(state, imu, base, center, time)
            row[:2] = self._base.position[:2] + time * self._filter.state[X:Z]
        self._height = float(self._filter.state[HEIGHT])
        row[2] = max(self._height, self._footholds.least_height)
        row[7:10] = self._filter.state[VELOCITY]
        if self._scene.planar:
            row[1] = row[8] = 0.0
        self._base, self._center, self._joints = base, center, state

    def _start(self, state: State, imu: Imu) -> None:
        self._filter = BaseFilter(self._footing.clearance())
        rotation = self._footing.rotation
        self._felt: Vector = (rotation @ imu.acceleration).tolist()
        if _is_still(state, imu, self._felt):
            self._filter.weigh(rotation, imu.acceleration)
            self._filter.hold_still(_STILL_VELOCITY)

    def _advance(
        self, state: State, imu: Imu, base: Base, center: tuple[Vector, Vector], time: float
    ) -> None:
        seen = time if time < 1.5 * self._period else self._period  # the rest's readings are lost
        felt = self._filter.advance(self._footing.rotation, imu.acceleration, time, seen)
        load = self._follow_center(center, felt, time)
        self._unexplained += load[2] * time
        self._read_feet(load, time)
        if self._unexplained > _UNEXPLAINED and load[2] > self.gravity / 2:
            self._read_brief_contact(state, base, load[2] * time, time)
        if math.dist(felt, self._felt) < _STILL_LOAD and _is_still(state, imu, felt):
            self._filter.hold_still(_STILL_VELOCITY)
        self._felt = felt

    def _follow_center(self, center: tuple[Vector, Vector], felt: Vector, time: float) -> Vector:
        """Integrate height at the centre of mass, which the legs cannot jerk as they do the base.

        Returns the floor's force, in m/s^2 of the whole robot.
        """
        (place, now), (place_before, before) = center, self._center
        self._filter.state[HEIGHT] += time * (now[2] + before[2]) / 2 - (place[2] - place_before[2])
        x, y, z = [felt[axis] + (now[axis] - before[axis]) / time for axis in range(3)]
        self._filter.variances[HEIGHT] += (_UNEVENNESS * time**2 * z) ** 2
        return x, y, z

    def _read_feet(self, load: Vector, time: float) -> None:
        height, x, y, z, *_, gravity, softness = self._filter.state.tolist()
        before, height_before = self._base.velocity.tolist(), self._height
        travel = (time * (x + before[0]) / 2, time * (y + before[1]) / 2, height - height_before)
        motion = BaseMotion(time, height, (x, y, z), before, load, softness)
        points = self._footholds.points(motion, travel, gravity)
        if stance := read_stance(points, motion):
            self._correct(stance, time)
            self._unexplained = min(self._unexplained, 2 * _UNEXPLAINED) / 2
        elif points:
            self._keep_out_of_floor(points[0], motion)

    def _correct(self, stance: Stance, time: float) -> None:
        kalman, rows = self._filter, self._rows
        x, y = (self._base.position[:2] + time * kalman.state[X:Z]).tolist()
        kalman.variances[HEIGHT] += self._footholds.move_anchor(stance.height, (x, y))
        errors, variances, creeps = zip(stance.height, *stance.velocity, strict=True)
        rows[0, Z], rows[:, SOFTNESS] = stance.lead, creeps
        repeats = max(1.0, _CORRELATION_TIME / time)
        own = kalman.observe(rows, errors, [repeats * variance for variance in variances])
        share = min(time / _SURPRISE_TIME, 0.25)  # one tick alone is never a surprise
        for index, noise in enumerate((variances[0], stance.unsteadiness, stance.unsteadiness)):
            surprise = errors[index] / math.sqrt(own[index] + noise)
            surprise = min(max(surprise, -3 * _SURPRISE), 3 * _SURPRISE)
            self._surprises[index] += share * (surprise - self._surprises[index])
            if abs(self._surprises[index]) > _SURPRISE:
                self._inflate_variance(index, share * errors[index] ** 2)
        kalman.state[SOFTNESS] = min(max(kalman.state[SOFTNESS], 0.0), 2.0)

    def _inflate_variance(self, index: int, variance: float) -> None:
        """Steady feet keep disagreeing: a knock clipped the accelerometer, or gravity changed."""
        self._filter.variances[index] += variance
        if index == HEIGHT:
            self._filter.variances[Z] += variance / _SURPRISE_TIME**2
            self._filter.variances[GRAVITY] += variance / _SURPRISE_TIME**4

    def _read_brief_contact(self, state: State, base: Base, impulse: float, time: float) -> None:
        old, velocity = self._base, self._filter.state[VELOCITY].copy()
        position = old.position + time * (old.velocity + velocity) / 2
        position[2] = self._filter.state[HEIGHT]
        after = replace(state, base=replace(base, position=position, velocity=velocity))
        before = replace(self._joints, base=old)
        self._brief_contacts.correct(self._filter, before, after, time, impulse)

    def _keep_out_of_floor(self, lowest: Point, motion: BaseMotion) -> None:
        """A point that lands or lifts off is no deeper than its speed explains."""
        rise = motion.velocity[2] + lowest.velocity[2]
        rise_before = motion.velocity_before[2] + lowest.velocity_before[2]
        spring, speed = lowest.spring, max(abs(rise), abs(rise_before))
        allowed = _DEPTH_NOISE + spring.slack + spring.damping_time * speed
        allowed += self._footholds.unevenness.size + max(motion.load[2], 0.0) / spring.stiffness
        if (excess := -motion.height - lowest.height - allowed) > 0:
            self._filter.variances[HEIGHT] += excess**2  # it may have started off the floor
            self._filter.observe_part(HEIGHT, excess, _DEPTH_NOISE)


def _is_sound(state: State, imu: Imu) -> bool:
    parts = (state.position, state.velocity, imu.angular_velocity, imu.acceleration)
    size = math.hypot(*np.concatenate(parts).tolist())
    return size < _ABSURD and 0.9 < math.hypot(*imu.orientation.tolist()) < 1.1


def _is_still(state: State, imu: Imu, felt: Vector) -> bool:
    return (
        felt[2] > _LEAST_GRAVITY
        and math.hypot(*imu.angular_velocity.tolist()) < _STILL_BASE
        and math.hypot(*state.velocity.tolist()) < _STILL_JOINTS * math.sqrt(len(state.velocity))
    )

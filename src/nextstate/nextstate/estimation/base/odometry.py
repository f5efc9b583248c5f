"""Odometry's base, with its height counted from the ground under the feet."""

import math
from dataclasses import replace

import numpy as np

from nextstate.core.arrays import is_finite
from nextstate.core.ticks import Measurement, State
from nextstate.estimation.base.footholds import Footholds
from nextstate.estimation.base.footing import Footing, Vector
from nextstate.estimation.base.local_floor import LocalFloor
from nextstate.estimation.base.stance import BaseMotion, read_stance
from nextstate.robot.robot import Robot

_GRAVITY = 9.81  # m/s^2


class GroundedOdometry:
    """Policies, simulators and the fall check all take z for the height above the ground.

    While the feet stand where a floor at z = 0 would be, nothing is changed.
    """

    _last: tuple[Measurement, Vector] | None  # with the velocity of its centre of mass

    def __init__(self, robot: Robot) -> None:
        self._robot, self._period = robot, robot.period
        self._footing = Footing(robot.scene, robot.home)
        self._forget()

    @property
    def floor(self) -> LocalFloor | None:
        """Under the last base. None if it is flat."""
        return LocalFloor.through(self._footholds, self._lift)

    def complete(self, measurement: Measurement) -> Measurement:
        """The measurement with that height. Tick 0 starts afresh."""
        if measurement.tick == 0:
            self._forget()
        state, base = measurement.state, measurement.state.base
        if base is None or not is_finite(np.r_[base.row(), state.position, state.velocity]):
            self._last = None
            return measurement
        turning = replace(base, position=np.zeros(3), velocity=np.zeros(3))
        _, inner = self._footing.pose(replace(state, base=turning))
        if self._last and measurement.is_a_period_after(self._last[0], self._period):
            self._read_feet(measurement, inner, *self._last)
        self._last = measurement, inner
        self._lift = max(self._footholds.least_height - base.position[2] + self._level, 0.0)
        if not (self._level or self._lift):
            return measurement
        shift = np.array([0.0, 0.0, self._lift - self._level])
        above = replace(base, position=base.position + shift)
        return replace(measurement, state=State(state.position, state.velocity, above))

    def _forget(self) -> None:
        self._footholds = Footholds(self._robot, self._footing)
        self._level = self._variance = 0.0  # m and m^2, of the anchor's z
        self._lift = 0.0  # m that keep a foot which reaches below the anchor out of the floor
        self._last = None

    def _read_feet(self, now: Measurement, inner: Vector, last: Measurement, was: Vector) -> None:
        """``inner`` is the velocity of the centre of mass about the base, and ``was`` the last."""
        base, before = now.state.floating_base, last.state.floating_base
        time, (x, y, z) = self._period, base.position.tolist()
        felt = (base.velocity - before.velocity) / time + np.array([0.0, 0.0, _GRAVITY])
        if now.imu is not None and is_finite(now.imu.acceleration):  # it knows the real gravity
            felt = self._footing.rotation @ now.imu.acceleration
        load = felt + np.subtract(inner, was) / time
        velocities = base.velocity.tolist(), before.velocity.tolist()
        motion = BaseMotion(time, z - self._level, *velocities, load.tolist(), softness=0.5)
        travel = (base.position - before.position).tolist()
        stance = read_stance(self._footholds.points(motion, travel, _GRAVITY), motion)
        if stance and math.isfinite(stance.height.error):
            self._variance += self._footholds.move_anchor(stance.height, (x, y), is_sure=True)
            gain = self._variance / (self._variance + stance.height.variance)
            self._level -= gain * stance.height.error
            self._variance *= 1 - gain

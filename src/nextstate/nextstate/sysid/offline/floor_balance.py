"""A walker's equations of motion on each tick, from its encoders and its IMU alone."""

from dataclasses import replace

import numpy as np
from scipy.interpolate import CubicSpline

from nextstate.core.arrays import Array
from nextstate.core.ticks import Base
from nextstate.robot.robot import Robot
from nextstate.robot.rotations import into_body, rotation_matrix
from nextstate.sysid.offline.actuation import Actuation
from nextstate.sysid.offline.feet import foot_wrenches
from nextstate.sysid.offline.floating_body import FloatingBody
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.runs import FELT_VELOCITY
from nextstate.sysid.offline.torque_balance import TorqueBalance
from nextstate.sysid.offline.windows import Windows

_POINTS = 8  # in each tick, at which a spline is read
_SLIDING = 0.05  # rad/s or m/s, from which dry friction has its full size
_MAY_STICK = 0.2  # likewise; slower, a joint may be at rest for part of the tick
_TURNING = 0.02  # s around a reversal, within which friction may change its direction
_NUDGE = 1e-3  # s


class FloorBalance(TorqueBalance):
    """Every signal is a mean under a triangle from the tick before to the tick after.

    An acceleration's is then exactly the positions' second difference, however a joint rings
    between samples. The V rows are ``FloatingBody``'s. A window's first tick is not valid.

    A simulator's step of h has its commands act h / 2 early, and its velocities are h / 2 old.
    Both are allowed for, so that the delay and the rotors are right for the robot's simulator.
    """

    def __init__(self, robot: Robot, windows: Windows) -> None:
        self.windows, self._robot, self._gravity = windows, robot, None
        self._lead = lead = robot.period / robot.scene.substeps / 2
        self._ticks = windows.step * np.arange(windows.steps + 1)
        self._points = windows.step * (np.arange(_POINTS * windows.steps) + 0.5) / _POINTS
        triangle = np.maximum(1 - np.abs(self._points - self._ticks[:-1, None]) / windows.step, 0)
        self._triangle = triangle / triangle.sum(axis=1, keepdims=True)

        joints = CubicSpline(self._ticks, windows.position, axis=1)
        position, velocity, acceleration = (self._mean(joints, order) for order in range(3))
        speeds = joints(self._points + lead, 1)
        self.position, self.acceleration = position[..., None], acceleration[..., None]
        self.velocity = self._under(speeds)[..., None]
        self._direction = self._under(np.tanh(speeds / _SLIDING))[..., None]
        near = _MAY_STICK + _TURNING * np.abs(joints(self._points, 2))
        # Shape (N, J): the share of dry friction whose direction is not known.
        self.sticking = self._under(np.exp(-((speeds / near) ** 2)))

        base = Base.of(windows.base[..., : Base.SIZE])
        turned = rotation_matrix(base.orientation[:, :-1]).reshape(-1, 3, 3)
        gyro = CubicSpline(self._ticks, base.angular_velocity, axis=1)
        travel = CubicSpline(self._ticks, windows.base[..., FELT_VELOCITY], axis=1)
        felt, later = (into_body(turned, self._mean(travel, 1, lead + t)) for t in (0.0, _NUDGE))
        body = FloatingBody(robot)
        self._whole = body.regressor(
            position,
            np.hstack([velocity, 0 * felt, self._mean(gyro, 0, lead)]),
            np.hstack([acceleration, felt, self._mean(gyro, 1, lead)]),
        )
        self.regressor = self._whole[:, :-6, :-10]
        self._by_imu_delay = body.momentum(position) @ (later - felt)[..., None] / _NUDGE
        self.up = turned[:, 2]  # (N, 3), in the base's frame
        self.feet = foot_wrenches(robot, body, position, self.up)
        model, springs = robot.scene.model, robot.scene.model.dof_jntid[robot.scene.dofs]
        stretch = position - model.qpos_spring[robot.scene.positions]
        self._springs = (model.jnt_stiffness[springs] * stretch)[..., None]

    def friction(self, batch: Parameters) -> Array:
        return np.asarray(batch.coulomb * self._direction + batch.viscous * self.velocity)

    def needed(self, batch: Parameters) -> Array:
        """It holds only for a leg in the air."""
        return np.asarray(self.load(batch) + self._losses(batch))

    def outside(self, batch: Parameters) -> Array:
        """What the floor has to give for the motion, shape (N, V, C)."""
        bodies = np.vstack([batch.bodies.reshape(-1, batch.bodies.shape[-1]), batch.trunk])
        rows = (self._whole.reshape(-1, len(bodies)) @ bodies).reshape(*self._whole.shape[:2], -1)
        rows += self._by_imu_delay * batch.imu_delay
        rows[:, :-6] += self._losses(batch) - self.given(batch)
        return np.asarray(rows)

    def _losses(self, batch: Parameters) -> Array:
        rotors = batch.rotor_inertia * self.acceleration
        return np.asarray(self.friction(batch) + rotors + self._springs)

    def _motors(self, batch: Parameters) -> Actuation:
        return Actuation(replace(batch, delay=batch.delay - self._lead), self.windows, centred=True)

    def _mean(self, spline: CubicSpline, order: int, later: float = 0.0) -> Array:
        return self._under(spline(self._points + later, order))

    def _under(self, values: Array) -> Array:
        """From shape (W, points, K) to (N, K)."""
        return np.asarray(self._triangle @ values).reshape(-1, values.shape[-1])

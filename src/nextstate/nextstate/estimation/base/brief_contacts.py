"""Footfalls that begin and end between two readings, as those of a sprinter at a low rate do."""

import math

import mujoco
import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import State
from nextstate.estimation.base.kalman import GRAVITY, HEIGHT, BaseFilter, X, Y
from nextstate.estimation.base.springs import Spring
from nextstate.robot.scene.scene import Scene

_SHARES = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)  # of the tick, at which the pose is interpolated
_DEPTH = 0.22  # of the impulse times the contact's damping time; measured in MuJoCo and PyBullet
_DEPTH_NOISE = 0.012  # m
_FIRM = 1.5  # times the weight; a lighter touch may be that of a swinging foot
_SLIP, _SLIP_SHARE = 0.3, 0.25  # m/s, and share of the speed, by which feet may slip on average
_WILD_SLIP = 4.0  # m/s
_FOOTFALLS = 10  # in that average
_FAR = 10.0  # m


class BriefContacts:
    """Finds the deepest moment on a cubic through the states at both ends of a tick.

    Such feet slip far too much to measure velocity. They only keep it from drifting without end.
    """

    def __init__(self, scene: Scene, springs: dict[int, Spring]) -> None:
        self._scene, self._springs = scene, springs
        self._data = mujoco.MjData(scene.model)
        self.forget()

    def forget(self) -> None:
        """Start a fresh run."""
        self._slip: Array = np.zeros(2)  # m/s along x and y

    def correct(
        self, kalman: BaseFilter, before: State, after: State, time: float, impulse: float
    ) -> None:
        """Learn from ``time`` seconds in which the floor gave the robot ``impulse`` m/s."""
        height, sole = self._go_to_deepest(before, after, time)
        spring = self._springs[sole]
        depth = spring.slack + _DEPTH * spring.damping_time * impulse
        kalman.observe_part(HEIGHT, -depth - height, _DEPTH_NOISE)
        if impulse < _FIRM * kalman.state[GRAVITY] * time:
            return
        slide = np.clip(self._slide_of(sole), -_WILD_SLIP, _WILD_SLIP)
        self._slip += (slide - self._slip) / _FOOTFALLS
        allowed = _SLIP + _SLIP_SHARE * math.hypot(kalman.state[X], kalman.state[Y])
        allowed = min(allowed, _WILD_SLIP / 2)
        for axis, slip in zip((X, Y), self._slip.tolist(), strict=True):
            if abs(slip) > allowed:
                error = math.copysign(allowed, slip) - slip
                kalman.variances[axis] += error**2  # so the drift is faster than was believed
                kalman.observe_part(axis, error, allowed)

    def _go_to_deepest(self, before: State, after: State, time: float) -> tuple[float, int]:
        """Returns the lowest sole's height there, and which it is."""
        model, data = self._scene.model, self._data
        start, first = self._scene.coordinates(before)
        end, last = self._scene.coordinates(after)
        mean = np.empty_like(first)
        mujoco.mj_differentiatePos(model, mean, time, start, end)
        if self._scene.planar:  # a quaternion may change its sign
            mean[2] = math.remainder(mean[2] * time, math.tau) / time

        def lowest(u: float) -> tuple[float, int]:
            data.qpos[:] = start
            moved = u * u * (3 - 2 * u) * mean + u * (1 - u) * ((1 - u) * first - u * last)
            mujoco.mj_integratePos(model, data.qpos, moved, time)
            mujoco.mj_kinematics(model, data)
            return min((self._height_of(sole), sole) for sole in self._scene.soles)

        u = min(_SHARES, key=lowest)
        height, sole = lowest(u)
        data.qvel[:] = 6 * u * (1 - u) * mean + (1 - u) * (1 - 3 * u) * first
        data.qvel += u * (3 * u - 2) * last
        return height, sole

    def _height_of(self, sole: int, ends: Array | None = None) -> float:
        scene = self._scene
        return float(mujoco.mj_geomDistance(scene.model, self._data, scene.floor, sole, _FAR, ends))

    def _slide_of(self, sole: int) -> Array:
        model, data = self._scene.model, self._data
        ends, jacobian = np.zeros(6), np.zeros((3, model.nv))
        self._height_of(sole, ends)
        mujoco.mj_comPos(model, data)
        mujoco.mj_jac(model, data, jacobian, None, ends[3:], model.geom_bodyid[sole])
        return np.asarray(jacobian[:2] @ data.qvel)

"""Stiction and backlash: joint effects with a memory, which no engine has of its own."""

import numpy as np

from nextstate.arrays import Array
from nextstate.robot.robot import Robot
from nextstate.ticks import State

_STRIBECK_SPEED = 0.05  # rad/s or m/s, at which most of the stiction is gone
_STIFFEST = 0.3  # the spring's frequency times the physics step; more is unstable when explicit
_LEAST_ROTOR = 0.05  # of the joint's inertia, for a robot file that gives no rotor inertia


class Stiction:
    """A stiff spring holds a slow joint until its force passes the breakaway torque."""

    def __init__(self, robot: Robot, step: float) -> None:
        self._step = step
        self._stiffness = robot.inertia * (_STIFFEST / step) ** 2
        self._damping = robot.inertia * _STIFFEST / step
        self._force = np.zeros_like(robot.inertia)

    def effort(self, state: State, breakaway: Array) -> Array:
        """The torque over the coming physics step."""
        most = breakaway * np.exp(-((state.velocity / _STRIBECK_SPEED) ** 2))
        stretched = self._force + self._stiffness * self._step * state.velocity
        self._force = np.clip(stretched, -most, most)
        return np.asarray(-np.clip(self._force + self._damping * state.velocity, -most, most))


class Backlash:
    """On each reversal the rotor crosses the play alone, and the encoder on it reads ahead."""

    def __init__(self, robot: Robot, step: float) -> None:
        self._step = step
        self._rotor = np.maximum(robot.rotor_inertia, _LEAST_ROTOR * robot.inertia)
        self.ahead = np.zeros_like(self._rotor)  # rad by which each rotor leads its joint
        self._speed = np.zeros_like(self._rotor)

    def effort(self, motor: Array, play: Array) -> Array:
        """What to add to the motors' torque: minus all of it, while the teeth are apart."""
        speed = self._speed + self._step * motor / self._rotor
        free = self.ahead + self._step * speed
        self.ahead = np.clip(free, -play / 2, play / 2)
        apart = np.abs(free) < play / 2
        self._speed = np.where(apart, speed, 0.0)
        return np.asarray(np.where(apart, -motor, 0.0))

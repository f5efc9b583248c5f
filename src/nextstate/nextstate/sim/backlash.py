"""Stiction and backlash, which no engine has of its own."""

from dataclasses import replace

import numpy as np

from nextstate.core.arrays import Array, clip
from nextstate.core.ticks import State
from nextstate.robot.robot import Robot
from nextstate.robot.servo import Servo

_STRIBECK_SPEED = 0.05  # rad/s or m/s, at which most of the stiction is gone
_LEAST_ROTOR = 0.05  # of the joint's inertia, for a robot file that gives no rotor inertia


def stiction_relief(stiction: Array, state: State) -> Array:
    """The engine holds a joint with stiction as more dry friction. This takes it off in motion."""
    moving = -np.expm1(-((state.velocity / _STRIBECK_SPEED) ** 2))
    return np.asarray(np.copysign(stiction * moving, state.velocity))


class GearPlay:
    """On each reversal the rotor crosses the play alone, and then hits its joint with no bounce.

    The encoder and the servo are on the rotor. The joint keeps the rotor's inertia throughout.
    """

    def __init__(self, robot: Robot, step: float) -> None:
        self._step = step
        self._inertia = np.maximum(robot.rotor_inertia, _LEAST_ROTOR * robot.inertia)
        self.centre()

    def centre(self) -> None:
        """Put each rotor in the middle of its play, at its joint's speed."""
        self.ahead = np.zeros_like(self._inertia)  # rad by which each rotor leads its joint
        self._speed = np.zeros_like(self._inertia)  # rad/s, while it is loose
        self.loose = np.zeros(len(self._inertia), dtype=bool)

    def rotors(self, state: State) -> State:
        """The state on the motors' side."""
        velocity = np.where(self.loose, self._speed, state.velocity)
        return replace(state, position=state.position + self.ahead, velocity=velocity)

    def effort(self, state: State, motor: Array, servo: Servo, gain: Array, play: Array) -> Array:
        """What to add for one physics step to ``motor``, the torque that there is with no play."""
        step, stiffness = self._step, gain * servo.stiffness
        closing = (self._speed - state.velocity) * self.loose
        impulse = self._inertia * closing + step * (motor - stiffness * self.ahead)
        # Implicit in the servo, which is stiff for a rotor alone.
        closing = impulse / (self._inertia + step * (gain * servo.damping + step * stiffness))
        self._move(state, closing, play)
        return np.asarray(np.where(self.loose, 0.0, impulse / step) - motor)

    def cross(
        self, state: State, stalled: Array, damping: Array, limit: Array, play: Array
    ) -> Array:
        """One physics step under servos that may saturate. Returns the torque of the impacts."""
        closing = (self._speed - state.velocity) * self.loose
        response = self._step / self._inertia
        motor = (stalled - damping * (state.velocity + closing)) / (1 + response * damping)
        self._move(state, closing + response * clip(motor, -limit, limit), play)
        return np.asarray(closing / response * ~self.loose)

    def _move(self, state: State, closing: Array, play: Array) -> None:
        ahead, flank = self.ahead + self._step * closing, play / 2
        self.loose, self._speed = np.abs(ahead) < flank, state.velocity + closing
        self.ahead = clip(ahead, -flank, flank)

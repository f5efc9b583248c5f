"""The demo's baseline: a disturbance observer on the description, for a torque-controlled arm."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import Desired, Step
from nextstate.demo.baseline import Direct, install
from nextstate.robot.dynamics import SLIP_SPEED
from nextstate.robot.robot import Robot
from nextstate.runtime.in_process import InProcessRig


@dataclass(frozen=True)
class ObserverTuning:
    """The observer's settings."""

    bandwidth: float  # rad/s
    shift: int = 0  # ticks of delay that it assumes
    lead: int = 0  # ticks by which it starts early on the reference

    def install(self, rig: InProcessRig, robot: Robot) -> None:
        """Put such an observer in the inverse model's place."""
        install(rig, robot, DisturbanceObserver(robot, self), self.lead * robot.period)


class DisturbanceObserver(Direct):
    """Adds the low-passed torque that the description leaves unexplained."""

    def __init__(self, robot: Robot, tuning: ObserverTuning) -> None:
        self._robot = robot
        self._share = -math.expm1(-tuning.bandwidth * robot.period)
        self._sent: deque[Array] = deque(maxlen=tuning.shift + 1)  # the oldest has just acted

    def restart(self) -> None:
        self._missing: Array | float = 0.0
        self._sent.clear()

    def on_step(self, step: Step) -> None:
        super().on_step(step)
        if step.command is not None:
            self._sent.append(step.command)

    def correct(self, desired: Desired) -> Array:
        dynamics, before, now = self._robot.dynamics, self.past[0][0], desired.measurement.state
        velocity = (before.velocity + now.velocity) / 2
        acceleration = (now.velocity - before.velocity) / self._robot.period
        explained = dynamics.inverse((before.position + now.position) / 2, velocity, acceleration)
        explained += dynamics.dry_friction * np.tanh(velocity / SLIP_SPEED)
        self._missing = self._missing + self._share * (self._sent[0] - explained - self._missing)
        return desired.action + self._missing

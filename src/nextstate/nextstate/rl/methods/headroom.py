"""Making up for mass and weak motors by scaling a policy's torques, past its clip if need be.

A policy that was trained to the edge of its clip has nothing left to adapt with, however well it
knows the robot. Yet k times the torque moves a robot k times as heavy in the same way.
"""

import math
from typing import TYPE_CHECKING

import numpy as np

from nextstate.core.arrays import Array
from nextstate.rl.ranges import JOINT_GAIN
from nextstate.rl.world import World

if TYPE_CHECKING:
    from nextstate.rl.job import Job


class TorqueScale:
    """For each action, the robot's mass over its motor's gain, as factors on the description."""

    def __init__(self, job: "Job", clip: tuple[float, float], most: float) -> None:
        self.clip, self.bound, self._job = clip, math.log(most), job
        spec = job.robot.spec.policy
        driven = spec.action.joints or spec.joints or job.robot.joints
        self._joints = [job.robot.joints.index(name) for name in driven]
        self._powers = {name: self._power(name) for name in job.box.names if is_factor(name)}

    def logarithm(self, values: Array) -> Array:
        """From randomised values, shape (N, P), to shape (N, A)."""
        columns = dict(zip(self._job.box.names, values.T, strict=True))
        total = sum(np.outer(np.log(columns[name]), each) for name, each in self._powers.items())
        return np.asarray(np.clip(total, -self.bound, self.bound))

    def equip(self, world: World) -> None:
        """For the teacher, which knows the factors."""

        def scaled(action: Array) -> Array:
            factors: Array = np.exp(self.logarithm(world.fleet.values))
            return factors * np.clip(action, *self.clip)

        world.transform = scaled

    def _power(self, name: str) -> Array:
        if name == "mass":
            return np.ones(len(self._joints))
        one, other = (self._job.simulator.body_with({name: each}).gain for each in (1.0, math.e))
        return np.asarray(np.log(one / other)[self._joints])


def is_factor(name: str) -> bool:
    """Whether scaling the torques makes up for a randomised parameter."""
    return name in ("mass", "motor_gain") or name.startswith(JOINT_GAIN)

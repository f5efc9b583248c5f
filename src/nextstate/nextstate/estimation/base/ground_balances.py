"""A floating robot's torque balance on ground that may not be flat."""

import math

import mujoco
import numpy as np

from nextstate.core.ticks import State
from nextstate.estimation.base.springs import springs_of
from nextstate.estimation.base.unevenness import STILL, Unevenness
from nextstate.robot.robot import Robot
from nextstate.sim.floating.balance import Balance, Balances


class GroundBalances(Balances):
    """A foot on a step is above the floor, and its load would pass for a weak motor.

    So once feet have stood at different heights, any point that is that near the floor may bear
    load. It remembers, and is to be given a run's ticks in order.
    """

    def __init__(self, robot: Robot) -> None:
        super().__init__(robot)
        scene, model = robot.scene, self._model
        self._soles = [foot.sole for foot in scene.feet]
        self._pairs = (model.pair_geom1 == scene.floor) | (model.pair_geom2 == scene.floor)
        self._flat = float(model.geom_margin[scene.floor]), model.pair_margin[self._pairs]
        self._twist = np.empty(6)
        springs = springs_of(scene, self._soles).values()
        # m by which the robot's weight presses in a soft foot, which is no step.
        self._depth = 9.81 / min(spring.stiffness for spring in springs)
        self.forget()

    def forget(self) -> None:
        """Start a fresh run."""
        self._unevenness = Unevenness(self._robot)
        self._set_margin(0.0)

    def over(self, before: State, after: State) -> Balance:
        balance = super().over(before, after)
        model, data, floor, heights = self._model, self._data, self._scene.floor, []
        for sole in self._soles:  # as that has left them, in the middle of the tick
            mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_GEOM, sole, self._twist, 0)
            if math.hypot(*self._twist[3:].tolist()) < STILL:
                heights.append(mujoco.mj_geomDistance(model, data, floor, sole, 1e3, None))
        was = self._unevenness.size
        self._unevenness.watch(heights, self._robot.period, self._depth)
        if was or self._unevenness.size:
            self._set_margin(self._unevenness.size)
        return balance

    def _set_margin(self, more: float) -> None:
        self._model.geom_margin[self._scene.floor] = self._flat[0] + more
        self._model.pair_margin[self._pairs] = self._flat[1] + more

"""The classical baseline: the policy's own impedance controller, with an integrator."""

import itertools
from dataclasses import dataclass

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import Desired, State
from nextstate.demo.baseline import Direct, install
from nextstate.robot.robot import Robot
from nextstate.robot.tool_space import least_motion
from nextstate.runtime.in_process import InProcessRig


@dataclass(frozen=True)
class IntegratorTuning:
    """Run it with the layers ``BARE``."""

    rate: float  # 1/s: the integral gain over the stiffness
    holds: bool  # whether it stops along the directions that nearby surfaces can block
    bound: float = 40.0  # N at the tool, against wind-up

    def install(self, rig: InProcessRig, robot: Robot) -> None:
        """Put such an integrator in the inverse model's place."""
        install(rig, robot, Integrator(robot, self))


TUNINGS = tuple(
    itertools.starmap(IntegratorTuning, itertools.product((0.5, 1.0, 2.0, 4.0), (False, True)))
)


class Integrator(Direct):
    """Adds up the effort of the policy's springs and dampers. For a robot that takes torque."""

    def __init__(self, robot: Robot, tuning: IntegratorTuning) -> None:
        self._robot, self._tuning = robot, tuning

    def restart(self) -> None:
        self._integral: Array = np.zeros(len(self._robot.joints))
        self._goal: State | None = None

    def correct(self, desired: Desired) -> Array:
        robot, state, goal = self._robot, desired.start, desired.goal
        mass, jacobian = (
            robot.dynamics.mass_matrix(state.position),
            robot.tool_pose(state.position)[1],
        )
        feedback = desired.action - robot.dynamics.inverse(
            state.position, state.velocity, 0 * state.velocity
        )
        if goal and self._goal:  # what accelerates along the reference is no error
            feedback -= mass @ (goal.velocity - self._goal.velocity) / robot.period
        self._goal = goal
        to_wrench = least_motion(jacobian, np.linalg.inv(mass)).T
        if desired.touch and self._tuning.holds:
            wrench = to_wrench @ feedback
            feedback -= (wrench - desired.touch.free @ wrench) @ jacobian
        integral = self._integral + self._tuning.rate * robot.period * feedback
        force = to_wrench[:3] @ integral
        excess = max(1 - self._tuning.bound / (float(np.linalg.norm(force)) + 1e-9), 0.0)
        self._integral = integral - excess * force @ jacobian[:3]
        return np.asarray(desired.action + self._integral)

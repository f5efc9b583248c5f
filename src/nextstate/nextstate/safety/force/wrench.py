"""From the joints' external efforts to the wrench on the tool."""

import math

import numpy as np

from nextstate.control.prior import usual_payload
from nextstate.core.arrays import Array
from nextstate.core.ticks import ExternalForce
from nextstate.robot.robot import Robot
from nextstate.safety.force.momentum import Residual

_CONDITION = 40.0  # a direction in which force is felt this much worse than in the best fades out
_LEAST_SCALE = 0.01  # a servo that gives way less, beside its file, shows no effort
_LEVER = 0.1  # of the arm's reach: how far from the tool's origin a force may act
_LARGEST = 4 * 9.81  # N for each kg of the usual payload: what an unseen force may come to


class WrenchSolver:
    """Weighted, damped least squares. What the joints cannot feel is near 0, and very uncertain."""

    def __init__(self, robot: Robot) -> None:
        self._lever = _LEVER * robot.reach
        self._largest = _LARGEST * usual_payload(robot)
        self._damping = np.zeros((2, 6, 6))  # for the wrench, and for its deviation
        self._damping[1] = np.diag(np.repeat([self._largest, self._lever * self._largest], 3) ** -2)
        self._last = np.zeros(6)

    def solve(self, residual: Residual, jacobian: Array) -> ExternalForce:
        """``jacobian`` is that of the tool's twist, shape (6, J)."""
        effort, scale = self._last.dot(jacobian), residual.scale
        covariance = residual.covariance + residual.scale_covariance * effort * effort[:, None]
        reading = jacobian * scale
        weighted = np.linalg.solve(covariance, reading.T)
        information = reading.dot(weighted)
        # The damping eases as a force grows, so that it takes nothing off a large one.
        best = _CONDITION / math.sqrt(sum(information.diagonal()[:3].tolist()) + 1e-12)
        last = self._last.tolist()
        force = math.hypot(min(best, self._largest), *last[:3])
        torque = math.hypot(self._lever * force, *last[3:])
        self._damping[0].flat[::7] = [force**-2] * 3 + [torque**-2] * 3
        damped, wide = np.linalg.inv(information + self._damping)
        self._last = damped.dot(residual.effort.dot(weighted))
        per_reading = scale / (scale**2 + _LEAST_SCALE**2)
        return ExternalForce(self._last, np.sqrt(wide.diagonal()), residual.effort * per_reading)

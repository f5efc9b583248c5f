"""From the joints' external efforts to the wrench on the tool."""

import math

import numpy as np

from nextstate.control.prior import usual_payload
from nextstate.core.arrays import Array
from nextstate.core.ticks import ExternalForce
from nextstate.robot.robot import Robot
from nextstate.safety.force.momentum import Residual

_CONDITION = 40.0  # a direction in which force is felt this much worse than in the best fades out
_LIFETIME = 0.03  # s for which the weights are kept, since they change only with the pose
_LEAST_SCALE = 0.01  # a servo that gives way less, beside its file, shows no effort
_LEVER = 0.1  # of the arm's reach: how far from the tool's origin a force may act
_UNSEEN = 4.0  # times the usual payload's weight: what a force that is not felt may come to


class WrenchSolver:
    """Weighted, damped least squares. What the joints cannot feel is near 0, and very uncertain.

    Stacked arrays have one layer for the wrench, and one for its deviation.
    """

    def __init__(self, robot: Robot) -> None:
        self._lever, self._usual = _LEVER * robot.reach, 9.81 * usual_payload(robot)
        self._damping = np.zeros((2, 6, 6))
        self._damping[1] = np.diag((_UNSEEN * self._usual * np.repeat([1, self._lever], 3)) ** -2)
        self._covariance = np.zeros((2, len(robot.joints), len(robot.joints)))
        self._last: Array = np.zeros(6)
        self._lifetime, self._age = round(_LIFETIME / robot.period), 0  # ticks
        self._scale: Array | None = None

    def solve(self, residual: Residual, jacobian: Array) -> ExternalForce:
        """``jacobian`` is that of the tool's twist, shape (6, J)."""
        self._age += 1
        if self._age >= self._lifetime or residual.scale is not self._scale:
            self._age, self._scale = 0, residual.scale
            self._weigh(residual, jacobian)
        self._last = self._gain.dot(residual.effort)
        return ExternalForce(self._last, self._deviation, residual.effort * self._per_reading)

    def _weigh(self, residual: Residual, jacobian: Array) -> None:
        effort, scale, covariance = self._last.dot(jacobian), residual.scale, self._covariance
        covariance[0] = residual.weighting
        covariance[1] = residual.covariance + residual.scale_covariance * effort * effort[:, None]
        reading = jacobian * scale
        weighted = reading @ np.linalg.inv(covariance)
        information = weighted @ reading.T
        best = 1 / math.sqrt(sum(information[0].diagonal()[:3].tolist()) + 1e-12)  # N
        # The damping eases under a force that is clearly felt, so that it takes nothing off that.
        last = self._last.tolist() if residual.is_felt else []
        force = math.hypot(min(_CONDITION * best, self._usual), *last[:3])
        torque = math.hypot(self._lever * force, *last[3:])
        self._damping[0].flat[::7] = [force**-2] * 3 + [torque**-2] * 3
        damped, wide = np.linalg.inv(information + self._damping)
        self._gain: Array = damped.dot(weighted[0])
        self._deviation: Array = np.sqrt(np.abs(wide.diagonal()))
        self._per_reading: Array = scale / (scale**2 + _LEAST_SCALE**2)

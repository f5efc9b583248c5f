"""Noticing a random torque so large that a regression on torque would be misled by it.

Feedback answers such a torque a moment later. To the regression that looks like late motors and
light joints, and a controller that believes it does worse than none.
"""

import math
from dataclasses import replace

import numpy as np

from nextstate.arrays import Array
from nextstate.identification.timing import candidate_timings
from nextstate.inverse.model import Model
from nextstate.inverse.physics import PhysicsLayer
from nextstate.inverse.prior import effort_scale
from nextstate.robot.robot import Robot
from nextstate.ticks import Timing
from nextstate.training.dataset import Dataset

_LARGE = 0.02  # of a typical effort
_UNEXPLAINED = 0.3  # of the description's error
_STAYS = 0.8  # the share of an error that is still there a tick later
_CONTRADICTED = 1.5  # times the variance from tick to tick, under the fitted timing


def guard_against_random_torque(robot: Robot, data: Dataset, fitted: Model) -> Model:
    """The fitted model or, if single ticks show that it was misled so, the description."""
    blank = Model.untrained(robot)
    described = np.sqrt((data.error(PhysicsLayer(robot), blank) ** 2).mean(0)) + 1e-12
    is_large = np.median(fitted.noise / effort_scale(robot)) > _LARGE
    if not is_large or np.median(fitted.noise / described) < _UNEXPLAINED:
        return fitted
    part = max(data.parts, key=lambda part: len(part.weight))
    motion = part.motion
    rows = zip(motion.state.position, motion.state.velocity, motion.acceleration, strict=True)
    needed = np.array([robot.dynamics.inverse(*row) for row in rows])

    def errors(timing: Timing) -> Array:
        left = part.asked_effort(timing) - needed
        return np.asarray(left - left.mean(0))

    def jumpiness(timing: Timing) -> float:
        return float(np.log(np.diff(errors(timing), axis=0).var(0) + 1e-18).mean())

    # On single ticks, noisy sensors make an error swing, and a torque makes it stay.
    timing = min(candidate_timings(robot.period), key=jumpiness)
    left = errors(timing)
    stays = np.median((left[1:] * left[:-1]).sum(0) / ((left**2).sum(0) + 1e-18))
    if stays < _STAYS or jumpiness(fitted.timing) - jumpiness(timing) < math.log(_CONTRADICTED):
        return fitted
    return replace(blank, timing=timing, noise=described, coverage=fitted.coverage, restless=True)

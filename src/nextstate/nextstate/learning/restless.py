"""Noticing a random torque so large that a regression on torque would be misled by it.

Feedback answers such a torque a moment later. To the regression that looks like late motors and
light joints, and a controller that believes it does worse than none.
"""

import math
from dataclasses import replace

import numpy as np

from nextstate.arrays import Array
from nextstate.control.model import Model
from nextstate.control.regressor.physics import Motion, PhysicsLayer
from nextstate.control.regressor.prior import effort_scale
from nextstate.learning.dataset import Dataset
from nextstate.robot.robot import Robot
from nextstate.sysid.online.timing import candidate_timings
from nextstate.ticks import State, Timing

_LARGE = 0.02  # of a typical effort
_UNEXPLAINED = 0.3  # of the description's error
_JUDGED_TICKS = 500
_STAYS = 0.7  # the share of an error that is still there a tick later
_CONTRADICTED = 1.5  # times the variance from tick to tick, under the fitted timing


def guard_against_random_torque(robot: Robot, data: Dataset, fitted: Model) -> Model:
    """Mark a model as restless, and take back what such a torque may have faked in it."""
    blank, physics = Model.untrained(robot), PhysicsLayer(robot)
    described = np.sqrt((data.error(physics, blank) ** 2).mean(0)) + 1e-12
    is_large = np.median(fitted.noise / effort_scale(robot)) > _LARGE
    if not is_large or np.median(fitted.noise / described) < _UNEXPLAINED:
        return fitted
    part = max(data.parts, key=lambda part: len(part.weight))
    state, ticks = part.motion.state, slice(_JUDGED_TICKS)
    rows = zip(state.position[ticks], state.velocity, part.motion.acceleration, strict=False)
    features = np.array([physics.features(Motion(State(q, v), a)) for q, v, a in rows])

    def errors(model: Model, timing: Timing) -> Array:
        asked = part.asked_effort(timing)[ticks] - model.network_effort(part.windows[ticks])
        return np.asarray(asked - physics.effort(features, model.values))

    def jumpiness(timing: Timing) -> float:
        return float(np.log(np.diff(errors(blank, timing), axis=0).var(0) + 1e-18).mean())

    timing = min(candidate_timings(robot.period), key=jumpiness)
    is_misled = jumpiness(fitted.timing) - jumpiness(timing) > math.log(_CONTRADICTED)
    if is_misled and _stays(errors(blank, timing)):
        return replace(
            blank, timing=timing, noise=described, coverage=fitted.coverage, restless=True
        )
    if not _stays(errors(fitted, fitted.timing)):
        return fitted
    values = fitted.values.copy()
    values[physics.rotor_inertia] = np.maximum(values[physics.rotor_inertia], 0.0)
    earlier = min(timing, fitted.timing, key=lambda each: each.delay * robot.period + each.lag)
    return replace(fitted, values=values, timing=earlier, restless=True)


def _stays(errors: Array) -> bool:
    """On single ticks, noisy sensors make an error swing, and a torque makes it stay."""
    errors = errors - errors.mean(0)
    return bool(
        np.median((errors[1:] * errors[:-1]).sum(0) / ((errors**2).sum(0) + 1e-18)) > _STAYS
    )

"""A load's mass, from logs of the robot without it and with it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nextstate.core.arrays import Array
from nextstate.logs.log import Log
from nextstate.robot.robot import Robot
from nextstate.sysid.offline import inertias
from nextstate.sysid.offline.fitting import fit_torques
from nextstate.sysid.offline.holdout import usable_windows
from nextstate.sysid.offline.identification import starting_point
from nextstate.sysid.offline.objective import ErrorScale, TorqueErrors
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.rigid_body import RigidBody
from nextstate.sysid.offline.runs import is_measured, to_runs
from nextstate.sysid.offline.selection import with_optional_terms, without_unsupported_terms
from nextstate.sysid.offline.solver import Fit, refine
from nextstate.sysid.offline.space import body_sizes

_WINDOW, _MOST_STEPS = 0.5, 12_000  # s; steps of each of the two sets of logs
_FRICTION_DRIFT = 0.3  # of itself, between the logs; it changes with warmth and load
_ROUNDS = 5


@dataclass(frozen=True)
class PayloadEstimate:
    """What was added to a link. A negative mass was taken away."""

    link: str
    mass: float  # kg
    deviation: float  # kg, the standard deviation of that
    centre: Array  # (3,) m in the link's frame


def weigh(
    robot: Robot, logs: Sequence[Log], baseline: Log, link: str, gears: Array | None = None
) -> PayloadEstimate:
    """Fit the empty robot, then explain the loaded logs by one more body on ``link``.

    The two need not share a trajectory: what the baseline leaves uncertain may still move.
    """
    body, frame = robot.locate_link(link, "--payload")
    start = replace(starting_point(robot, [baseline, *logs], gears), log_stiffness=np.ones(1))
    empty, loaded = (_torque_errors(robot, each, start) for each in ([baseline], logs))
    measured = is_measured([baseline, *logs], robot)
    fit = with_optional_terms(fit_torques(robot, start, empty), measured)
    fit = refine(fit, {empty: 1.0}, 8)
    fit = refine(without_unsupported_terms(fit), {empty: 1.0}, 4)

    effect = np.zeros((len(fit.free), 10))  # of the payload's parameters on the robot's
    effect[10 * body : 10 * body + 10] = np.array([inertias.moved(e, frame) for e in np.eye(10)]).T
    drifting = fit.space.mask("coulomb", "viscous")
    known = fit.covariance() + np.diag((_FRICTION_DRIFT * fit.values * drifting) ** 2)
    # The mass is left free. The load's size is taken to be like a link's, once its mass is known.
    heaviest, size = float(start.bodies[:, 0].sum()), body_sizes(start.bodies)[body]
    moments = np.array([*[size] * 3, *[size**2] * 6])
    mass = heaviest
    for _ in range(2):
        spread = np.array([3 * heaviest, *(max(abs(mass), 0.01 * heaviest) * moments)])
        found, deviations = _update(fit, loaded, np.hstack([effect * spread, _root(known)]))
        mass = float(found[0] * spread[0])
    centre = found[1:4] * spread[1:4] / (mass or 1.0)
    return PayloadEstimate(link, mass, float(deviations[0] * spread[0]), centre)


def _torque_errors(robot: Robot, logs: Sequence[Log], start: Parameters) -> TorqueErrors:
    runs = to_runs(logs, robot, start.drive)
    windows = usable_windows(runs, _WINDOW, logs, overlap=False)
    return TorqueErrors(RigidBody(robot), windows.at_most(_MOST_STEPS // windows.steps), start)


def _root(covariance: Array) -> Array:
    """A matrix that times its transpose is the covariance, whatever the units of its entries."""
    scale = np.sqrt(np.diag(covariance)) + 1e-300
    values, vectors = np.linalg.eigh(covariance / scale[:, None] / scale)
    kept = values > 1e-12
    return np.asarray(scale[:, None] * vectors[:, kept] * np.sqrt(values[kept]))


def _update(fit: Fit, errors: TorqueErrors, directions: Array) -> tuple[Array, Array]:
    """Gauss-Newton on weights for ``directions`` (P, D), each standard normal beforehand."""
    weights, nudge = np.zeros(directions.shape[1]), 1e-5
    lowest = np.where(fit.space.mask("bodies", "offset", "delay"), -np.inf, 0.1 * fit.values)
    for _ in range(_ROUNDS):
        values = np.maximum(fit.values + directions @ weights, lowest)
        found, moves = errors.changes(fit.space.start.with_vector(values), nudge * directions)
        scale = ErrorScale.of(errors, found).weights(found)
        slopes = (moves * scale[..., None] / nudge).reshape(-1, len(weights))
        covariance = np.linalg.inv(slopes.T @ slopes + np.eye(len(weights)))
        weights = weights - covariance @ (slopes.T @ (found * scale).ravel() + weights)
    return weights, np.sqrt(np.diag(covariance))

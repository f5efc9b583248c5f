"""From logs to identified parameters, with their errors on data that was not fitted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nextstate.control.model import Model
from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.logs.log import Log
from nextstate.logs.mapping import LogMapping
from nextstate.logs.names import match_joints
from nextstate.robot.robot import Robot
from nextstate.sysid.offline import floor_fit
from nextstate.sysid.offline.anchors import (
    anchors_of,
    are_called_for,
    are_overruled,
    stiffness_anchor,
)
from nextstate.sysid.offline.believable import with_believable_gains
from nextstate.sysid.offline.fitting import FitErrors, fit_mjcf, fit_source, fit_torques, fit_urdf
from nextstate.sysid.offline.floor_errors import FloorErrors
from nextstate.sysid.offline.floor_replay import predict
from nextstate.sysid.offline.holdout import FLOOR_HORIZON, LEAST_WINDOWS, hold_out, usable_windows
from nextstate.sysid.offline.objective import TorqueErrors
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.replay import replay
from nextstate.sysid.offline.rigid_body import RigidBody
from nextstate.sysid.offline.runs import LogRun, choose_drive, is_measured, to_runs
from nextstate.sysid.offline.selection import fit_full
from nextstate.sysid.offline.solver import Fit
from nextstate.sysid.offline.space import Space
from nextstate.sysid.offline.support import held, is_legged
from nextstate.sysid.offline.windows import Windows, cut_windows

# A servo corrects a simulation's errors, so a longer one still says something.
_HORIZON = {"effort": 0.2, "velocity": 0.5, "position": 1.0}  # s
_CALM_CUTOFF, _CALMER = 8.0, 0.9  # Hz; the share of the error at which that filter is preferred
_MOST_REPLAYS = 120  # on the floor
_RESOLUTION = 7e-4  # s, a standard deviation: the model of a drive is no truer to its timing


@dataclass(frozen=True)
class Identification:
    """Fits to all of the data, and a trial of the same method on a part of it."""

    robot: Robot  # as the logs show it: a floating one that hangs is held
    logs: Sequence[Log]
    seconds: float  # of usable data
    full: Fit
    # A floating robot gets no URDF, and its ``source`` and ``urdf`` are the full model.
    source: Parameters  # the best that a URDF and a robot file hold together
    mjcf: Parameters
    urdf: Parameters  # the best that a URDF holds alone
    windows: Windows
    torque: TorqueErrors  # on those
    held_out: Windows
    predictions: dict[str, Array]  # the held-out positions, by "description", "urdf" and "full"

    @property
    def measured(self) -> bool:
        """Whether measured effort stood in for the commands."""
        return is_measured(self.logs, self.robot)

    @cached_property
    def deviations(self) -> Parameters:
        """One standard deviation of each number, and zero where it was not fitted.

        More data does not refine a timing without end. An error of timing in a servo's stiffness
        looks like viscous friction, and one in its damping or friction like inertia.
        """
        fit, found = self.full, self.full.parameters.with_gain_in_servos()
        floor, more = 0 * fit.values, (0, len(found.axes) - len(found.gain))
        floor[fit.space.mask("delay", "lag")] = _RESOLUTION
        floor[fit.space.places["viscous"]] = _RESOLUTION * np.pad(found.stiffness, more)
        speed = np.sqrt(np.mean((self.windows.velocity @ found.axes.T) ** 2, axis=(0, 1)))
        damping = np.pad(found.damping, more) + found.viscous + found.coulomb / (speed + 0.1)
        floor[fit.space.places["rotor_inertia"]] = _RESOLUTION * damping
        variance = np.diag(fit.covariance()) + floor**2
        return fit.space.start.with_vector(np.sqrt(variance) * fit.free)


@dataclass(frozen=True)
class _Data:
    """The logs, smoothed in one way."""

    seconds: float
    windows: Windows
    held_out: Windows
    evidence: FitErrors  # from the rest

    @classmethod
    def of(
        cls, rigid: RigidBody, robot: Robot, logs: Sequence[Log], start: Parameters, cutoff: float
    ) -> "_Data":
        runs = to_runs(logs, robot, start.drive, cutoff)
        windows = usable_windows(runs, _HORIZON[start.drive], logs)
        split = hold_out(windows)
        return cls(
            _seconds(runs), windows, split.held_out, FitErrors.of(rigid, split.fitted, start)
        )


def identify(
    robot: Robot,
    logs: Sequence[Log],
    gears: Array | None = None,
    progress: Callable[[str], None] = lambda message: None,
    model: Model | None = None,
    load: Sequence[float] | None = None,
) -> Identification:
    """Fit logs. ``gears`` (J, J) gives motor angles from joint angles, where they are known.

    An inverse ``model`` of the same logs settles what this fit alone would get wrong. A ``load``,
    as ten inertial parameters, is expected on the body that carries loads. Without that, the fit
    spreads one over several links, which move alike. A floating ``robot`` is from ``as_supported``.
    """
    if robot.has_free_base or (robot.spec.floating_base and floor_fit.swings(logs)):
        return _identify_by_balance(robot, logs, progress)
    start = described = starting_point(robot, logs, gears)
    start = with_believable_gains(robot, logs, start)
    if load is not None:
        carrier = np.eye(len(robot.joints))[robot.payload_body]
        start = replace(start, bodies=start.bodies + np.outer(carrier, load))
    rigid, measured = RigidBody(robot), is_measured(logs, robot)
    model = None if is_legged(robot) else model  # its own prior is the narrower

    progress("fitting, with a fifth of the data held out")
    data = _Data.of(rigid, robot, logs, start, np.inf)
    first = fit_torques(robot, start, data.evidence.torque)
    # A motor that rattles in its gears shows speeds that the links never have.
    if not is_legged(robot):
        calm = _Data.of(rigid, robot, logs, start, _CALM_CUTOFF)
        if calm.evidence.miss(first.parameters) < _CALMER * data.evidence.miss(first.parameters):
            data, first = calm, fit_torques(robot, start, calm.evidence.torque)
    evidence, windows, held_out = (
        data.evidence.judged_by(first, measured),
        data.windows,
        data.held_out,
    )
    is_clean_servo = "stiffness" in first.space.motor_terms and evidence.torque_share
    if model and is_clean_servo and (scale := stiffness_anchor(robot, model, first.parameters)):
        first = fit_torques(robot, start, data.evidence.torque, scale)
    full = fit_full(first, evidence, measured)
    anchor = None
    is_alike = start.drive == "effort" and not measured and len(start.axes) == len(robot.joints)
    anchors = anchors_of(robot, model, start) if model and is_alike else {}
    if anchors and are_called_for(anchors, evidence, full.parameters):
        progress("much is unexplained: fitting again, near the inverse model's motors and friction")
        near = fit_full(fit_torques(robot, start, evidence.torque, anchors), evidence, measured)
        if not are_overruled(evidence, full.parameters, near.parameters):
            full, anchor = near, model
    trial, urdf = {"description": described}, None
    if not robot.spec.floating_base:
        urdf = fit_urdf(robot, full, evidence.broadened(rigid, full), measured)
        trial["urdf"] = urdf.parameters
    trial["full"] = full.parameters
    predictions = {name: replay(rigid, each, held_out).position for name, each in trial.items()}

    progress("refining on all of the data")
    evidence = FitErrors.of(rigid, windows, start).judged_by(first, measured)
    full, rounds = full.with_widened_families().with_free("bodies"), 1 if is_legged(robot) else 4
    full = evidence.clear_of_play(full.parameters).refine(full, max(rounds, 2))
    found, judged = full.parameters, (windows, evidence.torque, held_out, predictions)
    mjcf = fit_mjcf(full, evidence)
    result = Identification(robot, logs, data.seconds, full, found, mjcf, found, *judged)
    if urdf is None:
        return result
    broad = evidence.broadened(rigid, full)
    gainless = full
    if anchor and full.free[full.space.mask("gain")].any():
        anchors = anchors_of(robot, anchor, start, with_gain=False)
        gainless = replace(full, space=Space(robot, start, data.evidence.torque.parts, anchors))
    source, alone = fit_source(gainless, broad, measured), broad.refine(urdf, rounds)
    return replace(result, source=source.parameters, urdf=alone.parameters)


def _identify_by_balance(
    robot: Robot, logs: Sequence[Log], progress: Callable[[str], None]
) -> Identification:
    """A replay would need the floor and the trunk's place, so here it only judges the fit."""
    free = robot if robot.has_free_base else floor_fit.walker(robot, logs)
    start = Parameters.described(free, choose_drive(logs, robot))
    windows = floor_fit.balance_windows(free, logs)
    windows = windows[floor_fit.is_on_feet(free, windows, start, or_hanging=True)]
    if len(windows) < LEAST_WINDOWS:
        raise InputError(
            f"{logs[0].source}: the robot is down for nearly all of the logs. Accepted: a few "
            "seconds or more in which it walks or hangs"
        )
    progress("fitting, with a fifth of the data held out")
    split = hold_out(windows)
    fit = floor_fit.fit_on_floor(free, start, FloorErrors(free, split.fitted, start))
    trial = {"description": start, "full": fit.parameters}
    runs = to_runs(logs, free, start.drive)
    held_out = split.unseen(cut_windows(runs, min(FLOOR_HORIZON, windows.seconds), free.period))
    held_out = held_out.at_most(_MOST_REPLAYS)
    walking = held_out[floor_fit.is_on_feet(free, held_out, start)]
    judge, held_out = (free, walking) if len(walking) else (held(robot), held_out)
    predictions = {name: predict(judge, each, held_out).position for name, each in trial.items()}
    progress("refining on all of the data")
    errors = FloorErrors(free, windows, start)
    fit = floor_fit.refit_on_floor(fit, errors)
    found, judged = fit.parameters, (windows, errors, held_out, predictions)
    return Identification(robot, logs, _seconds(runs), fit, found, found, found, *judged)


def _seconds(runs: Sequence[LogRun]) -> float:
    return sum(len(run.time) * run.step for run in runs)


def gears_of(mapping: LogMapping, robot: Robot) -> Array | None:
    """A mapping file's gear ratios, with a column for each of the robot's joints."""
    if mapping.gear_ratios is None:
        return None
    names = mapping.joints or list(robot.joints)
    return mapping.gears[:, [names.index(n) for n in match_joints(robot.joints, names, "mapping:")]]


def starting_point(robot: Robot, logs: Sequence[Log], gears: Array | None) -> Parameters:
    """The description, with room for what these logs may add to it."""
    start = Parameters.described(robot, choose_drive(logs, robot))
    if gears is not None:
        shared = gears[np.count_nonzero(gears, axis=1) > 1]
        start = start.coupled(shared / np.abs(shared).max(axis=1, keepdims=True))
    return replace(start, log_stiffness=np.ones(len(logs)))

"""From logs to identified parameters, with their errors on data that was not fitted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nextstate.control.model import Model
from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.logs.log import Log
from nextstate.logs.mapping import LogMapping
from nextstate.logs.names import match_joints
from nextstate.robot.robot import Robot
from nextstate.sysid.offline.anchors import (
    anchors_of,
    are_called_for,
    are_overruled,
    stiffness_anchor,
)
from nextstate.sysid.offline.fitting import FitErrors, fit_mjcf, fit_source, fit_torques, fit_urdf
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.replay import replay
from nextstate.sysid.offline.rigid_body import RigidBody
from nextstate.sysid.offline.runs import LogRun, choose_drive, is_measured, name_input, to_runs
from nextstate.sysid.offline.selection import fit_full
from nextstate.sysid.offline.solver import Fit
from nextstate.sysid.offline.space import Space
from nextstate.sysid.offline.trials import fingerprint
from nextstate.sysid.offline.windows import Windows, cut_windows

# A servo corrects a simulation's errors, so a longer one still says something.
_HORIZON = {"effort": 0.2, "velocity": 0.5, "position": 1.0}  # s
_CALM_CUTOFF, _CALMER = 8.0, 0.9  # Hz; the share of the error at which that filter is preferred
_MOST_WINDOWS, _LEAST_WINDOWS = 1500, 10
_STILL_SHARE = 0.25  # of the moving windows' number, the most that stand still


@dataclass(frozen=True)
class Identification:
    """Four fits to all of the data, and a trial of the same method on a part of it."""

    robot: Robot
    sources: tuple[str, ...]  # the logs
    fingerprints: tuple[str, ...]  # of those
    input: str  # what drove the fit, in words
    seconds: float  # of usable data
    measured: bool  # whether measured effort stood in for the commands
    full: Fit
    source: Parameters  # the best that a URDF and a robot file hold together
    mjcf: Parameters
    urdf: Parameters  # the best that a URDF holds alone
    windows: Windows
    evidence: FitErrors
    held_out: Windows
    predictions: dict[str, Array]  # the held-out positions, by "description", "urdf" and "full"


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
        fitted, held_out = _split(windows)
        seconds = sum(len(run.time) * run.step for run in runs)
        return cls(seconds, windows, held_out, FitErrors.of(rigid, fitted, start))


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
    spreads one over several links, which move alike.
    """
    start = described = starting_point(robot, logs, gears)
    if load is not None:
        carrier = np.eye(len(robot.joints))[robot.payload_body]
        start = replace(start, bodies=start.bodies + np.outer(carrier, load))
    rigid, measured = RigidBody(robot), is_measured(logs, robot)

    progress("fitting, with a fifth of the data held out")
    data = _Data.of(rigid, robot, logs, start, np.inf)
    first = fit_torques(robot, start, data.evidence.torque)
    # A motor that rattles in its gears shows speeds that the links never have.
    calm = _Data.of(rigid, robot, logs, start, _CALM_CUTOFF)
    if calm.evidence.miss(first.parameters) < _CALMER * data.evidence.miss(first.parameters):
        data, first = calm, fit_torques(robot, start, calm.evidence.torque)
    evidence, windows, held_out = (
        data.evidence.judged_by(first, measured),
        data.windows,
        data.held_out,
    )
    is_clean_servo = start.drive == "position" and evidence.torque_share
    if model and is_clean_servo and (scale := stiffness_anchor(robot, model, first.parameters)):
        first = fit_torques(robot, start, data.evidence.torque, scale)
    full = fit_full(first, evidence, measured)
    anchor = None
    is_alike = start.drive == "effort" and not measured and len(start.axes) == len(robot.joints)
    anchors = anchors_of(robot, model, start) if model and is_alike else {}
    if anchors and are_called_for(anchors, evidence, full.parameters):
        progress("much is unexplained: fitting again, near the inverse model's motors and friction")
        held = fit_full(fit_torques(robot, start, evidence.torque, anchors), evidence, measured)
        if not are_overruled(evidence, full.parameters, held.parameters):
            full, anchor = held, model
    urdf = fit_urdf(robot, full, evidence.broadened(rigid, full), measured)
    trial = {"description": described, "urdf": urdf.parameters, "full": full.parameters}
    predictions = {name: replay(rigid, each, held_out).position for name, each in trial.items()}

    progress("refining on all of the data")
    evidence = FitErrors.of(rigid, windows, start).judged_by(first, measured)
    full = evidence.clear_of_play(full.parameters).refine(full, 4)
    broad = evidence.broadened(rigid, full)
    gainless = full
    if anchor and full.free[full.space.mask("gain")].any():
        anchors = anchors_of(robot, anchor, start, with_gain=False)
        gainless = replace(full, space=Space(robot, start, data.evidence.torque.parts, anchors))
    return Identification(
        robot=robot,
        sources=tuple(log.source for log in logs),
        fingerprints=tuple(map(fingerprint, logs)),
        input=name_input(logs, robot),
        seconds=data.seconds,
        measured=measured,
        full=full,
        source=fit_source(gainless, broad, measured).parameters,
        mjcf=fit_mjcf(full, evidence),
        urdf=broad.refine(urdf, 4).parameters,
        windows=windows,
        evidence=evidence,
        held_out=held_out,
        predictions=predictions,
    )


def gears_of(mapping: LogMapping, robot: Robot) -> Array | None:
    """A mapping file's gear ratios, with a column for each of the robot's joints."""
    if mapping.gear_ratios is None:
        return None
    names = mapping.joints or list(robot.joints)
    return mapping.gears[:, [names.index(n) for n in match_joints(robot.joints, names, "mapping:")]]


def starting_point(robot: Robot, logs: Sequence[Log], gears: Array | None) -> Parameters:
    """The description, with room for what these logs may add to it."""
    if robot.spec.floating_base:
        raise InputError(
            f"{robot.path}: floating_base: identification knows no contacts or base motion. "
            "Record the robot with its base held fixed, and set floating_base to false"
        )
    start = Parameters.described(robot, choose_drive(logs, robot))
    if gears is not None:
        shared = gears[np.count_nonzero(gears, axis=1) > 1]
        start = start.coupled(shared / np.abs(shared).max(axis=1, keepdims=True))
    return replace(start, log_stiffness=np.ones(len(logs)))


def usable_windows(
    runs: Sequence[LogRun], horizon: float, logs: Sequence[Log], overlap: bool = True
) -> Windows:
    """Windows that are shortened to suit short runs, and mostly ones that move."""
    lengths = np.sort([(len(run.time) - 1) * run.step for run in runs])
    typical = lengths[np.searchsorted(np.cumsum(lengths), lengths.sum() / 2)]
    horizon = min(horizon, typical, lengths.sum() / (8 if overlap else 16))
    # Short windows suffer most from noise in their first state, which overlap averages out.
    covers = (3 if horizon < 0.5 else 2) if overlap else 1
    stride = max(horizon / covers, lengths.sum() / _MOST_WINDOWS)
    windows = cut_windows(runs, horizon, stride)
    travel = np.ptp(windows.position, axis=1)
    moving = (travel > horizon * windows.rest_speed + 1e-5).any(axis=1)
    if moving.sum() < _LEAST_WINDOWS:
        raise InputError(
            f"{', '.join(log.source for log in logs)}: the robot moves for too short a time, or "
            "not at all. Accepted: a few seconds of motion or more"
        )
    still = np.flatnonzero(~moving)
    moving[still[:: int(len(still) / (_STILL_SHARE * moving.sum())) + 1]] = True
    return windows[moving]


def _split(windows: Windows) -> tuple[Windows, Windows]:
    """Two tenths from inside the data are held out. No fitted window overlaps them."""
    tenth = np.arange(len(windows)) * 10 // len(windows)
    held = np.isin(tenth, (3, 8) if len(windows) >= 40 else (4, 5))
    apart = np.abs(windows.time[:, None] - windows.time[held]) / windows.step
    overlaps = (apart < windows.steps - 0.5) & (windows.log[:, None] == windows.log[held])
    return windows[~overlaps.any(axis=1)], windows[held]

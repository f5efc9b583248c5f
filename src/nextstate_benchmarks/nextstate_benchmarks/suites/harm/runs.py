"""Running a case: direct, with no model, and with one that ``train`` made from its logs."""

import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.ticks import DIRECT, Cycle, EpisodePlan, Layers, Outcome
from nextstate.learning.from_logs import train_from_logs
from nextstate.logs.log import Log
from nextstate.runtime.in_process import InProcessRig
from nextstate_benchmarks.suites.harm.cases import Case
from nextstate_benchmarks.suites.harm.results import METHODS, Result, RunFigures, Score

_FIRST_LOG = 50  # the index of its seed, beyond those of the scored runs
_MOST_LOGS = 15  # for a robot that keeps stopping


@dataclass(frozen=True)
class Lengths:
    """In s. Figures count from a third of a moving run on, and from half of a standing one."""

    moving: float = 6.0
    standing: float = 3.0
    logs: float = 30.0  # in three runs, or more if some stop early
    walks: int = 4  # moving runs of a walker; an arm has one


def run_case(
    case: Case, methods: Sequence[str] = METHODS, lengths: Lengths | None = None
) -> Result:
    """Every method meets the same trajectories and the same noise."""
    if unknown := [method for method in methods if method not in METHODS]:
        raise InputError(f"methods: got '{unknown[0]}'. Accepted: {', '.join(METHODS)}")
    scores = {m: _score(case, m, lengths or Lengths()) for m in METHODS if m in methods}
    robot, effects = case.robot, [str(effect.kind) for effect in case.gap.effects]
    return Result(
        *(
            case.set_name,
            case.number,
            case.name,
            robot.spec.rate,
            robot.has_free_base,
            case.severity,
        ),
        *(effects, case.lateness, _encoder_worth(case), scores),
    )


def record_logs(case: Case, seconds: float = Lengths.logs) -> list[Log]:
    """What ``train`` is given: the task with no model, on seeds that are not scored."""
    logs, left = [], seconds
    with closing(InProcessRig(case.robot, case.gap)) as rig:
        for index in range(_FIRST_LOG, _FIRST_LOG + _MOST_LOGS):
            log = rig.run_episode(EpisodePlan(case.seed(index), min(left, seconds / 3))).log
            logs.append(log)
            left -= float(log.time[-1] - log.time[0])
            if left < 0.5:
                break
    return logs


def _score(case: Case, method: str, lengths: Lengths) -> Score:
    if method != "model":
        return _runs(case, DIRECT if method == "direct" else Layers(), None, lengths)
    logs = record_logs(case, lengths.logs)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "model"
        try:
            summary = train_from_logs(case.robot, logs, folder, 0, lambda message: None)
        except InputError as error:
            return Score(refusal=str(error))
        score = _runs(case, Layers(), folder, lengths)
    return replace(score, lateness=summary["delay_s"] + summary["lag_s"])


def _runs(case: Case, layers: Layers, model: Path | None, lengths: Lengths) -> Score:
    robot = case.robot
    count = lengths.walks if robot.has_free_base else 1
    moving = [EpisodePlan(case.seed(1 + i), lengths.moving, layers=layers) for i in range(count)]
    standing = EpisodePlan(case.seed(0), lengths.standing, layers=layers)
    if robot.has_free_base:
        standing = replace(standing, velocity=(0.0, 0.0, 0.0))
    else:
        still = ((0.0,) * len(robot.joints),)
        standing = replace(standing, cycle=Cycle(1.0, tuple(robot.home.tolist()), still, still))
    return Score(
        _motion(case, model, moving, lengths.moving / 3),
        _motion(case, model, [standing], lengths.standing / 2),
    )


def _motion(case: Case, model: Path | None, plans: list[EpisodePlan], settle: float) -> RunFigures:
    first = round(settle / case.robot.period)
    stops: list[str] = []
    errors: list[Array] = []
    jerks: list[Array] = []
    for plan in plans:
        # A new rig, so that no run profits from what was learned in another.
        with closing(InProcessRig(case.robot, case.gap)) as rig:
            rig.load_model(model)
            missed, commands, stop = _run(case, rig, plan)
        errors += missed[first:] or missed
        if stop is None:
            jerks += list(np.diff(commands[first:], 2, axis=0))
        else:
            stops.append(stop)
    return RunFigures(len(plans), stops, _rms(errors), _rms(jerks))


def _run(
    case: Case, rig: InProcessRig, plan: EpisodePlan
) -> tuple[list[Array], list[Array], str | None]:
    """Each tick's true error and command, and why the run ended early."""
    robot = case.robot
    errors: list[Array] = []
    commands: list[Array] = []
    before = robot.at_rest(robot.start_pose(plan.seed))
    for step in rig.steps(plan):
        after = rig.target.true_state()
        if not step.mode.in_control or step.command is None:
            return errors, commands, f"at {step.measurement.stamp:.2f} s: {rig.monitor.reason}"
        if after.base and robot.scene.has_fallen(after.base):
            return errors, commands, f"at {step.measurement.stamp:.2f} s: it fell"
        if rig.planner.outcome is None:
            commands.append(step.command)
            if step.reference and not robot.has_free_base:
                errors.append(before.position - step.reference.position)
        before = after
    is_done = rig.planner.outcome is Outcome.COMPLETED
    return errors, commands, None if is_done else f"the task did not finish: {rig.monitor.reason}"


def _encoder_worth(case: Case) -> float:
    """The step itself for a position command, and for a torque the tracker's answer to it."""
    robot = case.robot
    worth = case.gap.conditions(robot, 0.0).position_step
    if robot.spec.command.kind == "effort":
        inertia = robot.dynamics.mass_matrix(robot.home).diagonal()
        worth = worth * inertia * robot.spec.policy.bandwidth**2
    return _rms([worth]) or 0.0


def _rms(rows: list[Array]) -> float | None:
    return float(np.sqrt(np.mean(np.square(rows)))) if rows else None

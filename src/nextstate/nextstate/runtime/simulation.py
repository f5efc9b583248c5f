"""One run in process, of the robot's task or of a user's trajectory."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, median

import numpy as np

from nextstate.core.arrays import Array, rms
from nextstate.core.ticks import EpisodePlan, Outcome, Step
from nextstate.logs.log import Log
from nextstate.logs.reading import read_log
from nextstate.logs.recorder import BagRecorder
from nextstate.policy.learned.goals import is_inserted, task_reward
from nextstate.policy.learned_runner import LearnedRunner
from nextstate.policy.motion.execution import Execution
from nextstate.policy.motion.path import Points
from nextstate.policy.motion.planning import Present, TrajectoryPlanner
from nextstate.policy.motion.profiles import at_rest
from nextstate.robot.robot import Robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.runtime.lockstep import as_log
from nextstate.sim.gaps.gap import Gap

_SETTLING = 1.0  # s of holding the first pose, in which the brakes open


@dataclass(frozen=True)
class ToolForce:
    """The size in N of what objects did to the tool, over the ticks on which they touched it."""

    seconds: float = 0.0  # of those ticks together
    peak: float = 0.0  # of a tick's mean
    mean: float = 0.0
    estimated_mean: float | None = None  # the monitor's, over those on which it had one


@dataclass(frozen=True)
class Sightings:
    """How well a camera found an object. Errors are in m, and those of rotation in rad."""

    images: int
    found: int
    median_error: float | None = None
    largest_error: float | None = None
    median_rotation_error: float | None = None
    largest_rotation_error: float | None = None


@dataclass(frozen=True)
class Simulation:
    """What came of it."""

    log: Log
    tracking_rms: float | None  # from what the user asked for; None if it never came to that
    stopped: str | None  # why it ended early
    objects: dict[str, Array]  # where they truly were, in the form of ``Log.objects``
    tool_force: ToolForce | None  # None if there is nothing to touch
    inserted_at: float | None  # s from which the tool has stayed at an insertion's goal
    sightings: dict[str, Sightings]  # of the objects that have ``found_by``
    reward: float | None = None  # a learned policy's task's, for each tick that it acted


def simulate(
    robot: Robot,
    gap: Gap,
    plan: EpisodePlan,
    *,
    model: Path | None = None,
    engine: str | None = None,
    trajectory: Points | None = None,
    record: Path | None = None,
) -> Simulation:
    """A trajectory runs to its end, or for the plan's duration if that comes first."""
    execution = None
    if trajectory is not None:  # refused now, it leaves no bag behind
        home = Present(_SETTLING, at_rest(robot.start_pose(plan.seed)))
        execution = TrajectoryPlanner(robot).play(trajectory, home)
    steps, errors, poses, forces, rewards = [], [], [], [], []
    inserted_at, before = None, None
    # An insertion has ``inserted_at``, and an arm's other tasks have no goal to score.
    has_reward = robot.has_free_base or robot.spec.task.kind == "reach"
    with ExitStack() as stack:
        rig = stack.enter_context(closing(InProcessRig(robot, gap, engine)))
        rig.load_model(model)
        recorder = stack.enter_context(BagRecorder(record, robot)) if record else None
        for step in _follow(rig, plan, execution) if execution else rig.steps(plan):
            steps.append(step)
            poses.append(rig.target.true_objects())
            if robot.solid_objects:
                forces.append(math.hypot(*rig.target.tool_wrench()[:3]))
            if not is_inserted(robot, rig.target.true_state().position, poses[-1]):
                inserted_at = None
            elif inserted_at is None:
                inserted_at = step.measurement.stamp
            if step.mode.in_control:
                errors.append(rig.planner.asked - step.measurement.state.position)
            runner, after = rig.planner.runner, rig.target.true_state()
            is_acting = step.mode.in_control and rig.planner.has_started
            if has_reward and is_acting and before and isinstance(runner, LearnedRunner):
                action = runner.policy.last_action
                rewards.append(float(task_reward(robot, before, action, after, runner.goal)))
            before = after
            if recorder:
                rig.record(step, recorder)
                for alarm in rig.monitor.take_alarms():
                    recorder.write_alarm(f"{alarm.kind}: {alarm.message}")
        stopped = _why_stopped(rig, execution)
        sightings = {k: _sightings(v) for k, v in (rig.sight.errors if rig.sight else {}).items()}
    log = read_log(record, robot) if record else as_log(robot, steps)
    error = execution.tracking_rms if execution else _rms(errors)
    # Each was read at the end of its tick.
    seen = np.pad([poses[0], *poses[:-1]], [(0, 0), (0, 0), (0, 1)])
    objects = {each.name: seen[:, index] for index, each in enumerate(robot.solid_objects)}
    force = _tool_force(forces, steps, robot.period) if forces else None
    tracking = None if math.isnan(error) else error
    reward = fmean(rewards) if rewards else None
    return Simulation(log, tracking, stopped, objects, force, inserted_at, sightings, reward)


def _sightings(errors: list[tuple[float, float] | None]) -> Sightings:
    found = [error for error in errors if error]
    figures = (figure(kind) for kind in zip(*found, strict=True) for figure in (median, max))
    return Sightings(len(errors), len(found), *figures)


def _tool_force(forces: list[float], steps: list[Step], period: float) -> ToolForce:
    touching = [(force, step) for force, step in zip(forces, steps, strict=True) if force > 0]
    if not touching:
        return ToolForce()
    felt = [math.hypot(*step.external.wrench[:3]) for _, step in touching if step.external]
    mean = fmean(force for force, _ in touching)
    return ToolForce(len(touching) * period, max(forces), mean, fmean(felt) if felt else None)


def _follow(rig: InProcessRig, plan: EpisodePlan, execution: Execution) -> Iterator[Step]:
    rig.reset(plan.seed)
    rig.planner.begin(replace(plan, duration=math.inf))
    rig.planner.hold()
    is_submitted = False
    while execution.result is None:
        yield (step := rig.tick())
        stamp = step.measurement.stamp
        if stamp - execution.origin >= plan.duration or (stamp and not step.mode.in_control):
            return
        if stamp >= _SETTLING and not is_submitted and rig.planner.commander:
            rig.planner.commander.submit(execution)
            is_submitted = True


def _rms(errors: list[Array]) -> float:
    return rms(np.array(errors)) if errors else math.nan


def _why_stopped(rig: InProcessRig, execution: Execution | None) -> str | None:
    if not rig.monitor.mode.in_control:
        unseen = rig.sight.encoder.problems.values() if rig.sight else ()
        return "; ".join([f"the monitor ended the run early: {rig.monitor.reason}", *unseen])
    if rig.planner.outcome is Outcome.BLOCKED:
        return f"the robot held still: {rig.planner.obstruction}"
    return (execution and execution.result and execution.result[1]) or None

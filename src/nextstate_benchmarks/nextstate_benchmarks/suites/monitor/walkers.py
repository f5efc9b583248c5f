"""The monitor suite's walkers: changes named while they walk, and false alarms in an hour of it.

Robots, sensors and gaps are the harm suite's, from cases that it does not run.
"""

import statistics
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np

from nextstate.core.ticks import EpisodePlan
from nextstate.policy.learned.goals import velocity_range
from nextstate.robot.robot import Robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.safety.alarm import Alarm
from nextstate.safety.detection.limbs import Limb, find_limbs
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate_benchmarks.suites import Request, Row, row
from nextstate_benchmarks.suites.harm.cases import SETS, Case, draw_case, is_walker, robot_name
from nextstate_benchmarks.suites.harm.robots import WALKERS

CHANGES_TASK, WALKING_TASK = "walker_changes", "ordinary_walking"
WITHIN = 2.0  # s
_FIRST_CHANGE, _FIRST_WALK = 2000, 5000  # of the harm suite's cases
_TRIALS, _QUICK_TRIALS = 20, 2
_ONSET = (3.0, 7.0)  # s
_BRISK = (0.4, 0.9)  # shares of the task's top speed, at which no policy just stands
_WALK, _TOTAL, _QUICK_TOTAL = 60.0, 3600.0, 60.0  # s
_PUSH_EVERY, _PUSH_TIME, _PUSH = 15.0, 0.2, 0.25  # s, s, and the most as a share of the weight
_NO_DATA = "Not run: {}, which needs the walkers of --data."


@dataclass(frozen=True)
class Change:
    """What befalls a robot from a time on, and the words with which the alarm has to name it."""

    effect: Callable[[Robot, Limb, float], fx.AnyEffect]
    words: Callable[[Robot, Limb], str]


def _weak_leg(robot: Robot, leg: Limb, start: float) -> fx.AnyEffect:
    return fx.MotorGain(gain={robot.joints[joint]: 0.5 for joint in leg.joints}, start=start)


def _knee(robot: Robot, leg: Limb) -> str:
    """The third joint of a quadruped's leg, and the fourth of a biped's."""
    return robot.joints[leg.joints[:4][-1]]


CHANGES = {
    "weak_leg": Change(_weak_leg, lambda robot, leg: f"the {leg.name} is weak"),
    "weak_knee": Change(
        lambda robot, leg, start: fx.MotorGain(gain={_knee(robot, leg): 0.5}, start=start),
        lambda robot, leg: f"{_knee(robot, leg)} gives",
    ),
    "payload": Change(
        lambda robot, leg, start: fx.Payload(mass=0.25 * robot.scene.mass, start=start),
        lambda robot, leg: "in the load",
    ),
    "added_delay": Change(
        lambda robot, leg, start: fx.Delay(seconds=0.02, start=start),
        lambda robot, leg: "act later",
    ),
}


def run_changes(request: Request) -> dict[str, Any]:
    """Twenty trials of each change on each walker."""
    rows: list[Row] = []
    trials = _QUICK_TRIALS if request.quick else _TRIALS
    for name in (each.name for each in WALKERS if each.is_at_hand(request.data)):
        for change in CHANGES:
            request.progress(f"{name}: {change}")
            delays = list(islice(naming_delays(SETS[0], name, change, request.data), trials))
            named = [delay for delay in delays if delay is not None]
            values: dict[str, float] = {"trials": trials, "named_within_2_s": len(named)}
            values |= {"median_delay_s": statistics.median(named)} if named else {}
            rows += [row(CHANGES_TASK, f"{name}/{change}", "nextstate", *v) for v in values.items()]
    return {"rows": rows, "notes": [] if rows else [_NO_DATA.format(CHANGES_TASK)]}


def naming_delays(
    set_name: str, name: str, change: str, data: Path | None
) -> Iterator[float | None]:
    """For each trial, the s until the first alarm, or None unless that is timely and right.

    A robot that its gap topples before the change is no trial.
    """
    for trial, case in enumerate(_cases(set_name, _FIRST_CHANGE, data, name)):
        robot, rng = case.robot, np.random.default_rng([case.seed(0), 0x1E6])
        legs = [limb for limb in find_limbs(robot) if limb.sole is not None]
        leg, onset = legs[trial % len(legs)], rng.uniform(*_ONSET)
        low, high = velocity_range(robot)
        _, sideways, turning = rng.uniform(low, high) / 2
        velocity = (rng.uniform(*_BRISK) * high[0], sideways, turning)
        gap = case.gap.plus(CHANGES[change].effect(robot, leg, onset))
        plan = EpisodePlan(case.seed(0), onset + WITHIN, velocity=velocity)
        seconds, alarms = _walk(robot, gap, plan)
        if seconds > onset:
            is_named = bool(alarms) and CHANGES[change].words(robot, leg) in alarms[0].message
            yield (
                alarms[0].stamp - onset
                if is_named and 0 < alarms[0].stamp - onset <= WITHIN
                else None
            )


def run_walking(request: Request) -> dict[str, Any]:
    """An hour under drawn velocity commands and pushes, on a new robot and gap every minute."""
    if not any(each.is_at_hand(request.data) for each in WALKERS):
        return {"rows": [], "notes": [_NO_DATA.format(WALKING_TASK)]}
    total, walks, falls, false = 0.0, 0, 0, []
    for case, seconds, alarms in ordinary_walks(SETS[0], request.data):
        total, walks, falls = total + seconds, walks + 1, falls + (seconds < _WALK)
        false += [f"case {case.number}, at {each.stamp:.1f} s: {each.message}" for each in alarms]
        request.progress(f"{case.number} {case.name} {seconds:.0f} s, {len(alarms)} alarm(s)")
        if total >= (_QUICK_TOTAL if request.quick else _TOTAL):
            break
    values = {
        "hours": total / 3600,
        "gaps": walks,
        "falls": falls,
        "false_alarms": len(false),
        "false_alarms_per_hour": 3600 * len(false) / total,
    }
    rows = [row(WALKING_TASK, "random", "nextstate", *item) for item in values.items()]
    return {"rows": rows, "notes": false}


def ordinary_walks(set_name: str, data: Path | None) -> Iterator[tuple[Case, float, list[Alarm]]]:
    """Each case, its s in control, and its alarms. Those during a fall count too."""
    for case in _cases(set_name, _FIRST_WALK, data):
        rng, pushes = np.random.default_rng([case.seed(0), 0x1E7]), []
        for start in np.arange(_PUSH_EVERY, _WALK, _PUSH_EVERY).tolist():
            force = rng.uniform(0.0, _PUSH) * 9.81 * case.robot.scene.mass
            heading = rng.uniform(0.0, 2 * np.pi)
            sideways = (force * np.cos(heading), force * np.sin(heading), 0.0)
            pushes.append(fx.Push(force=sideways, start=start, end=start + _PUSH_TIME))
        yield case, *_walk(case.robot, case.gap.plus(*pushes), EpisodePlan(case.seed(0), _WALK))


def _cases(set_name: str, first: int, data: Path | None, name: str | None = None) -> Iterator[Case]:
    for number in count(first):
        if is_walker(set_name, number, data) and name in (None, robot_name(set_name, number, data)):
            yield draw_case(set_name, number, data)


def _walk(robot: Robot, gap: Gap, plan: EpisodePlan) -> tuple[float, list[Alarm]]:
    with closing(InProcessRig(robot, gap)) as rig:
        ticks = sum(step.mode.in_control for step in rig.steps(plan))
        alarms = [alarm for alarm in rig.monitor.take_alarms() if alarm.kind == "change"]
    return ticks * robot.period, alarms

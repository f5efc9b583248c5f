"""The monitor suite's simulated episodes: an iiwa across the demo's gap, and what befalls it."""

import math
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from nextstate.control.model import Model
from nextstate.core.arrays import Array
from nextstate.core.ticks import EpisodePlan, Step
from nextstate.logs.log import Segment
from nextstate.robot.robot import Robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.safety.alarm import Alarm
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap

EPISODE_SECONDS = 2.5
DRIFT = "thermal_drift"
_DRIFT_SECONDS = 30.0
_ONSET = (1.2, 1.5)  # s; by then the arm is under way
_WATCHED = 1.0  # s after a sudden change
_LOAD = 1.0  # kg


@dataclass(frozen=True)
class DetectionTrial:
    """One episode. The change, if there is one, begins at ``onset`` (s)."""

    segment: Segment
    reference_velocity: Array
    alarms: tuple[float, ...] = ()  # the stamps of the monitor's
    onset: float = math.inf
    duration: float = EPISODE_SECONDS  # s, as planned; a tripped limit ends it sooner


@dataclass(frozen=True)
class _Draw:
    gap: Gap
    onset: float
    joint: str
    rng: np.random.Generator


def _payload_dropped(draw: _Draw) -> Gap:
    effects: list[fx.AnyEffect] = []
    for effect in draw.gap.effects:
        if isinstance(effect, fx.Payload):
            effects.append(effect.model_copy(update={"end": draw.onset}))
            effect = effect.model_copy(update={"start": draw.onset, "mass": effect.mass - _LOAD})
        effects.append(effect)
    return Gap(effects=effects)


def _friction_doubled(draw: _Draw) -> Gap:
    present = (effect for effect in draw.gap.effects if isinstance(effect, fx.Friction))
    return draw.gap.plus(*(effect.model_copy(update={"start": draw.onset}) for effect in present))


def _collision(draw: _Draw) -> Gap:
    direction = draw.rng.standard_normal(3)
    x, y, z = 20.0 * direction / np.linalg.norm(direction)
    return draw.gap.plus(fx.Push(force=(x, y, z), start=draw.onset, end=draw.onset + 0.1))


CHANGES: dict[str, Callable[[_Draw], Gap]] = {
    "payload_picked_up": lambda d: d.gap.plus(fx.Payload(mass=_LOAD, start=d.onset)),
    "payload_dropped": _payload_dropped,
    "weak_motor": lambda d: d.gap.plus(fx.MotorGain(gain={d.joint: 0.7}, start=d.onset)),
    "friction_doubled": _friction_doubled,
    "collision": _collision,
    "encoder_jump": lambda d: d.gap.plus(fx.EncoderOffset(offset={d.joint: 0.02}, start=d.onset)),
    "added_delay": lambda d: d.gap.plus(fx.Delay(seconds=0.02, start=d.onset)),
    DRIFT: lambda d: d.gap.plus(fx.ThermalDrift(gain=0.8, time_constant=60.0, start=d.onset)),
}


def run_plans(
    robot: Robot, gap: Gap, model: Model | None, plans: Iterable[EpisodePlan]
) -> list[DetectionTrial]:
    """Run episodes under the whole stack."""
    with closing(InProcessRig(robot, gap)) as rig:
        rig.use_model(model)
        return [_trial(list(rig.steps(plan)), rig.monitor.take_alarms()) for plan in plans]


def nominal_trials(
    robot: Robot, gap: Gap, model: Model, seeds: Iterable[int]
) -> list[DetectionTrial]:
    """Episodes in which nothing changes."""
    return run_plans(robot, gap, model, (EpisodePlan(seed, EPISODE_SECONDS) for seed in seeds))


def changed_trial(
    robot: Robot, gap: Gap, model: Model | None, change: str, seed: int, lead: float = 0.0
) -> DetectionTrial:
    """An episode with one of ``CHANGES``, ``lead`` s later than usual.

    Consecutive seeds strike consecutive joints.
    """
    rng = np.random.default_rng([seed, 0xC4A])
    onset = round((lead + rng.uniform(*_ONSET)) / robot.period) * robot.period
    joint = robot.joints[seed % len(robot.joints)]
    plan = EpisodePlan(seed, onset + (_DRIFT_SECONDS if change == DRIFT else _WATCHED))
    (trial,) = run_plans(robot, CHANGES[change](_Draw(gap, onset, joint, rng)), model, [plan])
    return replace(trial, onset=onset, duration=plan.duration)


def _trial(steps: list[Step], alarms: list[Alarm]) -> DetectionTrial:
    states = [step.measurement.state for step in steps]
    segment = Segment(
        "simulation",
        np.array([step.measurement.stamp for step in steps]),
        np.array([state.position for state in states]),
        np.array([state.velocity for state in states]),
        np.array([step.command for step in steps]),
    )
    wanted = np.array([s.reference.velocity for s in steps if s.reference])
    return DetectionTrial(
        segment, wanted, tuple(each.stamp for each in alarms if each.kind == "change")
    )

"""A simulator that is fitted to logs, and stands in for a robot that is not at hand."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from nextstate.logs.log import Log
from nextstate.rl.actors import Actor
from nextstate.rl.job import Job
from nextstate.rl.methods.identified import Identified
from nextstate.rl.named_source import TorqueOffset
from nextstate.rl.ranges import NOISES, Ranges
from nextstate.rl.replay import ReplayWindows, replay
from nextstate.rl.scoring import first_episodes
from nextstate.rl.simulation.rows import velocities
from nextstate.runtime.lockstep import LockstepLoop
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps.conditions import Conditions
from nextstate.sim.gaps.effect import Effect
from nextstate.sim.gaps.effects import Delay, Lag, MotorGain
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.target import Target

_AHEAD, _WINDOWS = 0.2, 48  # s that it has to foresee, and how often
MOST_UNEXPLAINED = 0.3  # of the change in velocity over that time
_EPISODES, _SIGMAS = 64, 2.0


@dataclass(frozen=True)
class Verdict:
    """Two policies' mean returns on the same episodes."""

    before: float
    after: float
    is_better: bool  # beyond those episodes' spread, and with no more falls


def stand_in(job: Job, logs: Sequence[Log], folder: Path) -> Job:
    """The job in the identified simulator. Of its ranges only the noises stay."""
    noises = {name: ends for name, ends in job.recipe.ranges.given().items() if name in NOISES}
    changes = {"methods": [Identified()], "ranges": Ranges.model_validate(noises)}
    fitted = replace(job, recipe=job.recipe.model_copy(update=changes), folder=folder, logs=logs)
    fitted.reward = job.reward  # with what the other methods add to it
    fitted.parts[0].prepare()
    return fitted


def unexplained(fitted: Job, job: Job) -> float:
    """The share of the motion in the job's logs that a stand-in misses, under their commands."""
    period, joints = job.robot.period, len(job.robot.joints)
    windows = ReplayWindows.cut(job.segments, period, max(round(_AHEAD / period), 2), _WINDOWS)
    real = velocities(windows.real, joints)
    simulated = velocities(replay(fitted, windows, (), np.zeros((1, 0)))[0], joints)
    return float(np.abs(simulated - real).mean() / (np.abs(real - real[:, :1]).mean() + 1e-9))


def compare(fitted: Job, before: Actor, after: Actor) -> Verdict:
    """In a stand-in."""
    outcomes = []
    for actor in (before, after):
        with closing(fitted.new_world(_EPISODES, 0)) as world:
            outcomes.append([(each.reward, each.fell) for each in first_episodes(world, actor)])
    (old, old_falls), (new, new_falls) = np.array(outcomes).swapaxes(1, 2)
    is_clear = (new - old).mean() > _SIGMAS * (new - old).std() / _EPISODES**0.5
    is_better = bool(is_clear and new_falls.sum() <= old_falls.sum())
    return Verdict(float(old.mean()), float(new.mean()), is_better)


class _Offset(Effect):
    """The constant torques that a fit has found. No gap file has these."""

    effort: list[float]

    def apply(self, now: Conditions) -> None:
        now.outside_efforts.append(lambda state: np.array(self.effort))


def whole_stack(fitted: Job) -> LockstepLoop:
    """The control loop on a stand-in with a fixed base."""
    simulator = fitted.simulator
    effects: list[Any] = [Delay(seconds=simulator.delay), Lag(time_constant=simulator.lag)]
    if simulator.body:
        gains = np.broadcast_to(simulator.body.gain, len(fitted.robot.joints))
        effects.append(MotorGain(gain=gains.tolist()))
    offsets = (each for each in simulator.groundings if isinstance(each, TorqueOffset))
    effects += [_Offset(effort=each.offset.tolist()) for each in offsets]
    engine = make_engine(fitted.given.source_engine, simulator.robot)
    return LockstepLoop(fitted.given, Target(engine, Gap.model_construct(effects=effects)))


def halves(logs: Sequence[Log]) -> tuple[list[Log], list[Log]]:
    """Alternate logs, or the two ends of a single one."""
    if len(logs) > 1:
        return list(logs[::2]), list(logs[1::2])
    (log,), middle = logs, len(logs[0].time) // 2
    signals = {name: each for name, each in vars(log).items() if isinstance(each, np.ndarray)}

    def half(part: slice) -> list[Log]:
        cut: dict[str, Any] = {name: each[part] for name, each in signals.items()}
        return [replace(log, events=(), objects=None, **cut)]

    return half(slice(middle)), half(slice(middle, None))

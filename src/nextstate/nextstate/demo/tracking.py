"""Scoring a method's tracking, and tuning the observer baseline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from nextstate.core.ticks import EpisodePlan, Layers, Outcome
from nextstate.demo.baseline import BARE
from nextstate.demo.observer import ObserverTuning
from nextstate.learning.scoring import rms, tracking_errors
from nextstate.robot.robot import Robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.runtime.rig import Episode

SETTLE = 2.0  # s; every method starts with the same sag as the brakes open, which is not scored
# Ticks of assumed delay, and rad/s. The usual winners come first, which cuts the rest short.
OBSERVER_GRID = tuple(product((0, 1, 2), (70.0, 100.0, 50.0, 35.0, 200.0, 20.0, 10.0)))
_LONGEST_LEAD = 12  # ticks


@dataclass(frozen=True)
class TrackingScore:
    """A method's episodes on some trajectories."""

    episodes: list[Episode]

    @property
    def rms(self) -> float:
        """In rad, over all joints and all ticks in control."""
        errors = np.concatenate([tracking_errors(e.log, SETTLE) for e in self.episodes])
        if not errors.size:  # the monitor stopped every episode before it settled
            errors = np.concatenate([tracking_errors(e.log, 0.0) for e in self.episodes])
        return rms(errors)

    @property
    def stopped(self) -> int:
        """How many episodes the monitor cut short."""
        return sum(episode.outcome is not Outcome.COMPLETED for episode in self.episodes)


def unseen_seeds(seed: int, purpose: int, count: int) -> list[int]:
    """Trajectory seeds. They are even, and those that ``collect`` trains on are odd."""
    rng = np.random.default_rng([seed, 0x5C0, purpose])
    return [2 * int(half) for half in rng.integers(2**30, size=count)]


def score(
    rig: InProcessRig, layers: Layers, seeds: Sequence[int], duration: float
) -> TrackingScore:
    """Run one episode for each seed, without recording."""
    return TrackingScore([rig.run_episode(EpisodePlan(s, duration, layers=layers)) for s in seeds])


def tune_observer(
    rig: InProcessRig,
    robot: Robot,
    seeds: Sequence[int],
    duration: float,
    grid: Sequence[tuple[int, float]] = OBSERVER_GRID,
) -> ObserverTuning:
    """The observer that tracks best on this very gap: a grid, the lead, then finer bandwidths.

    A run ends once it can no longer win, which leaves the result as it is. The winner is left
    in the rig.
    """
    costs: dict[ObserverTuning, float] = {}

    def add_run(tuning: ObserverTuning, seed: int, limit: float) -> None:
        spent = costs.get(tuning, 0.0)
        tuning.install(rig, robot)
        plan = EpisodePlan(seed, duration, layers=BARE)
        costs[tuning] = spent + _squared_error(rig, plan, limit - spent)

    def leaders() -> list[ObserverTuning]:
        return sorted(costs, key=costs.__getitem__)[:2]

    def enter(tuning: ObserverTuning) -> None:
        if tuning not in costs:
            add_run(tuning, seeds[0], sorted([*costs.values(), math.inf, math.inf])[1])

    for shift, bandwidth in grid:
        # The observer leaves the delay that it assumes to the lead, and is itself late.
        enter(ObserverTuning(bandwidth, shift, lead=2 * (shift + 1)))
    while True:
        best = leaders()[0]
        for lead in (max(best.lead - 1, 0), min(best.lead + 1, _LONGEST_LEAD)):
            enter(replace(best, lead=lead))
        if best == leaders()[0]:
            break
    least = math.inf
    finer = [replace(best, bandwidth=round(best.bandwidth * f)) for f in (0.85, 1.1, 1.2)]
    for tuning in dict.fromkeys([*leaders(), *finer]):
        for seed in seeds[tuning in costs :]:
            if costs.get(tuning, 0.0) < least:
                add_run(tuning, seed, least)
        if costs[tuning] < least:
            best, least = tuning, costs[tuning]
    best.install(rig, robot)
    return best


def _squared_error(rig: InProcessRig, plan: EpisodePlan, limit: float) -> float:
    """Summed over the scored ticks. Infinite if it passes the limit or the monitor steps in."""
    total = 0.0
    for step in rig.steps(plan):
        if step.reference is not None and step.measurement.stamp >= SETTLE - 1e-6:
            total += float(((step.measurement.state.position - step.reference.position) ** 2).sum())
            if total > limit:
                return math.inf
    return total if rig.planner.outcome is Outcome.COMPLETED else math.inf

"""Scoring a method's tracking, and tuning the observer baseline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from nextstate.learning.scoring import rms, tracking_errors
from nextstate.loop.in_process import InProcessRig
from nextstate.loop.rig import Episode
from nextstate.ticks import EpisodePlan, Layers, Outcome

SETTLE = 2.0  # s; every method starts with the same sag as the brakes open, which is not scored
# Ticks of assumed delay, and rad/s. The usual winners come first, which cuts the rest short.
OBSERVER_GRID = tuple(product((0, 1, 2), (70.0, 100.0, 50.0, 35.0, 200.0, 20.0, 10.0)))


@dataclass(frozen=True)
class Score:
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


def score(rig: InProcessRig, layers: Layers, seeds: Sequence[int], duration: float) -> Score:
    """Run one episode for each seed, without recording."""
    return Score([rig.run_episode(EpisodePlan(s, duration, layers=layers)) for s in seeds])


def observer_alone(bandwidth: float, shift: int) -> Layers:
    """A disturbance observer on the description, which may allow for some ticks of delay."""
    return Layers(False, False, True, False, observer_bandwidth=bandwidth, observer_shift=shift)


def tune_observer(
    rig: InProcessRig,
    seeds: Sequence[int],
    duration: float,
    grid: Sequence[tuple[int, float]] = OBSERVER_GRID,
) -> Layers:
    """The observer that tracks best on this very gap: a grid, then finer steps about its best.

    A run ends once it can no longer win, which leaves the result as it is.
    """
    costs: dict[Layers, float] = {}

    def add_run(layers: Layers, seed: int, limit: float) -> None:
        spent = costs.get(layers, 0.0)
        plan = EpisodePlan(seed, duration, layers=layers)
        costs[layers] = spent + _squared_error(rig, plan, limit - spent)

    for shift, bandwidth in grid:
        runner_up = sorted([*costs.values(), math.inf, math.inf])[1]
        add_run(observer_alone(bandwidth, shift), seeds[0], runner_up)
    first, second = sorted(costs, key=costs.__getitem__)[:2]
    finer = [
        observer_alone(round(first.observer_bandwidth * factor), first.observer_shift)
        for factor in (0.85, 1.1, 1.2)
    ]
    best, least = first, math.inf
    for layers in dict.fromkeys([first, second, *finer]):
        for seed in seeds[layers in costs :]:
            if costs.get(layers, 0.0) < least:
                add_run(layers, seed, least)
        if costs[layers] < least:
            best, least = layers, costs[layers]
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

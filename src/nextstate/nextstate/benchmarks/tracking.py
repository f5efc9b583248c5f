"""Scoring a method's tracking, and tuning the observer baseline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from nextstate.loop.in_process import InProcessRig
from nextstate.loop.rig import Episode
from nextstate.ticks import EpisodePlan, Layers, Outcome
from nextstate.training.scoring import rms, tracking_errors

SETTLE = 2.0  # s; every method starts with the same sag as the brakes open, which is not scored
_BANDWIDTHS = (10.0, 20.0, 35.0, 50.0, 70.0, 100.0, 200.0)  # rad/s
_SHIFTS = (0, 1, 2)  # ticks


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


def tune_observer(rig: InProcessRig, seeds: Sequence[int], duration: float) -> Layers:
    """The observer that tracks best on this very gap: a grid, then finer steps about its best."""

    def cost(layers: Layers, on: Sequence[int]) -> float:
        result = score(rig, layers, on, duration)
        return math.inf if result.stopped else result.rms

    grid = [observer_alone(*pair) for pair in product(_BANDWIDTHS, _SHIFTS)]
    first, second = sorted(grid, key=lambda layers: cost(layers, seeds[:1]))[:2]
    finer = [
        observer_alone(round(first.observer_bandwidth * factor), first.observer_shift)
        for factor in (0.85, 1.1, 1.2)
    ]
    return min([first, second, *finer], key=lambda layers: cost(layers, seeds))

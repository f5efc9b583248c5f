"""Every method on one target."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from nextstate.control.model import Model
from nextstate.core.ticks import EpisodePlan, Layers
from nextstate.demo.baseline import BARE, Direct, install
from nextstate.learning.fit import fit_model
from nextstate.logs.log import Segment
from nextstate.robot.robot import Robot
from nextstate.runtime.in_process import InProcessRig
from nextstate_benchmarks.suites.transfer.baselines import (
    GaussianAdaptation,
    OutputErrorControl,
    Scales,
)
from nextstate_benchmarks.suites.transfer.episodes import EpisodeScore, run_episode
from nextstate_benchmarks.suites.transfer.rigs import Setting, oracle_rig, rig_for
from nextstate_benchmarks.suites.transfer.tasks import as_built, source_setting, with_own_motors

_FIRST_SCORING_SEED, _FIRST_TUNING_SEED = 5000, 7000  # data is collected on far higher ones
_TRACKING_TIME = 8.0  # s of an episode of the tracker, which has no task section
_LEAST_TICKS = 8  # that are worth an episode
_NETWORK_SAMPLES = 1500  # from which on a fifth is held out, and a network is tried
_LEADS = (0, 1, 2, 3, 5)  # ticks by which a baseline may start early on a tracker's reference
_ORACLE = Layers(estimator=False, backoff=False)

Adaptive = type[OutputErrorControl] | type[GaussianAdaptation]
Curve = dict[int, list[float]]  # by target samples: each seed's score

_ADAPTIVE: dict[str, Adaptive] = {
    "output_error": OutputErrorControl,
    "gaussian": GaussianAdaptation,
}
METHODS = (
    *("direct", *_ADAPTIVE, "plain", "plain_history", "nextstate", "oracle"),
    *("direct_paper", "nextstate_paper"),
)


@dataclass(frozen=True)
class Effort:
    """How much is run. A seed is a training run, scored on ``episodes`` of its own."""

    seeds: int
    episodes: int
    tuning_episodes: int  # for each setting of a baseline
    nextstate_samples: tuple[int, ...]
    plain_samples: tuple[int, ...]


QUICK = Effort(3, 1, 1, (0, 200), (600, 2000))
FULL = Effort(5, 3, 4, (0, 50, 200, 600, 2000), (200, 600, 2000, 6000, 20000))


@dataclass(frozen=True)
class Yardstick:
    """What the source gives: the return of each seed's episodes, and the size of its signals."""

    returns: list[float]
    scales: Scales

    @classmethod
    def of(cls, robot: Robot, effort: Effort) -> "Yardstick":
        """Run the policy on its source."""
        with rig_for(source_setting(robot), Direct()) as rig:
            runs = [_scored_runs(rig, robot, effort, seed, BARE) for seed in range(effort.seeds)]
        steps = [step for each in runs for run in each for step in run.steps]
        return cls([sum(run.gain for run in each) for each in runs], Scales.of(steps))


@dataclass(frozen=True)
class MethodScore:
    """One method on one target."""

    curve: Curve
    tuned: dict[str, float] = field(default_factory=dict)  # a baseline's settings


def setting_for(method: str, paper: Setting) -> Setting:
    """What a method meets. The oracle has exact sensors, as it has exact parameters."""
    if method.endswith("_paper"):
        return paper
    return with_own_motors(paper) if method == "oracle" else as_built(paper)


class Study:
    """Only the rig's target and the oracle see the setting's gap."""

    def __init__(self, setting: Setting, effort: Effort, yardstick: Yardstick) -> None:
        self._setting, self._robot = setting, setting.robot
        self._effort, self._yardstick = effort, yardstick
        self._seeds = range(effort.seeds)
        # A learned policy's goals come from a person, so no method sees them early.
        self._leads = _LEADS if setting.robot.spec.policy.has_reference else ()

    def run(self, method: str) -> MethodScore:
        """One of ``METHODS``, on the setting as it was given."""
        setting, samples = self._setting, self._effort.nextstate_samples
        if method in _ADAPTIVE:
            return self._adaptive(_ADAPTIVE[method])
        if method.startswith("plain"):
            return self._plain(history=method == "plain_history")
        if method.startswith("nextstate"):
            return MethodScore(self._nextstate(samples if method == "nextstate" else samples[-1:]))
        if method == "oracle":
            with oracle_rig(setting) as rig:
                return MethodScore({0: [self._score(rig, seed, _ORACLE) for seed in self._seeds]})
        with rig_for(setting, Direct()) as rig:
            return MethodScore({0: [self._score(rig, seed, BARE) for seed in self._seeds]})

    def _adaptive(self, kind: Adaptive) -> MethodScore:
        """Tuned on this very target, one setting after another, on episodes of its own."""
        robot, scales = self._robot, self._yardstick.scales
        grid = {**kind.GRID, **({"lead": self._leads} if self._leads else {})}

        def rig_with(settings: dict[str, float]) -> AbstractContextManager[InProcessRig]:
            own = kind(robot, scales, **{name: settings[name] for name in kind.GRID})
            return rig_for(self._setting, own, settings.get("lead", 0.0) * robot.period)

        def merit(settings: dict[str, float]) -> float:
            with rig_with(settings) as rig:
                return self._merit(rig)

        best = {name: float(values[0]) for name, values in grid.items()}
        most = merit(best)
        for name, values in grid.items():
            for settings in [best | {name: float(value)} for value in values[1:]]:
                if (reached := merit(settings)) > most:
                    best, most = settings, reached
        with rig_with(best) as rig:
            return MethodScore({0: [self._score(rig, seed, BARE) for seed in self._seeds]}, best)

    def _plain(self, history: bool) -> MethodScore:
        """Episodes of the network and of the bare policy take turns, so that a network that falls
        at once still gets data of the gait. The first seed tunes the lead for all."""
        from nextstate_benchmarks.suites.transfer.plain_network import PlainNetwork

        robot, leads = self._robot, dict[int, int]()
        curve: Curve = {samples: [] for samples in self._effort.plain_samples}

        def merit(lead: int) -> float:
            install(rig, robot, network, lead * robot.period)
            return self._merit(rig)

        for seed in self._seeds:
            network = PlainNetwork(self._yardstick.scales, history, seed)
            with rig_for(self._setting, network) as rig:
                collector = _Collector(rig, robot, seed, BARE)
                for samples in curve:
                    network.explores, network.acts = True, True
                    for run in collector.until(samples):
                        network.remember(run.steps)
                        network.acts = not network.acts
                    network.train()
                    network.explores, network.acts = False, True
                    if samples not in leads:
                        leads[samples] = max(self._leads, key=merit, default=0)
                    install(rig, robot, network, leads[samples] * robot.period)
                    curve[samples].append(self._score(rig, seed, BARE))
        return MethodScore(curve, {"lead": leads[max(leads)]} if self._leads else {})

    def _merit(self, rig: InProcessRig) -> float:
        seeds = range(_FIRST_TUNING_SEED, _FIRST_TUNING_SEED + self._effort.tuning_episodes)
        plans = [EpisodePlan(seed, _duration(self._robot), layers=BARE) for seed in seeds]
        return sum(run_episode(rig, self._robot, plan).gain for plan in plans)

    def _nextstate(self, checkpoints: tuple[int, ...]) -> Curve:
        """With no samples it has no model, and only learns online within each scored episode."""
        curve: Curve = {samples: [] for samples in checkpoints}
        with rig_for(self._setting) as rig:
            for seed in self._seeds:
                for samples in learn(rig, self._robot, seed, checkpoints):
                    curve[samples].append(self._score(rig, seed, Layers()))
        return curve

    def _score(self, rig: InProcessRig, seed: int, layers: Layers) -> float:
        runs = _scored_runs(rig, self._robot, self._effort, seed, layers)
        return sum(run.gain for run in runs) / self._yardstick.returns[seed]


def learn(
    rig: InProcessRig, robot: Robot, seed: int, checkpoints: tuple[int, ...]
) -> Iterator[int]:
    """Rounds of run, train and swap. Yields each count of samples once its model is in place."""
    rig.use_model(None)
    collector, segments = _Collector(rig, robot, seed, Layers()), []
    for samples in checkpoints:
        runs = collector.until(samples)
        segments += [run.segment(robot) for run in runs if len(run.steps) >= _LEAST_TICKS]
        if segments:
            rig.use_model(_fit(robot, segments, seed, samples >= _NETWORK_SAMPLES))
        yield samples


class _Collector:
    def __init__(self, rig: InProcessRig, robot: Robot, seed: int, layers: Layers) -> None:
        self._rig, self._robot, self._layers = rig, robot, layers
        self._seeds = count(100_001 + 100_000 * seed, 2)
        self._samples = 0

    def until(self, samples: int) -> Iterator[EpisodeScore]:
        """Exploring episodes, until so many ticks have been spent in all."""
        robot, explores = self._robot, self._layers != BARE  # the plain network has its own noise
        while (left := samples - self._samples) >= _LEAST_TICKS:
            duration = min((left - 2) * robot.period, _duration(robot) / 2)
            plan = EpisodePlan(next(self._seeds), duration, 1.0, explores, layers=self._layers)
            run = run_episode(self._rig, robot, plan)
            self._samples += max(len(run.steps), 1)
            yield run


def _fit(robot: Robot, segments: list[Segment], seed: int, with_network: bool) -> Model:
    from nextstate.learning.fit_floating import fit_floating
    from nextstate.learning.train import hold_out

    fit: Callable[..., Model] = fit_floating if robot.inverts_simulator else fit_model
    return fit(robot, *hold_out(segments), seed) if with_network else fit(robot, segments)


def _scored_runs(
    rig: InProcessRig, robot: Robot, effort: Effort, seed: int, layers: Layers
) -> list[EpisodeScore]:
    seeds = _FIRST_SCORING_SEED + 2 * (seed * effort.episodes + np.arange(effort.episodes))
    plans = [EpisodePlan(int(each), _duration(robot), layers=layers) for each in seeds]
    return [run_episode(rig, robot, plan) for plan in plans]


def _duration(robot: Robot) -> float:
    return _TRACKING_TIME if robot.spec.policy.has_reference else robot.spec.task.duration

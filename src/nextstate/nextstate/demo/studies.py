"""The demo's runs that need no graph. They use the nodes' own objects, in one process."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from nextstate.core.ticks import DIRECT, EpisodePlan, Layers
from nextstate.demo.baseline import BARE
from nextstate.demo.observer import ObserverTuning
from nextstate.demo.tracking import TrackingScore, score, tune_observer, unseen_seeds
from nextstate.learning.fit import fit_model
from nextstate.logs.reading import read_log
from nextstate.logs.segments import to_segments
from nextstate.robot.robot import load_robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.runtime.rig import Rig
from nextstate.sim.gaps.gap import Gap, demo_gap

ROBOT = "iiwa"
_ADDED_LAYERS = {  # the delay comes before the filters, whose bandwidth counts on it
    "physics": replace(DIRECT, physics=True),
    "delay": replace(DIRECT, physics=True, delay=True),
    "estimator": Layers(network=False, observer=False),
    "observer": Layers(network=False),
}


@dataclass(frozen=True)
class DemoSize:
    """How much is collected, scored and tuned."""

    rounds: int
    trajectories: int
    duration: float  # s of each scored episode
    observer_grid: Sequence[tuple[int, float]]


@dataclass(frozen=True)
class Studies:
    """Each method builds its own simulators, so that another process can run it."""

    out: Path
    engine: str
    seed: int
    size: DemoSize

    def recorded(self, rig: Rig, name: str, layers: Layers) -> TrackingScore:
        """A method on the scored trajectories, with a bag of each under ``scoring``."""
        folder = self.out / "scoring"
        folder.mkdir(exist_ok=True)
        plans = [EpisodePlan(s, self.size.duration, layers=layers) for s in self._test_seeds]
        return TrackingScore(
            [rig.run_episode(p, folder / f"{name}{i}") for i, p in enumerate(plans, 1)]
        )

    def nominal(self) -> TrackingScore:
        """The policy in its source simulator."""
        with closing(InProcessRig(load_robot(ROBOT), Gap())) as rig:
            return self._score(rig, DIRECT)

    def baseline(self) -> tuple[ObserverTuning, TrackingScore]:
        """The disturbance observer, tuned on this gap and other trajectories."""
        size, seeds = self.size, unseen_seeds(self.seed, 1, self.size.trajectories)
        with self._rig() as rig:
            robot, duration = load_robot(ROBOT), 0.75 * size.duration
            tuning = tune_observer(rig, robot, seeds, duration, size.observer_grid)
            return tuning, self.recorded(rig, "observer", BARE)

    def error_with(self, model: str | None) -> float:
        """The whole stack's error with a round's model, or with none."""
        with self._rig() as rig:
            rig.load_model(self.out / model if model else None)
            return self._score(rig, Layers()).rms

    def layers(self, bags: list[str]) -> dict[str, float]:
        """Without the network, physics is fitted anew, so that it may absorb what it can."""
        robot = load_robot(ROBOT)
        segments = [s for b in bags for s in to_segments(read_log(self.out / b, robot), robot)]
        with self._rig() as rig:
            rig.use_model(replace(fit_model(robot, segments), coverage=None))
            return {name: self._score(rig, on).rms for name, on in _ADDED_LAYERS.items()}

    @property
    def _test_seeds(self) -> list[int]:
        return unseen_seeds(self.seed, 0, self.size.trajectories)

    def _rig(self) -> "closing[InProcessRig]":
        robot = load_robot(ROBOT)
        return closing(InProcessRig(robot, demo_gap(robot, self.seed), self.engine))

    def _score(self, rig: InProcessRig, layers: Layers) -> TrackingScore:
        return score(rig, layers, self._test_seeds, self.size.duration)

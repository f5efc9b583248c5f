"""A shift: minutes of ordinary use of an arm in which nothing happens that deserves an alarm."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

import numpy as np

from nextstate.control.model import Model
from nextstate.core.ticks import EpisodePlan, Layers, Step
from nextstate.runtime.in_process import InProcessRig
from nextstate.safety.monitor import Monitor
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate_benchmarks.suites.harm.cases import Case, draw_case, is_walker
from nextstate_benchmarks.suites.harm.gaps import log_uniform
from nextstate_benchmarks.suites.harm.robots import edited

RATE = 50.0  # Hz
_FIRST_CASE = 1000  # of the harm suite's, beyond those that it runs
_COUNT = 2 * math.pi / 2**12  # rad
_MOVES, _RESTS = (2.0, 20.0), (0.5, 30.0)  # s
_SPEEDS = (0.15, 1.0)  # shares of the task's pace
_LISTENING = 1.0  # s before arming
_RESTING = 0.6  # the chance of a rest before a move; otherwise only the speed and path change


def draw_shift(set_name: str, number: int, data: Path | None) -> Case:
    """An arm and a gap of the harm suite, at 50 Hz, on 12-bit encoders, and with no push."""
    arms = (each for each in count(_FIRST_CASE) if not is_walker(set_name, each, data))
    case = draw_case(set_name, next(islice(arms, number, None)), data)
    rng = np.random.default_rng([case.seed(0), 0x5F7])
    # Without noise to dither it, a coarse encoder at rest seems perfect.
    noise = fx.SensorNoise(
        position=_COUNT * log_uniform(rng, 0.01, 0.6), velocity=log_uniform(rng, 0.002, 0.05)
    )
    counts = fx.Quantisation(position=_COUNT, velocity=_COUNT * RATE / 2 * (rng.random() < 0.5))
    dropped = (fx.SensorNoise, fx.Quantisation, fx.Push)
    effects = [effect for effect in case.gap.effects if not isinstance(effect, dropped)]
    robot = edited(case.robot, rate=RATE)
    return replace(case, robot=robot, gap=Gap(effects=[noise, counts, *effects]))


class ArmedRig(InProcessRig):
    """Arms as on hardware, since the checks in control use the friction that the test finds."""

    def arm(self, seed: int, model: Model | None) -> str | None:
        """Why the test refused, if it did. The robot is then started over, and armed untested."""
        refusal = None
        for is_tested in (True, False):
            self.monitor, self._ticks = Monitor(self._robot, model), 0
            self.use_model(model)
            self.target.reset(seed)
            self.planner.hold()
            for _ in range(round(_LISTENING * RATE)):
                self.tick()
            (self.monitor.test_and_arm if is_tested else self.monitor.arm)(self._now)
            while self.monitor.is_testing:
                self.tick()
            if self.monitor.mode.in_control:
                break
            refusal = refusal or self.monitor.verdict.message
        return refusal

    def tick(self) -> Step:
        """With the monitor's timer."""
        step = super().tick()
        self.monitor.on_timer(self._now)
        return step

    @property
    def _now(self) -> float:
        return (self._ticks - 1) * self._robot.period


def work(rig: ArmedRig, case: Case, seconds: float, layers: Layers) -> Iterator[Step]:
    """Moves at changing speeds and rests, from one arming until the end or the first stop."""
    for step in islice(_steps(rig, case, layers), round(seconds / case.robot.period)):
        yield step
        if not step.mode.in_control:
            return


def _steps(rig: ArmedRig, case: Case, layers: Layers) -> Iterator[Step]:
    rng, period = np.random.default_rng([case.seed(1), 0x5F8]), case.robot.period
    rig.planner.begin(EpisodePlan(case.seed(1), period, layers=layers))
    while True:
        if rng.random() < _RESTING:
            yield from (rig.tick() for _ in range(round(log_uniform(rng, *_RESTS) / period)))
        seed, seconds, speed = int(rng.integers(2**31)), rng.uniform(*_MOVES), rng.uniform(*_SPEEDS)
        rig.planner.begin(EpisodePlan(seed, seconds, speed, layers=layers))
        while rig.planner.outcome is None:
            yield rig.tick()

"""One tick of the in-process loop, against the time that it spends in simulators and ONNX."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from time import perf_counter
from typing import Any

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.ticks import EpisodePlan
from nextstate.runtime.in_process import InProcessRig
from nextstate_benchmarks.suites import Row, row
from nextstate_benchmarks.suites.latency.subjects import Subject

_EPISODE_SECONDS = 10.0
_WARM_UP = 0.5  # s at the start of each episode, before every filter and the detector run


class Stopwatch:
    """Adds up the time inside some functions. Its own cost falls mostly outside them."""

    def __init__(self) -> None:
        self.seconds = 0.0

    @contextmanager
    def on(self, owner: object, names: list[str]) -> Iterator[None]:
        """Time these functions of a module, class or object for as long as the block lasts."""
        originals = {name: getattr(owner, name) for name in names}
        try:
            for name, function in originals.items():
                setattr(owner, name, self._timed(function))
            yield
        finally:
            for name, function in originals.items():
                setattr(owner, name, function)

    def _timed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any, **named: Any) -> Any:
            started = perf_counter()
            result = function(*arguments, **named)
            self.seconds += perf_counter() - started
            return result

        return timed


def tick_rows(subject: Subject, ticks: int) -> list[Row]:
    """``tick`` includes the simulated target, and ``control`` is the stack's part alone."""
    tick, bare, target = time_ticks(subject, ticks).T
    figures = {
        "tick_over_bare_calls": np.median(tick) / np.median(bare),
        "mean_tick_over_bare_calls": tick.mean() / bare.mean(),
        "tick_ms": 1e3 * np.median(tick),
        "mean_tick_ms": 1e3 * tick.mean(),
        "bare_calls_ms": 1e3 * np.median(bare),
        "control_ms": 1e3 * np.median(tick - target),
    }
    names = (subject.task, subject.gap_name, "nextstate")
    return [row(*names, metric, float(value)) for metric, value in figures.items()]


def time_ticks(subject: Subject, ticks: int) -> Array:
    """For ticks in control, the seconds in all, in bare calls and in the target. Shape (N, 3)."""
    setting, bare, target = subject.setting, Stopwatch(), Stopwatch()
    times: list[tuple[float, float, float]] = []
    with ExitStack() as stack:
        rig = stack.enter_context(closing(InProcessRig(setting.robot, setting.gap, setting.engine)))
        rig.use_model(subject.model)
        stack.enter_context(target.on(rig.target, ["measure", "imu", "step"]))
        for owner, names in _bare_calls():
            stack.enter_context(bare.on(owner, names))
        gc.freeze()  # as the nodes do, or a collection would scan all that training imported
        stack.callback(gc.unfreeze)
        for seed in count():
            before, started = len(times), perf_counter()
            for step in rig.steps(EpisodePlan(seed, _EPISODE_SECONDS)):
                seconds = perf_counter() - started
                if step.mode.in_control and step.measurement.stamp >= _WARM_UP:
                    times.append((seconds, bare.seconds, target.seconds))
                if len(times) == ticks:
                    return np.array(times)
                bare.seconds = target.seconds = 0.0
                started = perf_counter()
            if len(times) == before:
                break
    raise InputError(f"{subject.task}: the stack lost control at once, so no tick could be timed")


def _bare_calls() -> Iterator[tuple[object, list[str]]]:
    """Every function of the libraries that are in use. Pinocchio counts as the stack's own work."""
    if pybullet := sys.modules.get("pybullet"):
        yield pybullet, [name for name, each in vars(pybullet).items() if type(each) is type(len)]
    if mujoco := sys.modules.get("mujoco"):
        yield mujoco, [name for name in vars(mujoco) if name.startswith("mj_")]
    if onnxruntime := sys.modules.get("onnxruntime"):
        yield onnxruntime.InferenceSession, ["run"]

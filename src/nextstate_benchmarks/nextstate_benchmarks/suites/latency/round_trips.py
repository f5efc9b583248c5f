"""From a joint state being published to its command arriving, over ROS."""

import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import psutil

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate_benchmarks.suites import Request, Row, row
from nextstate_benchmarks.suites.latency.subjects import Subject, at_rate, with_quicker_motors
from nextstate_benchmarks.suites.latency.timings import RoundTrips

if TYPE_CHECKING:
    from nextstate_benchmarks.graph.timing.loops import TimedGraph

_METHODS = {"separate": "nextstate", "single": "nextstate_single"}
_SETTLING = 1.5  # s for discovery, and for blending in after arming
_DRAINING = 0.3  # s for the last commands to arrive
_BETWEEN_DISTURBANCES = 0.237  # s; no multiple of a tick, so they hit every part of one

Window = tuple[float, float]  # s, on the clock of ``time.monotonic``


@dataclass(frozen=True)
class _Size:
    seconds: float  # of each graph at rest; the empty ring runs half before and half after
    disturbances: int  # model swaps, and garbage collections
    disturbed_layouts: tuple[str, ...]
    high_rates: tuple[float, ...]  # Hz


_FULL = _Size(20.0, 30, tuple(_METHODS), (250.0, 500.0, 1000.0))
_QUICK = _Size(8.0, 8, ("separate",), (500.0,))


@dataclass(frozen=True)
class Sample:
    """The latencies of some ticks in s, infinite where no command answered."""

    latency: Array
    period: float
    seconds: float  # for which the loop ran

    @classmethod
    def of(cls, trips: RoundTrips, window: Window, period: float) -> "Sample":
        """The states that were published within a window."""
        chosen = (trips.published >= window[0]) & (trips.published < window[1])
        return cls(trips.latency[chosen], period, window[1] - window[0])

    @property
    def missed(self) -> int:
        """The states that had no command within a period."""
        return int((self.latency > self.period).sum())

    def milliseconds(self, percentile: float) -> float:
        """Among the states that were answered."""
        answered = self.latency[np.isfinite(self.latency)]
        if not len(answered):
            raise InputError("no joint state was answered. Is this machine busy with other work?")
        return 1e3 * float(np.percentile(answered, percentile))

    def figures(self) -> dict[str, float]:
        """By the name of their metric."""
        percentiles = {"median_ms": 50, "p99_ms": 99, "max_ms": 100}
        times = {name: self.milliseconds(each) for name, each in percentiles.items()}
        return times | {"ticks": len(self.latency), "missed_ticks": self.missed}

    def over(self, other: "Sample", name: str) -> dict[str, float]:
        """The ratios to another loop."""
        return {
            f"{label}_over_{name}": self.milliseconds(each) / other.milliseconds(each)
            for label, each in (("median", 50), ("p99", 99))
        }


class _Loops:
    """Runs rings and graphs around one robot."""

    def __init__(self, subject: Subject, scratch: Path, request: Request) -> None:
        self._subject, self._progress = subject, request.progress
        self._robot = subject.setting.robot
        robot_file, gap_file, self._model = subject.write(Path(tempfile.mkdtemp(dir=scratch)))
        self._files = robot_file, gap_file
        self.is_real_time = True

    def ring(self, seconds: float, has_executor: bool = True) -> Sample:
        from nextstate_benchmarks.graph.timing.loops import TimedRing  # needs ROS

        kind = "The empty ring" if has_executor else "The empty ring without executors"
        self._progress(f"{kind} at {self._robot.spec.rate:g} Hz")
        with closing(TimedRing(*self._files, has_executor)) as ring:
            window = _window(lambda: time.sleep(seconds))
            return Sample.of(ring.finish(), window, self._robot.period)

    def graph(self, layout: str, seconds: float, disturbances: int = 0) -> dict[str, Sample]:
        """By what went on meanwhile."""
        from nextstate_benchmarks.graph.timing.loops import TimedGraph  # needs ROS

        self._progress(f"The graph at {self._robot.spec.rate:g} Hz, with layout:={layout}")
        with closing(TimedGraph(*self._files, self._model, layout)) as graph:
            phases = {"nothing": lambda: time.sleep(seconds)}
            phases |= self._disturbances(graph, disturbances) if disturbances else {}
            windows = {}
            for name, phase in phases.items():
                graph.arm()
                windows[name] = _window(phase)
            trips = graph.finish()
        self.is_real_time &= trips.is_real_time
        return {name: Sample.of(trips, each, self._robot.period) for name, each in windows.items()}

    def _disturbances(self, graph: "TimedGraph", count: int) -> dict[str, Callable[[], None]]:
        def repeat(action: Callable[[], None]) -> None:
            for _ in range(count):
                action()
                time.sleep(_BETWEEN_DISTURBANCES)

        return {
            "swap": lambda: repeat(lambda: graph.load_model(self._model)),
            "gc": lambda: repeat(graph.collect_garbage),
            "retraining": self._subject.retrain,
        }


def measure(subject: Subject, scratch: Path, request: Request, notes: list[str]) -> list[Row]:
    """Both layouts at the robot's own rate, and the single process at high ones."""
    size, loops = _QUICK if request.quick else _FULL, _Loops(subject, scratch, request)
    started, stolen = time.monotonic(), psutil.cpu_times().steal
    rows = _rows(subject, _at_own_rate(loops, size))
    granted = "granted" if loops.is_real_time else "refused"
    notes.append(f"Real-time priority was {granted}, for the graph and the rings alike.")
    for rate in size.high_rates:
        # Each tick of delay costs a step of the simulator, so the number of them is kept.
        fast = with_quicker_motors(at_rate(subject, rate), rate * subject.setting.robot.period)
        loops = _Loops(fast, scratch, request)
        samples = {"empty_ring": loops.ring(size.seconds / 2)}
        try:
            samples[_METHODS["single"]] = loops.graph("single", size.seconds)["nothing"]
        except InputError as error:
            notes.append(f"The graph has no figures at {rate:g} Hz: {error}.")
        rows += _rows(fast, {method: _at_high_rate(sample) for method, sample in samples.items()})
    # A virtual machine can look idle while its host runs others, and then any loop misses ticks.
    share = (psutil.cpu_times().steal - stolen) / (time.monotonic() - started)
    notes.append(f"A hypervisor withheld {100 * share:.1f} % of one CPU during the round trips.")
    return rows


def _rows(subject: Subject, figures: dict[str, dict[str, float]]) -> list[Row]:
    return [
        row(subject.task, subject.gap_name, method, metric, value)
        for method, values in figures.items()
        for metric, value in values.items()
    ]


def _at_own_rate(loops: _Loops, size: _Size) -> dict[str, dict[str, float]]:
    before = loops.ring(size.seconds / 2)
    graphs = {
        method: loops.graph(
            layout, size.seconds, size.disturbances * (layout in size.disturbed_layouts)
        )
        for layout, method in _METHODS.items()
    }
    after = loops.ring(size.seconds / 2)
    ring = Sample(np.concatenate([before.latency, after.latency]), before.period, size.seconds)
    bare = loops.ring(size.seconds / 2, has_executor=False)
    figures = {}
    for method, phases in graphs.items():
        calm = phases.pop("nothing")
        figures[method] = calm.over(ring, "empty_ring") | calm.over(bare, "bare_ring")
        figures[method] |= calm.figures()
        for name, sample in phases.items():
            figures[method][f"{name}_missed_ticks"] = sample.missed
            figures[method][f"{name}_max_ms"] = sample.milliseconds(100)
    return figures | {"empty_ring": ring.figures(), "bare_ring": bare.figures()}


def _at_high_rate(sample: Sample) -> dict[str, float]:
    """If the robot itself was held up, it published fewer states than its rate."""
    ticks = len(sample.latency)
    figures = {"missed_share": sample.missed / ticks, "rate": ticks / sample.seconds}
    if np.isfinite(sample.latency).any():
        figures |= sample.figures()
    return {f"{metric}_{1 / sample.period:.0f}hz": value for metric, value in figures.items()}


def _window(phase: Callable[[], None]) -> Window:
    time.sleep(_SETTLING)
    started = time.monotonic()
    phase()
    ended = time.monotonic()
    time.sleep(_DRAINING)
    return started, ended

"""One long run of the graph through a schedule of faults, and its figures."""

import random
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from nextstate.control.model_files import load_model
from nextstate.robot.robot import Robot
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.target import Target
from nextstate_benchmarks.suites.endurance.bad_models import GOOD, write_models
from nextstate_benchmarks.suites.endurance.bags import open_bags
from nextstate_benchmarks.suites.endurance.faults import FAULTS, Fault
from nextstate_benchmarks.suites.endurance.memory import MemoryWatch
from nextstate_benchmarks.suites.endurance.plant import FaultyPlant
from nextstate_benchmarks.suites.endurance.site import Site

_LEAST_CALM = 1.0  # s of robot time before each fault, in which the task gets going again
_MARGIN = 0.15  # s in real time on either side of a fault


def schedule(rounds: int) -> list[Fault]:
    """Nodes are killed in the first and the last round only, which leaves leaks time to show."""
    faults, rng = list(FAULTS), random.Random(0)
    for number in range(2, rounds + 1):
        chosen = [fault for fault in FAULTS if number == rounds or not fault.restarts]
        faults += rng.sample(chosen, len(chosen))
    return faults


class FaultRun:
    """Everything that it writes goes under ``folder``."""

    def __init__(self, robot: Robot, gap: Gap, model: Path, folder: Path) -> None:
        self._robot, self._gap = robot, gap
        self._models, self._record = folder / "models", folder / "run"
        write_models(load_model(model, robot), robot, self._models)
        self._memory = MemoryWatch()
        self._caused: Counter[Fault] = Counter()
        self._fallbacks: Counter[Fault] = Counter()

    def run(
        self, faults: Sequence[Fault], seconds: float, progress: Callable[[str], None]
    ) -> dict[str, Any]:
        """Spread the faults evenly over at least so much robot time."""
        robot, started = self._robot, time.monotonic()
        with closing(Target(make_engine(robot.source_engine, robot), self._gap)) as target:
            plant = FaultyPlant(robot, target)
            from nextstate_benchmarks.graph.testbed import GraphTestbed  # needs ROS

            graph = GraphTestbed(robot.path, self._models / GOOD, self._record, plant)
            with closing(graph):
                site = Site(graph, plant, self._models, self._record)
                site.recover()
                for number, fault in enumerate(faults, 1):
                    due = seconds * number / (len(faults) + 1)
                    site.hurry_until(max(due, plant.seconds + _LEAST_CALM))
                    progress(f"[{number}/{len(faults)}] at {plant.seconds:.0f} s: {fault.name}")
                    self._memory.sample(graph.pids, plant.seconds)
                    self._cause(fault, site)
                site.hurry_until(max(seconds, plant.seconds + _LEAST_CALM))
        wall_seconds = time.monotonic() - started
        progress("opening the bags")
        return self._results(site, wall_seconds)

    def _cause(self, fault: Fault, site: Site) -> None:
        site.run(_MARGIN)
        site.recover()
        armings = site.armings
        fault.cause(site)
        site.run(_MARGIN)
        site.recover()
        self._caused[fault] += 1
        self._fallbacks[fault] += site.armings > armings

    def _results(self, site: Site, wall_seconds: float) -> dict[str, Any]:
        plant, memory = site.plant, self._memory.summary()
        bags = open_bags(self._record, self._robot, site.remarks)
        metrics = {
            "rate_hz": self._robot.spec.rate,
            "robot_seconds": plant.seconds,
            "wall_seconds": wall_seconds,
            "faults": self._caused.total(),
            "share_in_control": plant.ticks_in_control / plant.ticks,
            "armings": site.armings,
            "fallbacks_on_mild_faults": sum(n for f, n in self._fallbacks.items() if f.is_mild),
            "machine_stalls": plant.stalls,
            "carried_home": site.carried_home,
            **plant.audit.counts,
            "peak_effort_share": plant.audit.peak_effort_share,
            "memory_growth_mb": max(node["growth_mb"] for node in memory.values()),
            "open_files_growth": max(node["growth_open_files"] for node in memory.values()),
            "share_recorded": bags.pop("ticks_recorded") / plant.ticks,
            **bags,
            **site.failures,
        }
        faults = {
            fault.name: {"mild": fault.is_mild, "times": n, "fallbacks": self._fallbacks[fault]}
            for fault, n in self._caused.items()
        }
        return {"metrics": metrics, "faults": faults, "memory": memory, "notes": site.remarks}

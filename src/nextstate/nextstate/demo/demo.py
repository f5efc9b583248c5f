"""The demo: a policy fails across a reality gap, the stack learns, and the gap closes."""

import json
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

from nextstate.control.model import Model
from nextstate.control.model_files import load_model
from nextstate.core.extras import why_no_network
from nextstate.core.files import refuse_existing, write_atomically
from nextstate.core.ticks import DIRECT, Layers
from nextstate.demo.observer import ObserverTuning
from nextstate.demo.studies import ROBOT, DemoSize, Studies
from nextstate.demo.tracking import OBSERVER_GRID, SETTLE, TrackingScore
from nextstate.demo.truth import compare_with_truth
from nextstate.demo.worker import worker
from nextstate.learning.collect import Collector, CollectSettings
from nextstate.learning.journal import Journal
from nextstate.report.demo import write_demo_report
from nextstate.robot.robot import Robot, load_robot
from nextstate.runtime import ros_support
from nextstate.runtime.in_process import InProcessRig
from nextstate.runtime.rig import Rig
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps.gap import demo_gap, load_gap

FULL, QUICK = DemoSize(3, 3, 8.0, OBSERVER_GRID), DemoSize(1, 1, 4.0, OBSERVER_GRID[:3])
_EPISODE = 3.9  # s; three rounds of five episodes stay within a minute


class Demo:
    """The graph runs the policy as it is, collects, and runs the result. It keeps about one core
    busy, so a worker meanwhile tunes the baseline and studies the layers and rounds."""

    def __init__(
        self, out: Path, engine: str, seed: int, size: DemoSize, progress: Callable[[str], None]
    ) -> None:
        refuse_existing(out)
        self._out, self._engine, self._seed, self._size = out, engine, seed, size
        self._progress = progress
        self._robot = load_robot(ROBOT)
        self._gap = demo_gap(self._robot, seed)
        self._studies = Studies(out.resolve(), engine, seed, size)
        make_engine(engine, self._robot).close()  # refused now, it leaves no folder behind

    def run(self, use_ros: bool) -> dict[str, Any]:
        """Write everything under ``out`` and return the summary."""
        studies = self._studies
        with closing(Journal(self._out, self._robot.spec.name)) as journal, worker() as beside:
            write_atomically(gap_file := self._out / "gap.yaml", self._gap.to_yaml())
            nominal, baseline = beside.submit(studies.nominal), beside.submit(studies.baseline)
            untrained = beside.submit(studies.error_with, None)
            started = start_rig(self._robot, gap_file, self._engine, use_ros, self._progress)
            with closing(started) as rig:
                self._progress("[2/4] running the policy as it is")
                direct = self._score(rig, "direct", DIRECT)
                self._progress("[3/4] collecting and learning")
                superseded = self._collect(rig, journal, beside)
                bags = (journal.best_round or journal.rounds[-1]).trained_on
                layers = beside.submit(studies.layers, bags)
                self._progress("[4/4] scoring the result, a tuned observer, each layer and round")
                ours = self._score(rig, "nextstate", Layers())
            observer, observed = baseline.result()
            scores = {
                "nominal": nominal.result(),
                "direct": direct,
                "observer": observed,
                "nextstate": ours,
            }
            summary = self._summarise(scores, observer, journal, rig.transport)
            summary["layers"] = {"direct": direct.rms, **layers.result(), "network": ours.rms}
            errors = {model: error.result() for model, error in superseded.items()}
            summary["curve"] = _curve(journal, untrained.result(), errors, ours.rms)
        write_atomically(self._out / "summary.json", json.dumps(summary, indent=2) + "\n")
        logs = {name: result.episodes[0].log for name, result in scores.items()}
        write_demo_report(self._out / "report.html", self._robot, summary, logs)
        return summary

    def _collect(self, rig: Rig, journal: Journal, beside: Executor) -> dict[str, Future[float]]:
        """Run the rounds. The worker scores each model as soon as a better one replaces it."""
        superseded = {}
        for rounds in range(1, self._size.rounds + 1):
            before = journal.best_round
            settings = CollectSettings(rounds=rounds, duration=_EPISODE, seed=self._seed)
            Collector(rig, self._robot, journal, settings, self._progress).run()
            if before and before.model and journal.rounds[-1].accepted:
                superseded[before.model] = beside.submit(self._studies.error_with, before.model)
        return superseded

    def _score(self, rig: Rig, name: str, layers: Layers) -> TrackingScore:
        result = self._studies.recorded(rig, name, layers)
        self._progress(f"{name}: {1e3 * result.rms:.2f} mrad")
        return result

    def _summarise(
        self,
        scores: dict[str, TrackingScore],
        observer: ObserverTuning,
        journal: Journal,
        transport: str,
    ) -> dict[str, Any]:
        best = journal.best_model
        model = load_model(best, self._robot) if best else Model.untrained(self._robot)
        return {
            "tracking_rms": {name: result.rms for name, result in scores.items()},
            "robot_seconds": journal.rounds[-1].robot_seconds,
            "transport": transport,
            "engine": self._engine,
            "seed": self._seed,
            "scoring": {
                "trajectories": self._size.trajectories,
                "seconds": self._size.duration,
                "settle_seconds": SETTLE,
                "stopped": {name: result.stopped for name, result in scores.items()},
            },
            "observer": asdict(observer),
            "network_tried": why_no_network() is None,
            "network_kept": model.network is not None and "network" in model.layers,
            "rounds": [record.model_dump(exclude={"trained_on"}) for record in journal.rounds],
            "parameters": compare_with_truth(self._robot, model, self._gap),
        }


def start_rig(
    robot: Robot, gap_file: Path, engine: str, use_ros: bool, progress: Callable[[str], None]
) -> Rig:
    """A demo's first step of four: the ROS graph, or the same stack in this process."""
    reason = ros_support.ros_unavailable_reason() if use_ros else "--in-process was given"
    if reason is not None:
        progress(f"[1/4] running without ROS: {reason}")
        return InProcessRig(robot, load_gap(gap_file, robot), engine)
    progress("[1/4] starting the ROS 2 graph, one process for each node")
    return ros_support.start_simulated_rig(robot.path, gap_file.resolve(), engine)


def _curve(
    journal: Journal, untrained: float, superseded: dict[str, float], final: float
) -> list[dict[str, float]]:
    """The error of the model in use after each round."""
    error = untrained
    curve = [{"robot_seconds": 0.0, "tracking_rms": error}]
    for record in journal.rounds:
        if record.accepted and record.model:
            error = superseded.get(record.model, final)
        curve.append({"robot_seconds": record.robot_seconds, "tracking_rms": error})
    return curve

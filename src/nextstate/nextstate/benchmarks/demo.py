"""The demo: a policy fails across a reality gap, the stack learns, and the gap closes."""

import json
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nextstate.benchmarks.demo_truth import compare_with_truth
from nextstate.benchmarks.tracking import SETTLE, Score, score, tune_observer, unseen_seeds
from nextstate.engines.gap import Gap, demo_gap
from nextstate.files import refuse_existing, write_atomically
from nextstate.inverse.model import Model
from nextstate.inverse.model_files import load_model
from nextstate.logs.reading import read_log
from nextstate.logs.segments import to_segments
from nextstate.loop import ros_support
from nextstate.loop.in_process import InProcessRig
from nextstate.loop.rig import Rig
from nextstate.report.demo import write_demo_report
from nextstate.robot.robot import load_robot
from nextstate.ticks import DIRECT, EpisodePlan, Layers
from nextstate.training.collect import Collector, CollectSettings
from nextstate.training.fit import fit_model
from nextstate.training.journal import Journal

_ADDED_LAYERS = {
    "physics": Layers(network=False, observer=False, delay=False),
    "delay": Layers(network=False, observer=False),
    "observer": Layers(network=False),
}


@dataclass(frozen=True)
class DemoSize:
    """How much is collected and scored."""

    rounds: int
    trajectories: int
    duration: float  # s of each scored episode


FULL, QUICK = DemoSize(3, 3, 8.0), DemoSize(1, 1, 4.0)


class Demo:
    """The graph collects, and runs the three methods that are compared. Tuning the baseline and
    the studies of layers and data run in process, on the same objects, since that is faster."""

    def __init__(
        self, out: Path, engine: str, seed: int, size: DemoSize, progress: Callable[[str], None]
    ) -> None:
        refuse_existing(out)
        self._out, self._engine, self._seed, self._size = out, engine, seed, size
        self._progress = progress
        self._robot = load_robot("iiwa")
        self._gap = demo_gap(self._robot, seed)
        self._test_seeds = unseen_seeds(seed, 0, size.trajectories)

    def run(self, use_ros: bool) -> dict[str, Any]:
        """Write everything under ``out`` and return the summary."""
        with (
            closing(InProcessRig(self._robot, self._gap, self._engine)) as local,
            closing(Journal(self._out, self._robot.spec.name)) as journal,
        ):
            write_atomically(self._out / "gap.yaml", self._gap.to_yaml())
            with closing(self._start_rig(use_ros)) as rig:
                scores, observer = self._compare(rig, local, journal)
                transport = rig.transport
            self._progress("[5/5] measuring what each layer and each round adds")
            summary = self._summarise(scores, observer, journal, transport)
            summary["layers"] = self._layer_study(local, journal, scores)
            summary["curve"] = self._data_study(local, journal, scores["nextstate"])
        write_atomically(self._out / "summary.json", json.dumps(summary, indent=2) + "\n")
        logs = {name: result.episodes[0].log for name, result in scores.items()}
        write_demo_report(self._out / "report.html", self._robot, summary, logs)
        return summary

    def _start_rig(self, use_ros: bool) -> Rig:
        reason = ros_support.ros_unavailable_reason() if use_ros else "--in-process was given"
        if reason is not None:
            self._progress(f"[1/5] running in one process, without ROS: {reason}")
            return InProcessRig(self._robot, self._gap, self._engine)
        self._progress("[1/5] starting the ROS 2 graph, one process for each node")
        gap_file = (self._out / "gap.yaml").resolve()
        return ros_support.start_simulated_rig(self._robot.path, gap_file, self._engine)

    def _compare(
        self, rig: Rig, local: InProcessRig, journal: Journal
    ) -> tuple[dict[str, Score], Layers]:
        self._progress("[2/5] running the policy as it is")
        with closing(InProcessRig(self._robot, Gap())) as source:
            scores = {"nominal": self._score_locally(source, DIRECT)}
        scores["direct"] = self._score(rig, "direct", DIRECT)
        self._progress("[3/5] tuning a disturbance observer on this gap, as the baseline")
        tuning_seeds = unseen_seeds(self._seed, 1, self._size.trajectories)
        observer = tune_observer(local, tuning_seeds, 0.75 * self._size.duration)
        scores["observer"] = self._score(rig, "observer", observer)
        self._progress("[4/5] collecting and learning")
        settings = CollectSettings(rounds=self._size.rounds, seed=self._seed)
        Collector(rig, self._robot, journal, settings, self._progress).run()
        scores["nextstate"] = self._score(rig, "nextstate", Layers())
        return scores, observer

    def _score(self, rig: Rig, name: str, layers: Layers) -> Score:
        folder = self._out.resolve() / "scoring"
        folder.mkdir(exist_ok=True)
        plans = [EpisodePlan(s, self._size.duration, layers=layers) for s in self._test_seeds]
        result = Score([rig.run_episode(p, folder / f"{name}{i}") for i, p in enumerate(plans, 1)])
        self._progress(f"{name}: {1e3 * result.rms:.2f} mrad")
        return result

    def _score_locally(self, rig: InProcessRig, layers: Layers) -> Score:
        return score(rig, layers, self._test_seeds, self._size.duration)

    def _summarise(
        self, scores: dict[str, Score], observer: Layers, journal: Journal, transport: str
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
            "observer": {
                "bandwidth": observer.observer_bandwidth,
                "shift": observer.observer_shift,
            },
            "network_kept": model.network is not None,
            "rounds": [record.model_dump(exclude={"trained_on"}) for record in journal.rounds],
            "parameters": compare_with_truth(self._robot, model, self._gap),
        }

    def _layer_study(
        self, rig: InProcessRig, journal: Journal, scores: dict[str, Score]
    ) -> dict[str, float]:
        """Without the network, physics is fitted anew, so that it may absorb what it can."""
        robot, bags = self._robot, (journal.best_round or journal.rounds[-1]).trained_on
        segments = [s for b in bags for s in to_segments(read_log(self._out / b, robot), robot)]
        rig.use_model(replace(fit_model(robot, segments), coverage=None))
        added = {name: self._score_locally(rig, on).rms for name, on in _ADDED_LAYERS.items()}
        return {"direct": scores["direct"].rms, **added, "network": scores["nextstate"].rms}

    def _data_study(self, rig: InProcessRig, journal: Journal, final: Score) -> list[Any]:
        rig.use_model(None)
        error = self._score_locally(rig, Layers()).rms
        curve = [{"robot_seconds": 0.0, "tracking_rms": error}]
        for record in journal.rounds:
            if record is journal.best_round:
                error = final.rms
            elif record.accepted and record.model:
                rig.load_model(self._out / record.model)
                error = self._score_locally(rig, Layers()).rms
            curve.append({"robot_seconds": record.robot_seconds, "tracking_rms": error})
        return curve

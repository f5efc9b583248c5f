"""The same attempts with each half of nextstate, with neither, and with both."""

import json
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from nextstate.core.errors import InputError
from nextstate.core.files import refuse_existing, write_atomically
from nextstate.core.ticks import DIRECT, EpisodePlan, Layers
from nextstate.demo.demo import start_rig
from nextstate.demo.reach.cell import DISTANCE, train_estimator, write_cell
from nextstate.demo.reach.trials import TIME_LIMIT, TOLERANCE, judge, reach_gap, true_duck
from nextstate.demo.tracking import unseen_seeds
from nextstate.demo.worker import worker
from nextstate.learning.collect import Collector, CollectSettings
from nextstate.learning.journal import Journal
from nextstate.report.demo_reach import CONDITIONS, Attempt, write_reach_report
from nextstate.robot.robot import load_robot
from nextstate.runtime.rig import Rig
from nextstate.sim.engine import make_engine
from nextstate.vision_training.recipe import PLAIN, Recipe
from nextstate.vision_training.visual_gap import FeatureNetwork


class ReachSize(NamedTuple):
    """How much is trained, collected and scored."""

    steps: int  # for each estimator
    episodes: int  # of 6 s, in free space
    attempts: int  # in each condition


FULL, QUICK = ReachSize(250, 4, 20), ReachSize(150, 2, 3)


class ReachDemo:
    """Each estimator has a folder with its own robot file, and a graph that is started on that."""

    def __init__(
        self, out: Path, engine: str, seed: int, size: ReachSize, progress: Callable[[str], None]
    ) -> None:
        refuse_existing(out)
        self._out, self._engine, self._seed, self._size = out, engine, seed, size
        self._progress = progress
        self._recipe = Recipe(distance=DISTANCE, steps=size.steps, rotations=8000)
        self._attempts: dict[str, list[Attempt]] = {name: [] for name in CONDITIONS}
        make_engine(engine, load_robot("iiwa")).close()  # refused now, it leaves no folder behind
        try:
            FeatureNetwork(self._recipe.backbone)  # downloads it, once for both estimators
        except (InputError, ImportError) as error:
            progress(f"warning: going on with no pretrained network, since {error}")
            self._recipe = self._recipe.model_copy(update={"backbone": "none"})

    def run(self, use_ros: bool) -> dict[str, Any]:
        """Write everything under ``out`` and return the summary."""
        out, progress = self._out, self._progress
        with closing(Journal(out, "reach")) as journal:
            robots = {name: load_robot(write_cell(out / name)) for name in ("randomised", "plain")}
            self._robot = robot = robots["randomised"]
            self._gap = reach_gap(robot, self._seed)
            write_atomically(file := out / "gap.yaml", self._gap.to_yaml())
            self._train()
            for estimator, each in robots.items():
                with closing(start_rig(each, file, self._engine, use_ros, self._restate)) as rig:
                    if not journal.rounds:
                        progress("collecting and learning, clear of the table")
                        settings = CollectSettings(1, self._size.episodes, 6.0, self._seed)
                        Collector(rig, robot, journal, settings, progress).run()
                    rig.load_model(journal.best_model)
                    for name, condition in CONDITIONS.items():
                        if condition.estimator == estimator:
                            self._score(rig, name)
            summary = {
                "task": "reach",
                "tolerance": TOLERANCE,
                "attempts": {k: [each.result for each in v] for k, v in self._attempts.items()},
                "robot_seconds": journal.rounds[-1].robot_seconds,
                "training_steps": self._size.steps,
                "backbone": self._recipe.backbone,
                "transport": rig.transport,
                "engine": self._engine,
                "seed": self._seed,
            }
        write_atomically(out / "summary.json", json.dumps(summary, indent=2) + "\n")
        progress("drawing the report")
        write_reach_report(out / "report.html", robot, summary, self._attempts)
        return summary

    def _restate(self, step: str) -> None:
        """The other demos count four steps, and this one has more."""
        self._progress(step.partition("] ")[2])

    def _train(self) -> None:
        self._progress("training two pose estimators, on randomised and on plain renders")
        with worker() as beside:
            recipe = self._recipe.model_copy(update={"randomise": PLAIN})
            plain = beside.submit(train_estimator, self._out / "plain", recipe)
            train_estimator(self._out / "randomised", self._recipe, self._progress)
            plain.result()
            beside.shutdown()  # ended abruptly, it would leak a semaphore of PyTorch's exporter

    def _score(self, rig: Rig, name: str) -> None:
        robot, condition, attempts = self._robot, CONDITIONS[name], self._attempts[name]
        layers = Layers() if condition.has_model else DIRECT
        (folder := self._out / "scored" / name).mkdir(parents=True)
        for number, seed in enumerate(unseen_seeds(self._seed, 3, self._size.attempts), 1):
            bag = folder / str(number)
            run = rig.run_episode(EpisodePlan(seed, TIME_LIMIT, layers=layers), bag)
            result = judge(robot, self._gap, seed, run)
            attempts.append(Attempt(result, run.log, bag, true_duck(robot, self._gap, seed)))
        reached = sum(each.result["reached"] for each in attempts)
        self._progress(f"{condition.label}: reached in {reached} of {len(attempts)}")

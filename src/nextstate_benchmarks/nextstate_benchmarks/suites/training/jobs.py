"""The suite's units of work. Files travel as bytes, so a cluster needs no shared disk."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from nextstate.core import schema
from nextstate.core.ticks import DIRECT, EpisodePlan, Layers
from nextstate.logs.log import Log
from nextstate.rl.job import Job
from nextstate.rl.methods.identified import MODEL_FOLDER
from nextstate.rl.recipe import Recipe
from nextstate.rl.robot_files import POLICY_FILE, ROBOT_FILE
from nextstate.rl.run_folder import RunFolder, write_bytes
from nextstate.rl.trainer import train
from nextstate.robot.robot import Robot, load_robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps.gap import Gap
from nextstate_benchmarks.suites.training.adapting import Visited, visit
from nextstate_benchmarks.suites.training.scoring import mean_return
from nextstate_benchmarks.suites.training.tasks import ADAPTIVE, NOMINAL, STACKED, Task

Files = dict[str, bytes]


@dataclass(frozen=True)
class TargetData:
    """One target's logs and what was fitted to them, which all methods and seeds share."""

    logs: list[Log]
    described: Files  # the inverse model for the robot as described
    identified: Files  # the identified robot, its inverse model and its hybrid twin


@dataclass(frozen=True)
class TrainingJob:
    """One method and seed. One that has seen a target is scored on that one alone."""

    task: Task
    method: str
    seed: int
    target: str | None = None
    evidence: dict[str, TargetData] = field(default_factory=dict)
    nominal: Files = field(default_factory=dict)  # the run that methods on the robot start from


@dataclass(frozen=True)
class TrainingResult:
    """``returns`` are by target, and by whether the inverse model was on top."""

    summary: dict[str, Any]
    files: Files
    returns: dict[tuple[str, bool], float]
    seconds: float  # of CPU time, for training
    visits: dict[str, Visited] = field(default_factory=dict)  # by target, if it adapts


def train_first(run: TrainingJob) -> TrainingResult:
    """The nominal policy, with its return on the source."""
    with _scratch() as folder:
        started, summary = time.process_time(), train(_job(run, folder))
        seconds, robot = time.process_time() - started, load_robot(summary["robot"])
        source = {("source", False): mean_return(robot, robot, Gap(), run.task.scored)}
        return TrainingResult(summary, _pack(folder / "run"), source, seconds)


def gather(run: TrainingJob) -> TargetData:
    """Record the nominal policy on a target, and fit to the logs."""
    task, (episodes, seconds) = run.task, run.task.logged
    with _scratch() as folder:
        robot = _nominal_robot(run, folder)
        with closing(InProcessRig(robot, task.targets[str(run.target)])) as rig:
            # A walker would fall at once without the layers that learn online.
            plan = EpisodePlan(
                0, seconds, exploration=1, layers=Layers() if robot.inverts_simulator else DIRECT
            )
            plans = (replace(plan, seed=2 * index + 1) for index in range(episodes))
            logs = [rig.run_episode(plan).log for plan in plans]

        def fitted(name: str, *methods: str) -> Files:
            recipe = schema.validate(Recipe, {"methods": list(methods)}, name)
            for part in Job(
                task.robot(), recipe, folder / name, folder / name, logs, cores=1
            ).parts:
                part.prepare()
            return _pack(folder / name)

        grounds = "identified" in task.methods
        identified = fitted("identified", "identified", "twin", "correct") if grounds else {}
        return TargetData(logs, fitted("described", "correct"), identified)


def train_and_score(run: TrainingJob) -> TrainingResult:
    """The nominal policy has been trained already."""
    task = run.task
    with _scratch() as folder:
        summary, seconds = {}, 0.0
        if run.method == NOMINAL:
            robot = _nominal_robot(run, folder)
        else:
            started, summary = time.process_time(), train(_job(run, folder))
            seconds, robot = time.process_time() - started, load_robot(summary["robot"])
        returns, visits, trained = {}, {}, robot
        for target in [run.target] if run.target else task.targets:
            evidence, gap = run.evidence[target], task.targets[target]
            if run.method in ADAPTIVE:
                visits[target] = visit(task, trained, gap, folder / f"adapted-{target}")
                robot = load_robot(visits[target].summary["robot"])
            own = "identified" in summary.get("methods", ())
            _unpack(evidence.identified if own else evidence.described, folder / target)
            model = folder / target / MODEL_FOLDER
            returns[target, True] = mean_return(robot, task.robot(), gap, task.scored, model)
            if run.method != STACKED:
                returns[target, False] = mean_return(robot, task.robot(), gap, task.scored)
        return TrainingResult(summary, {}, returns, seconds, visits)


def _job(run: TrainingJob, folder: Path) -> Job:
    task, entry = run.task, run.task.methods[run.method]
    data = {**task.recipe, "seed": run.seed, "methods": list(entry.lines)}
    data |= ({"ranges": task.ranges} if entry.randomises else {}) | entry.changes
    recipe = schema.validate(Recipe, data, run.method)
    if recipe.has("on_robot"):
        robot, gap = _nominal_robot(run, folder), task.targets[str(run.target)]
        job = Job(robot, recipe, folder / "recipe.yaml", folder / "run", cores=1)
        job.connect = lambda: InProcessRig(robot, gap)
        return job
    logs = run.evidence[run.target].logs if run.target else []
    job = Job(task.robot(), recipe, folder / "recipe.yaml", folder / "run", logs, cores=1)
    if run.target and recipe.has("identified"):  # as in a resumed run, which fits nothing again
        RunFolder(job).close()
        _unpack(run.evidence[run.target].identified, job.folder)
    return job


def _nominal_robot(run: TrainingJob, folder: Path) -> Robot:
    _unpack(run.nominal, folder / NOMINAL)
    robot = run.task.robot()
    policy = robot.spec.policy.model_copy(update={"file": POLICY_FILE})
    spec = robot.spec.model_copy(update={"policy": policy})
    spec = spec.model_copy(update={"description": str(robot.description.path)})
    return Robot(spec, robot.description, folder / NOMINAL / ROBOT_FILE)


@contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        yield Path(name).resolve()


def _pack(folder: Path) -> Files:
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def _unpack(files: Files, folder: Path) -> None:
    for name, content in files.items():
        write_bytes(folder / name, content)

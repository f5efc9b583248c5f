"""What ``policy train`` asks for: one run, or a sweep over recipes and seeds."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from nextstate.core.errors import InputError
from nextstate.learning.logged_base import with_estimated_base
from nextstate.learning.vetting import vet_logs
from nextstate.logs.reading import read_log
from nextstate.rl.job import Job, usable_cores
from nextstate.rl.recipe import load_recipe
from nextstate.rl.robot_files import trainable
from nextstate.rl.spreading import spreading
from nextstate.rl.trainer import check, train
from nextstate.robot.robot import load_robot, shipped_robots
from nextstate.runtime.ros_support import attach_rig


@dataclass(frozen=True)
class TrainingRun:
    """Names and paths only, so that another process or machine can carry it out."""

    robot: str
    recipe: str
    folder: Path
    logs: Sequence[Path] = ()
    mapping: Path | None = None
    namespace: str = ""
    seed_offset: int = 0

    def job(self, cores: int, progress: Callable[[str], None]) -> Job:
        """Read the files."""
        robot, (recipe, source) = load_robot(self.robot), load_recipe(self.recipe)
        recipe = recipe.model_copy(update={"seed": recipe.seed + self.seed_offset})
        trained = trainable(robot)  # a walker with no policy yet would be read without its base
        read = (read_log(path, trained, self.mapping) for path in self.logs)
        logs = [with_estimated_base(log, trained) for log in read]
        connect = partial(attach_rig, robot, self.namespace)
        return Job(robot, recipe, source, self.folder, logs, connect, cores, progress)


def vet(job: Job) -> None:
    """Say what was assumed about the logs, and refuse those that ``nextstate train`` would."""
    for log in job.logs:
        for note in log.notes:
            job.progress(f"note: {log.source}: {note}")
    # An arm's identification and twin judge logs by themselves, and can do without commands.
    replays = job.robot.inverts_simulator or any(method.needs_logs for method in job.recipe.methods)
    if job.logs and job.reads_logs and replays:
        # Trajectories can be matched on a free swing, but no model of the motors fitted to one.
        fits_motors = any(map(job.recipe.has, ("correct", "gat", "identified")))
        for warning in vet_logs(job.robot, job.segments, may_coast=not fits_motors):
            job.progress(f"warning: {warning}")


def sweep(
    first: TrainingRun, recipes: Sequence[str], seeds: int, ray_address: str | None
) -> list[dict[str, Any]]:
    """Train each recipe with each seed, in folders of their own under the first run's."""
    names = [Path(recipe).stem for recipe in recipes]
    if len(set(names)) < len(names):
        raise InputError("--recipe: two have one name. Accepted: files with different names")
    first = replace(
        first,
        robot=first.robot if first.robot in shipped_robots() else _anywhere(first.robot),
        logs=[path.absolute() for path in first.logs],
        mapping=first.mapping and first.mapping.absolute(),
    )
    reads = [replace(first, recipe=each).job(1, _say).reads_logs for each in recipes]
    runs = []
    for recipe, name, reads_logs in zip(recipes, names, reads, strict=True):
        loaded, source = load_recipe(recipe)
        if loaded.has("on_robot"):
            raise InputError(f"{source}: methods: on_robot has one robot. Accepted: a single run")
        logs = first.logs if reads_logs or not any(reads) else ()  # a baseline may read none
        run = replace(first, recipe=str(source), logs=logs)
        job = run.job(1, _say)  # the seeds share one reading of the logs
        for offset in range(seeds):
            seeded = loaded.model_copy(update={"seed": loaded.seed + offset})
            folder = first.folder.absolute() / f"{name}-seed{seeded.seed}"
            check(replace(job, recipe=seeded, folder=folder))
            runs.append(replace(run, folder=folder, seed_offset=offset))
        vet(job)
    with spreading(ray_address, min(usable_cores(), len(runs))) as spread:
        return list(spread(_train, runs))


def _train(run: TrainingRun) -> dict[str, Any]:
    return train(run.job(1, lambda message: _say(f"{run.folder.name}: {message}")))


def _anywhere(path: str) -> str:
    return str(Path(path).expanduser().absolute())


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)

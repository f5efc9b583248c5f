"""What ``policy train`` asks for: one run, or a sweep over recipes and seeds."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from nextstate.errors import InputError
from nextstate.logs.reading import read_log
from nextstate.loop.ros_support import attach_rig
from nextstate.rl.job import Job, usable_cores
from nextstate.rl.recipe import load_recipe
from nextstate.rl.spreading import spreading
from nextstate.rl.trainer import check, train
from nextstate.robot.robot import load_robot, shipped_robots


@dataclass(frozen=True)
class Run:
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
        logs = [read_log(path, robot, self.mapping, reference=False) for path in self.logs]
        connect = partial(attach_rig, robot, self.namespace)
        return Job(robot, recipe, source, self.folder, logs, connect, cores, progress)


def sweep(
    first: Run, recipes: Sequence[str], seeds: int, ray_address: str | None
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
    runs = []
    for recipe, name in zip(recipes, names, strict=True):
        loaded, source = load_recipe(recipe)
        if loaded.has("on_robot"):
            raise InputError(f"{source}: methods: on_robot has one robot. Accepted: a single run")
        for offset in range(seeds):
            folder = first.folder.absolute() / f"{name}-seed{loaded.seed + offset}"
            runs.append(replace(first, recipe=str(source), folder=folder, seed_offset=offset))
            check(runs[-1].job(1, _say))
    with spreading(ray_address, min(usable_cores(), len(runs))) as spread:
        return list(spread(_train, runs))


def _train(run: Run) -> dict[str, Any]:
    return train(run.job(1, lambda message: _say(f"{run.folder.name}: {message}")))


def _anywhere(path: str) -> str:
    return str(Path(path).expanduser().absolute())


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)

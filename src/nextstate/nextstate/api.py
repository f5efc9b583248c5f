"""The functions behind ``nextstate.__all__``. docs/api.md describes them.

Robots, models and gaps are named as on the command line, so that no inner class becomes public.
"""

import math
import os
from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from nextstate.control.model_files import load_model
from nextstate.core.errors import InputError
from nextstate.core.ticks import DIRECT, EpisodePlan, Layers
from nextstate.learning.from_logs import train_from_logs
from nextstate.learning.logged_base import with_estimated_base
from nextstate.logs import reading
from nextstate.logs.log import Log
from nextstate.robot.robot import Robot, load_robot
from nextstate.runtime import simulation
from nextstate.runtime.trajectory_file import load_trajectory
from nextstate.safety.detection.replay import summarise_changes
from nextstate.sim.gaps.gap import Gap, load_gap

__all__ = ["Log", "detect", "read_log", "simulate", "train"]

StrPath = str | os.PathLike[str]


def read_log(path: StrPath, *, robot: StrPath, mapping: StrPath | None = None) -> Log:
    """Read a bag or a table of a robot, in SI units and in the order of its joints.

    The robot is required since it says what the commands mean: they may lack the gravity torque.
    """
    loaded = load_robot(os.fspath(robot))
    return reading.read_log(_path(path), loaded, None if mapping is None else _path(mapping))


def simulate(
    *,
    robot: StrPath,
    duration: float,
    gap: StrPath | None = None,
    model: StrPath | None = None,
    direct: bool = False,
    engine: str | None = None,
    seed: int = 0,
    record: StrPath | None = None,
    trajectory: StrPath | None = None,
) -> Log:
    """Run the robot's task for ``duration`` seconds on a simulated target, without ROS.

    ``direct`` sends the policy's own commands. ``record`` is a new folder, which becomes a bag.
    """
    if not isinstance(duration, Real) or not 0 < duration < math.inf:
        raise InputError(f"duration: got {duration!r}. Accepted: a finite number of seconds over 0")
    plan = EpisodePlan(_seed(seed), float(duration), layers=DIRECT if direct else Layers())
    loaded = load_robot(os.fspath(robot))
    effects = Gap() if gap is None else load_gap(os.fspath(gap), loaded, plan.seed)
    points = None if trajectory is None else load_trajectory(_path(trajectory), loaded)
    folder, bag = (None if each is None else _path(each) for each in (model, record))
    result = simulation.simulate(
        loaded, effects, plan, model=folder, engine=engine, trajectory=points, record=bag
    )
    notes = (*result.log.notes, *filter(None, [result.stopped]))
    return replace(result.log, notes=notes)


def train(
    logs: Log | StrPath | Iterable[Log | StrPath], *, robot: StrPath, out: StrPath, seed: int = 0
) -> dict[str, Any]:
    """Write a model to the new folder ``out``. Returns what ``nextstate train --json`` prints."""
    given = [logs] if isinstance(logs, Log | str | os.PathLike) else list(logs)
    if not given:
        raise InputError("logs: got none. Accepted: one or more bags, tables or Log objects")
    loaded = load_robot(os.fspath(robot))
    read = (_log(each, loaded) for each in given)
    return train_from_logs(loaded, read, _path(out), _seed(seed), lambda message: None)


def detect(log: Log | StrPath, *, robot: StrPath, model: StrPath | None = None) -> dict[str, Any]:
    """Find where a log's robot changed. Returns what ``nextstate detect --json`` prints."""
    loaded = load_robot(os.fspath(robot))
    frozen = None if model is None else load_model(_path(model), loaded)
    return summarise_changes(loaded, frozen, with_estimated_base(_log(log, loaded), loaded))


def _path(path: StrPath) -> Path:
    return Path(path).expanduser()


def _log(log: Log | StrPath, robot: Robot) -> Log:
    return log if isinstance(log, Log) else reading.read_log(_path(log), robot)


def _seed(seed: object) -> int:
    if not isinstance(seed, Integral) or not 0 <= int(seed) <= 2**31:
        raise InputError(f"seed: got {seed!r}. Accepted: a whole number from 0 to {2**31}")
    return int(seed)

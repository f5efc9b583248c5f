"""How much of a policy's return each method keeps across reality gaps."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from nextstate.rl.job import usable_cores
from nextstate.rl.spreading import spreading
from nextstate.robot.robot import Robot
from nextstate_benchmarks.suites import Request, row
from nextstate_benchmarks.suites.transfer import falls
from nextstate_benchmarks.suites.transfer.study import (
    FULL,
    METHODS,
    QUICK,
    Effort,
    MethodScore,
    Study,
    Yardstick,
    setting_for,
)
from nextstate_benchmarks.suites.transfer.summary import Cell, summarise
from nextstate_benchmarks.suites.transfer.tasks import (
    GAPS,
    HEADROOM,
    SIZES,
    load_task,
    source_setting,
    target_setting,
    with_own_motors,
)

TASKS = tuple(SIZES)
SPREADS = True


@dataclass(frozen=True)
class _Job:
    cell: Cell
    effort: Effort
    data: Path | None
    scratch: Path


def run(request: Request, methods: Sequence[str] = METHODS) -> dict[str, Any]:
    """Each cell is a job of its own, and its result does not depend on where it runs."""
    tasks, notes = [task for task in TASKS if request.wants(task)], []
    if request.data is None and request.task is None:
        tasks.remove("go1")
        notes.append("go1 was left out: it needs --data, the folder that holds its policy.")
    effort = QUICK if request.quick else FULL
    findings: dict[Cell, MethodScore] = {}
    fall_rows = []
    with (
        tempfile.TemporaryDirectory() as scratch,
        spreading(request.ray, usable_cores()) as spread,
    ):
        for task in tasks:  # so that one that cannot be loaded is refused at once
            _robot(task, request.data, Path(scratch))
        cells = [cell for task in tasks for cell in _cells(task) if cell[2] in methods]
        jobs = [_Job(cell, effort, request.data, Path(scratch)) for cell in cells]
        for done, (job, found) in enumerate(zip(jobs, spread(_run_job, jobs), strict=True), 1):
            if isinstance(found, MethodScore):
                findings[job.cell] = found
                outcome = f"{fmean(found.curve[max(found.curve)]):.2f}"
            else:
                fall_rows.append(row(*job.cell, "falls", found))
                outcome = f"{found} falls in {falls.RUNS} runs"
            request.progress(f"[{done}/{len(jobs)}] {' '.join(job.cell)}: {outcome}")
    result = summarise(findings)
    notes.append(
        "Robots have their own motors and noisy sensors, and the oracle exact sensors. The methods "
        f"named _paper have exact sensors, and {HEADROOM:g} times the torque that a learned policy "
        "was made for."
    )
    return result | {"rows": result["rows"] + fall_rows, "notes": notes}


def _cells(task: str) -> list[Cell]:
    cells = [(task, falls.GAP, method) for method in falls.METHODS if task == "go1"]
    return cells + [(task, gap, method) for gap in GAPS for method in METHODS]


def _run_job(job: _Job) -> MethodScore | int:
    task, gap, method = job.cell
    robot = _robot(task, job.data, job.scratch)
    if gap == falls.GAP:
        return falls.count_falls(robot, method)
    setting = setting_for(method, target_setting(robot, gap, SIZES[task]))
    yardstick = _yardstick(robot, job.effort, method.endswith("_paper"))
    return Study(setting, job.effort, yardstick).run(method)


@cache
def _yardstick(robot: Robot, effort: Effort, is_paper: bool) -> Yardstick:
    """The source has exact sensors, and the motors of the method that is scored against it."""
    source = robot if is_paper else with_own_motors(source_setting(robot)).robot
    return Yardstick.of(source, effort)


_robot = cache(load_task)

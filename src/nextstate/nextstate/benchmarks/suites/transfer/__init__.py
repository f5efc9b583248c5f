"""How much of a policy's return each method keeps across reality gaps."""

import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from nextstate.benchmarks.suites import Request, row
from nextstate.benchmarks.suites.transfer import falls
from nextstate.benchmarks.suites.transfer.study import (
    FULL,
    QUICK,
    Effort,
    Finding,
    Study,
    Yardstick,
    methods_for,
)
from nextstate.benchmarks.suites.transfer.summary import Cell, summarise
from nextstate.benchmarks.suites.transfer.tasks import (
    GAPS,
    HEADROOM,
    SIZES,
    load_task,
    target_setting,
)
from nextstate.rl.job import usable_cores
from nextstate.rl.spreading import spreading
from nextstate.robot.robot import Robot

TASKS = tuple(SIZES)
SPREADS = True


@dataclass(frozen=True)
class _Job:
    cell: Cell
    effort: Effort
    data: Path | None
    scratch: Path


def run(request: Request) -> dict[str, Any]:
    """Each cell is a job of its own, and its result does not depend on where it runs."""
    tasks, notes = [task for task in TASKS if request.wants(task)], []
    if request.data is None and request.task is None:
        tasks.remove("go1")
        notes.append("go1 was left out: it needs --data, the folder that holds its policy.")
    effort = QUICK if request.quick else FULL
    findings: dict[Cell, Finding] = {}
    fall_rows = []
    with (
        tempfile.TemporaryDirectory() as scratch,
        spreading(request.ray, usable_cores()) as spread,
    ):
        jobs = [
            _Job(cell, effort, request.data, Path(scratch))
            for task in tasks
            for cell in _cells(task, _robot(task, request.data, Path(scratch)))
        ]
        for done, (job, found) in enumerate(zip(jobs, spread(_run_job, jobs), strict=True), 1):
            if isinstance(found, Finding):
                findings[job.cell] = found
                outcome = f"{fmean(found.curve[max(found.curve)]):.2f}"
            else:
                fall_rows.append(row(*job.cell, "falls", found))
                outcome = f"{found} falls in {falls.RUNS} runs"
            request.progress(f"[{done}/{len(jobs)}] {' '.join(job.cell)}: {outcome}")
    result = summarise(findings)
    notes.append(f"Motors have {HEADROOM:g} times the torque that a learned policy was made for.")
    return result | {"rows": result["rows"] + fall_rows, "notes": notes}


def _cells(task: str, robot: Robot) -> list[Cell]:
    cells = [(task, falls.GAP, method) for method in falls.METHODS if task == "go1"]
    return cells + [(task, gap, method) for gap in GAPS for method in methods_for(robot)]


def _run_job(job: _Job) -> Finding | int:
    task, gap, method = job.cell
    robot = _robot(task, job.data, job.scratch)
    if gap == falls.GAP:
        return falls.count_falls(robot, method)
    setting = target_setting(robot, gap, SIZES[task])
    return Study(setting, job.effort, _yardstick(robot, job.effort)).run(method)


_robot = cache(load_task)
_yardstick = cache(Yardstick.of)

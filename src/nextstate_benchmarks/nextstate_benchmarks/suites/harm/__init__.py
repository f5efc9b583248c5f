"""Whether nextstate is ever worse than the policy alone, on cases that are drawn at random.

case = draw_case("development", 7, data)
print(line(run_case(case, ["direct", "no_model"])))
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from nextstate.core.errors import InputError
from nextstate.rl.job import usable_cores
from nextstate.rl.spreading import Spread, spreading
from nextstate_benchmarks.suites import Request
from nextstate_benchmarks.suites.harm.cases import (
    SETS,
    draw_case,
    is_walker,
    missing_robots,
    robot_name,
)
from nextstate_benchmarks.suites.harm.results import METHODS, Result, append_result, read_results
from nextstate_benchmarks.suites.harm.runs import Lengths, record_logs, run_case
from nextstate_benchmarks.suites.harm.summary import line, summarise

__all__ = [
    "METHODS",
    "Lengths",
    "draw_case",
    "is_walker",
    "line",
    "notes",
    "read_results",
    "record_logs",
    "run_case",
    "run_cases",
    "summarise",
]

TASKS = SETS
SPREADS = True
RESUMES = True
_CASES, _QUICK_CASES = 200, 5


@dataclass(frozen=True)
class _Job:
    set_name: str
    number: int
    data: Path | None
    methods: tuple[str, ...]


def run(request: Request) -> dict[str, Any]:
    """The report set, unless the other is asked for."""
    set_name, results = request.task or SETS[0], []
    numbers = range(_QUICK_CASES if request.quick else _CASES)
    with spreading(request.ray, usable_cores()) as spread:
        for result in run_cases(set_name, numbers, request.data, METHODS, request.results, spread):
            request.progress(line(result))
            results.append(result)
    return {
        "rows": summarise(set_name, results),
        "cases": [asdict(result) for result in results],
        "notes": notes(set_name, request.data),
    }


def run_cases(
    set_name: str,
    numbers: Iterable[int],
    data: Path | None,
    methods: Sequence[str] = METHODS,
    file: Path | None = None,
    spread: Spread = map,
) -> Iterator[Result]:
    """In order. What ``file`` holds is not run again, and each new result is added to it."""
    stored = read_results(file, set_name) if file else {}
    jobs = []
    for number in numbers:
        old = stored.get(number)
        if old and old.robot != robot_name(set_name, number, data):
            raise InputError(f"{file}: case {number} was drawn with other robots. Use a new file")
        lacking = tuple(method for method in methods if not (old and method in old.scores))
        jobs.append(_Job(set_name, number, data, lacking))
    fresh = spread(_run_job, [job for job in jobs if job.methods])
    for job in jobs:
        if not job.methods:
            yield stored[job.number]
            continue
        result = next(fresh)
        if old := stored.get(job.number):
            scores = old.scores | result.scores
            result = replace(result, scores={m: scores[m] for m in METHODS if m in scores})
        if file:
            append_result(file, result)
        yield result


def notes(set_name: str, data: Path | None) -> list[str]:
    """What a reader of the figures has to know."""
    if missing := missing_robots(set_name, data):
        return [f"Left out, since --data (or NEXTSTATE_DATA) lacks them: {', '.join(missing)}."]
    return []


def _run_job(job: _Job) -> Result:
    return run_case(draw_case(job.set_name, job.number, job.data), job.methods)

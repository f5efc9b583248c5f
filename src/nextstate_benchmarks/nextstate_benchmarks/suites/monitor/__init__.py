"""``bench monitor``: how soon changes are detected, and how often nothing had changed."""

from typing import Any

from nextstate.core.errors import InputError
from nextstate_benchmarks.suites import Request
from nextstate_benchmarks.suites.monitor import iiwa, ordinary, pendulum, walkers

_RUNS = {pendulum.TASK: pendulum.run, iiwa.TASK: iiwa.run, iiwa.UNTRAINED_TASK: iiwa.run_untrained}
_LONG = {
    ordinary.TASK: ordinary.run,
    walkers.CHANGES_TASK: walkers.run_changes,
    walkers.WALKING_TASK: walkers.run_walking,
}
TASKS = (*_RUNS, *_LONG)
RESUMES = True


def run(request: Request) -> dict[str, Any]:
    """The short task, which needs files, goes first. The long ones have to be named."""
    if request.results and request.task != ordinary.TASK:
        raise InputError(f"--results: only --task {ordinary.TASK} can be resumed")
    if request.task in _LONG:
        return _LONG[request.task](request)
    parts = [each(request) for task, each in _RUNS.items() if request.wants(task)]
    if request.task is None:
        notes = [f"Not run: --task {task}, which is long." for task in _LONG]
        parts.append({"rows": [], "notes": notes})
    return {key: [item for part in parts for item in part[key]] for key in ("rows", "notes")}

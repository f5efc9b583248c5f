"""``bench monitor``: how soon changes are detected, and how often nothing had changed."""

from typing import Any

from nextstate.core.errors import InputError
from nextstate_benchmarks.suites import Request
from nextstate_benchmarks.suites.monitor import iiwa, ordinary, pendulum

_RUNS = {pendulum.TASK: pendulum.run, iiwa.TASK: iiwa.run, iiwa.UNTRAINED_TASK: iiwa.run_untrained}
TASKS = (*_RUNS, ordinary.TASK)
RESUMES = True


def run(request: Request) -> dict[str, Any]:
    """The short task, which needs files, goes first. Ordinary use is long, and has to be named."""
    if request.task == ordinary.TASK:
        return ordinary.run(request)
    if request.results:
        raise InputError(f"--results: only --task {ordinary.TASK} can be resumed")
    parts = [each(request) for task, each in _RUNS.items() if request.wants(task)]
    if request.task is None:
        parts.append({"rows": [], "notes": [f"Not run: --task {ordinary.TASK}, which is long."]})
    return {key: [item for part in parts for item in part[key]] for key in ("rows", "notes")}

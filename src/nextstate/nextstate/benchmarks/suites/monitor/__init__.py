"""``bench monitor``: how soon changes are detected, and how often nothing had changed."""

from typing import Any

from nextstate.benchmarks.suites import Request
from nextstate.benchmarks.suites.monitor import iiwa, pendulum

TASKS = (pendulum.TASK, iiwa.TASK)


def run(request: Request) -> dict[str, Any]:
    """Run the tasks that were asked for. The short one, which needs files, goes first."""
    parts = [task.run(request) for task in (pendulum, iiwa) if request.wants(task.TASK)]
    return {key: [item for part in parts for item in part[key]] for key in ("rows", "notes")}

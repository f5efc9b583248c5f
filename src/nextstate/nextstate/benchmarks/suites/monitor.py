"""``bench monitor``: how soon changes are detected, and how often nothing had changed."""

from typing import Any

from nextstate.benchmarks.suites import Request, monitor_iiwa, monitor_pendulum

TASKS = (monitor_pendulum.TASK, monitor_iiwa.TASK)


def run(request: Request) -> dict[str, Any]:
    """Run the tasks that were asked for. The short one, which needs files, goes first."""
    parts = [
        task.run(request) for task in (monitor_pendulum, monitor_iiwa) if request.wants(task.TASK)
    ]
    return {key: [item for part in parts for item in part[key]] for key in ("rows", "notes")}

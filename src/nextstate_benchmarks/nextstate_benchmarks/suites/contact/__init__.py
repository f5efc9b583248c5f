"""Arms that touch things, in one process. docs/results.md has the method.

Each task is a module with ``run(request) -> Iterator[Row]``.
"""

import importlib
from typing import Any

from nextstate_benchmarks.suites import Request, Row

TASKS: tuple[str, ...] = (
    "peg",
    "sweep",
    "wipe",
    "push",
    "real_pushes",
    "scans",
    "force",
    "alarms",
)  # fmt: skip


def run(request: Request) -> dict[str, Any]:
    """Every task that is asked for."""
    rows: list[Row] = []
    for task in filter(request.wants, TASKS):
        rows += importlib.import_module(f"{__name__}.{task}").run(request)
    return {"rows": rows, "notes": [] if request.data else ["Real pushes and scans need --data."]}

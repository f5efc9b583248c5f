"""The suites of ``nextstate bench``, one module or package each.

A suite has ``TASKS``, a tuple of names, and ``run(request: Request) -> dict``. The result holds
``rows``, each made by ``row``, optionally ``notes`` (sentences), and any other JSON.
"""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from nextstate.core.errors import InputError

Row = dict[str, str | float]


@dataclass(frozen=True)
class Request:
    """What the user asked a suite for."""

    quick: bool = False
    task: str | None = None  # None runs every task that can be run
    data: Path | None = None  # the folder of real robots' logs
    progress: Callable[[str], None] = lambda message: None
    ray: str | None = None  # a cluster's address, for a suite that sets ``SPREADS``
    results: Path | None = None  # a file of finished cases, for a suite that sets ``RESUMES``

    def wants(self, task: str) -> bool:
        """Whether a task is to be run."""
        return self.task in (None, task)


def row(task: str, gap: str, method: str, metric: str, value: float) -> Row:
    """One final figure."""
    return {"task": task, "gap": gap, "method": method, "metric": metric, "value": float(value)}


def suite_names() -> list[str]:
    """What ``nextstate bench`` takes."""
    return sorted(found.name for found in pkgutil.iter_modules(__path__))


def load_suite(name: str) -> ModuleType:
    """Import a suite by name."""
    if name not in (names := suite_names()):
        raise InputError(f"suite: got '{name}'. Accepted: {', '.join(names)}")
    return importlib.import_module(f"{__name__}.{name}")

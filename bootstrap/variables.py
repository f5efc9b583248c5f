"""Environment variables, most of which are lists of folders."""

import os
from collections.abc import Iterable
from pathlib import Path

from bootstrap.steps import STATE

Variables = dict[str, str]

_SEARCH_PATHS = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "AMENT_PREFIX_PATH", "CMAKE_PREFIX_PATH")


def inherited() -> Variables:
    """The caller's variables, without what an enclosing ``./run`` added."""
    variables = dict(os.environ)
    variables.pop("_ROS_WHEELS_BOOTSTRAP_COMPLETE", None)
    variables.pop("PYTHONHOME", None)
    for name in _SEARCH_PATHS:
        kept = [entry for entry in entries(variables, name) if f"/{STATE.name}/" not in entry]
        variables.pop(name, None)
        prepend(variables, name, kept)
    return variables


def entries(variables: Variables, name: str) -> list[str]:
    """The folders of a search path."""
    return [entry for entry in variables.get(name, "").split(os.pathsep) if entry]


def prepend(variables: Variables, name: str, folders: Iterable[Path | str]) -> None:
    """Put folders first in a search path."""
    joined = dict.fromkeys([*map(str, folders), *entries(variables, name)])
    if joined:
        variables[name] = os.pathsep.join(joined)

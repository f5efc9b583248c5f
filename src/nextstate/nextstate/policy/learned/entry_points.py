"""Loading a user's Python function that a robot file names."""

import importlib
import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import Any

from nextstate.core.errors import InputError


def load_entry_point(reference: str, folder: Path) -> Callable[..., Any]:
    """``package.module:name``, or ``file.py:name`` with the file relative to ``folder``."""
    place, _, name = reference.rpartition(":")
    if not place or not name:
        raise InputError(f"got '{reference}'. Accepted: module:function, or file.py:function")
    try:
        path = entry_point_file(reference, folder)
        found = getattr(_run_file(path) if path else importlib.import_module(place), name)
    except Exception as error:  # a user's module can raise anything
        raise InputError(f"cannot load '{reference}': {type(error).__name__}: {error}") from error
    if not callable(found):
        raise InputError(f"'{reference}' is not a function or a class")
    function: Callable[..., Any] = found
    return function


def entry_point_file(reference: str, folder: Path) -> Path | None:
    """The file that ``file.py:name`` names, or None for any other reference."""
    place = reference.rpartition(":")[0]
    return folder / Path(place).expanduser() if place.endswith(".py") else None


def _run_file(path: Path) -> object:
    spec = importlib.util.spec_from_file_location(path.stem, path)
    if spec is None or spec.loader is None:
        raise ImportError(f"{path} is not a Python file")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module

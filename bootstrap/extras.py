"""The libraries that few commands need, which are installed when one of those first runs."""

import os
import re
from itertools import pairwise
from pathlib import Path

from bootstrap.environment import Environment
from bootstrap.steps import SetupError, say

_ON_WARP = re.compile(rb"""^[^#\n]*\bphysics["']?\s*:\s*["']?warp""", re.MULTILINE)


def needed(arguments: list[str]) -> list[str]:
    """The requirements files for a command line of ``./run``."""
    if "--help" in arguments:
        return []
    return [
        extra
        for extra, is_needed in (("vision", _loads_network), ("warp", _steps_on_warp))
        if arguments in (["test"], ["setup", extra]) or is_needed(arguments)
    ]


def install(environment: Environment, extra: str, must: bool) -> None:
    """Unless it ``must`` succeed, the command goes on, and says so if it lacks a library."""
    if environment.has(extra) or environment.install(
        extra, f"installing the libraries for {extra}"
    ):
        return
    problem = f"pip could not install requirements/{extra}.txt (see {environment.log(extra)})."
    if must:
        raise SetupError(problem)
    say(problem)


def _loads_network(arguments: list[str]) -> bool:
    verb, options = "".join(arguments[:1]), {word.partition("=")[0] for word in arguments[1:]}
    return (
        arguments[:2] == ["vision", "train"]
        or (verb == "demo" and any(word.endswith("reach") for word in arguments))
        or (verb == "bench" and "vision" in arguments)
        or (verb == "gap" and len(arguments) > 2 and "--robot" not in options)
    )


def _steps_on_warp(arguments: list[str]) -> bool:
    words = [part for word in arguments for part in word.split("=", 1)]
    if arguments[:2] == ["bench", "training"]:
        return "gpu" in words
    if arguments[:2] != ["policy", "train"]:
        return False
    recipes = (Path(name) for flag, name in pairwise(words) if flag == "--recipe")
    return any(os.path.isfile(path) and _ON_WARP.search(path.read_bytes()) for path in recipes)

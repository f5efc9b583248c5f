"""Takes an executable to the Python that has nextstate's libraries.

Official ROS 2 builds and starts executables with the system's Python, which lacks them. So this
needs only the standard library.
"""

import gc
import os
import subprocess
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from shutil import which

from nextstate.core import distribution
from nextstate.core.errors import InputError

# Enough to tell our environment from a system on which apt and rosdep have installed a part.
_LIBRARIES = ("mcap", "onnxruntime", "pinocchio", "pybullet", "pydantic_core", "rosbags", "typer")
_PROBE = f"import sys, {__name__} as here; sys.exit(bool(here.missing_libraries()))"
_WHEELS_ARE_SET_UP = "_ROS_WHEELS_BOOTSTRAP_COMPLETE"  # holds for one environment only


def executable(module: str, needs_ros: bool = True) -> Callable[[], None]:
    """An entry point that runs a module's ``main``, and imports it only on the right Python."""

    def run() -> None:
        try:
            if needs_ros:
                distribution.require_supported()
            if missing := missing_libraries():
                _start_again(missing)
        except InputError as error:
            print(f"error: {error}", file=sys.stderr)
            sys.exit(2)
        # Looking for garbage among the libraries' objects would take a tenth of the start-up.
        gc.disable()
        program = import_module(module)
        gc.freeze()
        gc.enable()
        program.main()

    return run


def missing_libraries() -> list[str]:
    """Of this Python. None of them is imported."""
    return [name for name in _LIBRARIES if find_spec(name) is None]


def _start_again(missing: list[str]) -> None:
    """The process keeps its id, so whatever started it can still signal it and wait for it."""
    variables = {name: value for name, value in os.environ.items() if name != _WHEELS_ARE_SET_UP}
    candidates = _candidates()
    for python in candidates:
        if which(python):
            probe = subprocess.run([python, "-P", "-c", _PROBE], env=variables, capture_output=True)
            if probe.returncode == 0:
                os.execve(python, [python, *sys.argv], variables)
    raise InputError(
        f"{sys.executable} lacks {', '.join(missing)}, and no Python with nextstate's libraries is "
        f"among {', '.join(candidates)}. Activate the environment that has them, or use ./run. "
        "docs/install.md says how to make one"
    )


def _candidates() -> list[str]:
    """The workspace's own environment, the activated one, and the shell's Python."""
    environments = []
    if prefix := distribution.prefix_of("nextstate"):
        install = prefix.parent if prefix.name == "nextstate" else prefix  # or --merge-install
        environments.append(install.parent / "venv")
    if activated := os.environ.get("VIRTUAL_ENV"):
        environments.append(Path(activated))
    pythons = [str(folder / "bin" / "python3") for folder in environments]
    return list(dict.fromkeys([*pythons, which("python3") or "python3"]))

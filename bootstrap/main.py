"""The command line of ``./run``."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from bootstrap import extras, gazebo, ros, workspace
from bootstrap.environment import Environment, find_sourced_ros
from bootstrap.steps import ROOT, STATE, SetupError, run_step, say, setup_lock
from bootstrap.variables import Variables, inherited

_THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_USAGE = (
    "usage: ./run ARGS... | ./run test [ARGS...] | ./run setup [gazebo|vision|warp] | "
    "./run exec CMD..."
)


def main(arguments: list[str]) -> NoReturn:
    """Set up what is missing, then become the command."""
    verb, rest = "".join(arguments[:1]), arguments[1:]
    is_unknown = verb == "setup" and rest not in ([], ["gazebo"], ["vision"], ["warp"])
    if is_unknown or arguments == ["exec"]:
        print(_USAGE, file=sys.stderr)
        sys.exit(0 if rest in (["--help"], ["-h"]) else 2)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with setup_lock():
            environment, variables = _set_up(retry=verb == "setup")
            if arguments == ["setup", "gazebo"] or gazebo.is_outdated(environment):
                gazebo.install(environment, variables)
            for extra in extras.needed(arguments):
                extras.install(environment, extra, must=verb == "setup")
    except (SetupError, OSError) as error:
        say(str(error))
        sys.exit(1)
    except KeyboardInterrupt:
        say("interrupted. The next ./run finishes the set-up.")
        sys.exit(130)
    if verb == "setup":
        sys.exit(0)
    python = str(environment.python)
    commands = {"exec": rest, "test": ["sh", str(ROOT / "bootstrap" / "checks.sh"), *rest]}
    _become(commands.get(verb, [python, "-P", "-m", "nextstate", *arguments]), variables)


def _set_up(retry: bool) -> tuple[Environment, Variables]:
    """Bring the environment up to date. ``retry`` repeats steps that failed before."""
    if os.pathsep in str(ROOT):
        raise SetupError(f"{ROOT}: search paths cannot hold '{os.pathsep}'. Rename the folder.")
    variables = inherited()
    with_ros = variables.get("NEXTSTATE_NO_ROS", "") in ("", "0")
    sourced = find_sourced_ros(variables)
    if sourced and sourced.problem:
        say(f"going on without ROS 2: {sourced.problem}.")
        say("Source Jazzy, or use a shell with no ROS 2 sourced.")
        sourced, with_ros = None, False
    environment = Environment(variables, sourced)
    _install_core(environment, retry)
    built = _install_ros(environment, retry) if with_ros else workspace.WITHOUT_ROS
    variables = dict(variables)
    environment.activate(variables, environment.venv)
    workspace.activate(environment, built, variables)
    # The matrices are small, and spinning thread pools take cores from the control loop.
    threads = variables.get("OMP_NUM_THREADS", "1")
    variables = dict.fromkeys(_THREAD_COUNTS, threads) | variables
    _compile_kernels(environment, variables)
    return environment, variables


def _compile_kernels(environment: Environment, variables: Variables) -> None:
    """Otherwise each node of the first graph would, all at once. A failure shows when they run."""
    libraries, stamp = environment.stamp(environment.libraries).read(), environment.stamp("kernels")
    if stamp.read() != libraries:
        command = [str(environment.python), "-Pc", "import nextstate.runtime.lockstep"]
        run_step("compiling the control loop", command, environment.log("kernels"), variables)
        stamp.write(libraries)


def _install_core(environment: Environment, retry: bool) -> None:
    environment.create()
    title = "installing the pinned libraries (a few minutes, once)"
    pins = environment.libraries
    if not environment.has(pins) and not environment.install(pins, title):
        raise SetupError(
            f"pip could not install requirements/{pins}.txt (see {environment.log(pins)}). It "
            "needs a package index, and after Python 3.11 also g++ and Python's headers."
        )
    workspace.build(environment, workspace.WITHOUT_ROS, retry)
    remembered = STATE / "python"  # spares later runs the search
    if not remembered.exists():
        remembered.unlink(missing_ok=True)
        remembered.symlink_to(os.path.realpath(sys.executable))


def _install_ros(environment: Environment, retry: bool) -> list[Path]:
    """The packages that can be used: all of them, or those that need no ROS."""
    try:
        if not environment.sourced:
            ros.install_wheels(environment, retry)
        workspace.build(environment, workspace.packages(), retry)
    except SetupError as error:
        say(f"going on without ROS 2: {error}")
        return workspace.WITHOUT_ROS
    return workspace.packages()


def _become(command: list[str], variables: Variables) -> NoReturn:
    # Python ignores these two, and an ignored signal would stay ignored in the command.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, variables)
    except OSError as error:
        say(f"{command[0]}: {error.strerror}")
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)

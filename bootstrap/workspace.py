"""Building ``src/`` with colcon, and putting the result on the search paths.

Python modules are imported from ``src/`` itself, so editing one needs no build. The build supplies
messages, executables, entry points, data files and the ament index.
"""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bootstrap.environment import PINS, Environment
from bootstrap.ros import prepare_message_build
from bootstrap.steps import ROOT, SetupError, fingerprint, run_step
from bootstrap.variables import Variables, prepend

WITHOUT_ROS = [ROOT / "src" / "nextstate", ROOT / "src" / "nextstate_benchmarks"]
_LITTER = re.compile(r"__pycache__|.*\.egg-info|\..*|build")


def packages() -> list[Path]:
    """The folder of every package. Each is named after its package."""
    return sorted(manifest.parent for manifest in ROOT.glob("src/*/package.xml"))


def is_python(package: Path) -> bool:
    """Whether setuptools builds a package, and not CMake."""
    return not (package / "CMakeLists.txt").exists()


def build(environment: Environment, wanted: Sequence[Path], retry: bool) -> None:
    """Build what has changed. After a failure, try again only on ``retry`` or a further change."""
    inputs = {package: _inputs(package, environment) for package in wanted}
    stale = [p for p in wanted if environment.stamp(p.name).read() != inputs[p]]
    if not stale:
        return
    if not all(map(is_python, stale)):
        prepare_message_build(environment)
    failed = environment.stamp("colcon.failed")
    attempt = fingerprint(_files(ROOT / "src"), *inputs.values())
    if retry or failed.read() != attempt:
        for package in _colcon_build(environment, stale):
            environment.stamp(package.name).write(inputs[package])
    if broken := [p.name for p in stale if environment.stamp(p.name).read() != inputs[p]]:
        failed.write(attempt)
        raise SetupError(
            f"colcon could not build {', '.join(broken)} (see {environment.log('colcon')}). "
            "./run setup tries again."
        )
    failed.clear()


def activate(environment: Environment, built: Sequence[Path], variables: Variables) -> None:
    """Add built packages to ``variables``."""
    prefixes = [environment.folder / "install" / package.name for package in built]
    installed = [site for prefix in prefixes for site in prefix.glob("lib/python*/site-packages")]
    compiled = [prefix for prefix, p in zip(prefixes, built, strict=True) if not is_python(p)]
    prepend(variables, "PYTHONPATH", [*filter(is_python, built), *installed])
    prepend(variables, "AMENT_PREFIX_PATH", prefixes)
    prepend(variables, "CMAKE_PREFIX_PATH", compiled)
    prepend(variables, "LD_LIBRARY_PATH", [prefix / "lib" for prefix in compiled])
    prepend(variables, "PATH", [prefix / "bin" for prefix in prefixes if (prefix / "bin").is_dir()])


def _files(folder: Path, skip: Sequence[str] = ()) -> Iterator[Path]:
    for path in folder.iterdir() if folder.is_dir() else ():
        if path.name in skip or _LITTER.fullmatch(path.name):
            continue
        if path.is_file():
            yield path
        else:
            yield from _files(path)


def _inputs(package: Path, environment: Environment) -> str:
    """A fingerprint of all that a package's build depends on."""
    files = list(_files(package, skip=(package.name, "test") if is_python(package) else ()))
    if not is_python(package):
        files += [ROOT / "colcon.meta", PINS / "ros-wheels.txt"]
    return fingerprint(files, environment.version)


def _colcon_build(environment: Environment, stale: Sequence[Path]) -> list[Path]:
    """Build packages from nothing, and return those that succeeded."""
    names = [package.name for package in stale]
    for name in names:
        environment.stamp(name).clear()
        shutil.rmtree(environment.folder / "install" / name, ignore_errors=True)
    with _plain_workspace(environment) as workspace:
        venv = workspace / "environment" / "venv"
        python = str(venv / "bin" / "python")
        variables = {**environment.variables, "ROS_VERSION": "2", "ROS_PYTHON_VERSION": "3"}
        variables["PYTHONUNBUFFERED"] = "1"  # for the progress line
        environment.activate(variables, venv)
        # colcon is shown no other package, or it would source the script of an earlier build, or
        # miss that of a later one. No build here needs them, and ``activate`` does their job.
        command = [python, "-m", "colcon", "build", "--base-paths", *(f"src/{n}" for n in names)]
        command += ["--install-base", "environment/install", "--continue-on-error"]
        command += ["--cmake-args", f"-DPython3_EXECUTABLE={python}", "-DBUILD_TESTING=OFF"]
        title = f"building {', '.join(names)} with colcon"
        run_step(title, command, environment.log("colcon"), variables, workspace)
        built = [package for package in stale if _succeeded(workspace / "build" / package.name)]
    for package in built:
        _mend_scripts(environment.folder / "install" / package.name, package.name, python)
    return built


def _succeeded(build_folder: Path) -> bool:
    status = build_folder / "colcon_build.rc"
    return status.is_file() and status.read_text("utf-8").strip() == "0"


@contextmanager
def _plain_workspace(environment: Environment) -> Iterator[Path]:
    """A copy of the sources and a link to the environment, under a path without spaces.

    CMake, rosidl and setuptools each fail somewhere on a path that needs quoting.
    """
    import tempfile  # most runs build nothing, and start sooner without it

    parent = None if re.fullmatch(r"[\w/.-]+", tempfile.gettempdir(), re.ASCII) else "/tmp"
    with tempfile.TemporaryDirectory(prefix="nextstate-build-", dir=parent) as name:
        workspace = Path(name)
        for file in [ROOT / "colcon.meta", *_files(ROOT / "src")]:
            copy = workspace / file.relative_to(ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)
        (workspace / "environment").symlink_to(environment.folder)
        yield workspace


def _mend_scripts(prefix: Path, package: str, python: str) -> None:
    """Have executables take Python from PATH, since a first line cannot hold a space."""
    stale = b"#!" + os.fsencode(python)
    for script in [*prefix.glob("bin/*"), *prefix.glob(f"lib/{package}/*")]:
        if script.is_file() and (content := script.read_bytes()).startswith(stale):
            script.write_bytes(b"#!/usr/bin/env python3\n" + content.partition(b"\n")[2])

"""Gazebo Harmonic from conda-forge, made importable in the virtual environment."""

import shutil
from pathlib import Path

from bootstrap.environment import PINS, Environment
from bootstrap.steps import SetupError, fingerprint, run_step
from bootstrap.variables import Variables

_PINS = PINS / "gazebo.txt"
_INSTALLERS = ("micromamba", "mamba", "conda")

# A process holds one library of each name. Gazebo needs newer ones of these than most systems
# have, so Python loads conda-forge's at start-up. LD_LIBRARY_PATH would reach other programs too.
_LOADED_FIRST = (
    "libgcc_s.so.1",
    "libstdc++.so.6",
    "libcrypto.so.3",
    "libssl.so.3",
    "libsqlite3.so.0",
)

_TRIAL = """
from nextstate.sim.engine import make_engine
from nextstate.robot.robot import load_robot
robot = load_robot("iiwa")
engine = make_engine("gazebo", robot)
engine.step(robot.dynamics.gravity(robot.home))
engine.close()
"""


def is_outdated(environment: Environment) -> bool:
    """Whether Gazebo was installed here from other pins."""
    return environment.stamp("gazebo").read() not in ("", fingerprint([_PINS]))


def install(environment: Environment, variables: Variables) -> None:
    """Make the Gazebo engine work. ``variables`` are those of the activated environment."""
    prefix = environment.folder / "gazebo"
    stamp = environment.stamp("gazebo")
    if stamp.read() == fingerprint([_PINS]) and prefix.is_dir():
        return
    hook = environment.venv / environment.site_packages / "with_gazebo.pth"
    hook.unlink(missing_ok=True)
    stamp.clear()
    if environment.sourced and _works(environment, variables, "trying the system's Gazebo"):
        return
    _create(environment, prefix)
    libraries = [str(prefix / "lib" / name) for name in _LOADED_FIRST]
    hook.write_text(
        f"import sys; sys.path.append({str(_bindings(environment, prefix))!a})\n"
        f"import ctypes, os; list(map(ctypes.CDLL, filter(os.path.exists, {libraries!a})))\n",
        "ascii",
    )
    if not _works(environment, variables, "trying Gazebo"):
        hook.unlink()
        raise SetupError(f"Gazebo is installed but does not run (see {environment.log('trial')}).")
    stamp.write(fingerprint([_PINS]))


def _create(environment: Environment, prefix: Path) -> None:
    variables = environment.variables
    # In an initialised shell these are functions, and a variable names the program.
    names = [*_INSTALLERS, variables.get("MAMBA_EXE", ""), variables.get("CONDA_EXE", "")]
    installer = next(filter(None, (shutil.which(n, path=variables["PATH"]) for n in names)), None)
    if installer is None:
        raise SetupError(
            "Gazebo comes from conda-forge, and none of micromamba, mamba and conda is on PATH. "
            "Install one (micromamba is a single file), then repeat ./run setup gazebo."
        )
    shutil.rmtree(prefix, ignore_errors=True)
    pins = [line for line in _PINS.read_text("utf-8").splitlines() if line[:1] not in "#"]
    command = [installer, "create", "--yes", "--prefix", str(prefix), "--override-channels"]
    command += ["--channel", "conda-forge", f"python={environment.version}", *pins]
    title = "installing Gazebo Harmonic from conda-forge (3 GB)"
    if not run_step(title, command, environment.log("gazebo"), variables):
        raise SetupError(
            f"{Path(installer).name} could not install requirements/gazebo.txt for Python "
            f"{environment.version} (see {environment.log('gazebo')}). They are known to install "
            "for Python 3.11 on x86-64 Linux; docs/gazebo.md has the other ways."
        )


def _bindings(environment: Environment, prefix: Path) -> Path:
    """A folder with Gazebo's modules, and without the NumPy and PyBullet that came with them."""
    site = prefix / environment.site_packages
    bindings = site.with_name("bindings")  # as deep as the original: library paths are relative
    bindings.mkdir()
    for module in [site / "gz", *site.glob("sdformat14*")]:
        (bindings / module.name).symlink_to(module)
    return bindings


def _works(environment: Environment, variables: Variables, title: str) -> bool:
    command = [str(environment.python), "-P", "-c", _TRIAL]
    return run_step(title, command, environment.log("trial"), variables)

"""The virtual environment, and where its ROS 2 comes from."""

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from bootstrap.steps import ROOT, STATE, SetupError, Stamp, fingerprint, run_step
from bootstrap.variables import Variables, entries, prepend

PINS = ROOT / "requirements"
_SUPPORTED = "jazzy"


@dataclass(frozen=True)
class SourcedRos:
    """A ROS 2 installation that the caller's shell has sourced."""

    prefix: Path
    python_version: str  # the one its rclpy was compiled for, as "3.12"
    distribution: str

    @property
    def problem(self) -> str | None:
        """Why nextstate cannot use it."""
        if self.distribution != _SUPPORTED:
            return f"{self.prefix} is ROS 2 {self.distribution}, and only {_SUPPORTED} is supported"
        if int(self.python_version.split(".")[1]) < 11:
            return f"{self.prefix} is for Python {self.python_version}"
        return None


def find_sourced_ros(variables: Variables) -> SourcedRos | None:
    """The first prefix in ``AMENT_PREFIX_PATH`` that holds rclpy."""
    for prefix in map(Path, entries(variables, "AMENT_PREFIX_PATH")):
        for pattern in ("lib/python3.*/*-packages/rclpy", "local/lib/python3.*/*-packages/rclpy"):
            for rclpy in prefix.glob(pattern):
                version = rclpy.parent.parent.name.removeprefix("python")
                return SourcedRos(prefix, version, variables.get("ROS_DISTRO") or _SUPPORTED)
    return None


class Environment:
    """One folder under ``.run``. A sourced ROS 2 gets its own, so shells can alternate."""

    def __init__(self, variables: Variables, sourced: SourcedRos | None) -> None:
        self.variables = variables
        self.sourced = sourced
        own_version = f"{sys.version_info.major}.{sys.version_info.minor}"
        self.version = sourced.python_version if sourced else own_version
        self.folder = STATE / f"{'sourced' if sourced else 'wheels'}-{self.version}"
        # Jazzy's own packages are compiled against NumPy 1.26, and fail beside a later one.
        self.libraries = "jazzy-run" if sourced else "core"  # the pins to install
        self.venv = self.folder / "venv"
        self.python = self.venv / "bin" / "python"
        self.site_packages = Path("lib", f"python{self.version}", "site-packages")

    def stamp(self, name: str) -> Stamp:
        """A step's note. It goes when the environment does."""
        return Stamp(self.folder / "stamps" / name)

    def log(self, name: str) -> Path:
        """Where a step's output goes."""
        return self.folder / "logs" / f"{name}.log"

    def create(self) -> None:
        """Make the environment, or make it again if it was moved or left half-installed."""
        made_for = repr((str(ROOT), self.sourced))
        sound = self.python.exists() and not self.stamp("installing").read()
        if sound and self.stamp("venv").read() == made_for:
            return
        base = self._base_python()
        self.stamp("venv").clear()
        shutil.rmtree(self.folder, ignore_errors=True)
        # Official ROS 2 packages import libraries that apt installed.
        options = ["--system-site-packages"] if self.sourced else []
        command = [base, "-m", "venv", *options, str(self.venv)]
        title = f"making a Python {self.version} environment in {self.folder}"
        if not run_step(title, command, self.log("venv"), self.variables):
            raise SetupError(
                f"{base} cannot make a virtual environment. "
                f"On Debian or Ubuntu: sudo apt install python{self.version}-venv"
            )
        self.stamp("venv").write(made_for)

    def has(self, pins: str) -> bool:
        """Whether ``requirements/<pins>.txt`` is installed as it now reads."""
        return self.stamp(pins).read() == fingerprint(_with_included(PINS / f"{pins}.txt"))

    def install(self, pins: str, title: str) -> bool:
        """Install ``requirements/<pins>.txt``, and say whether that worked."""
        file = PINS / f"{pins}.txt"
        wanted = fingerprint(_with_included(file))
        # pip must not count what is only on the caller's PYTHONPATH as installed.
        variables = {name: value for name, value in self.variables.items() if name != "PYTHONPATH"}
        command = [str(self.python), "-m", "pip", "install", "--no-input", "-r", str(file)]
        self.stamp(pins).clear()
        # pip takes a package that it was killed while unpacking for a whole one.
        self.stamp("installing").write(pins)
        worked = run_step(title, command, self.log(pins), variables)
        self.stamp("installing").clear()
        if worked:
            self.stamp(pins).write(wanted)
        return worked

    def activate(self, variables: Variables, venv: Path) -> None:
        """Add the environment, reached at ``venv``, to ``variables``."""
        variables["VIRTUAL_ENV"] = str(venv)
        prepend(variables, "PATH", [venv / "bin"])
        if not self.sourced:
            prepend(variables, "AMENT_PREFIX_PATH", [venv])
            prepend(variables, "CMAKE_PREFIX_PATH", [venv])

    def _base_python(self) -> str:
        own = os.path.realpath(sys.executable)
        if not self.sourced:
            return own
        name = f"python{self.version}"
        for candidate in (self.sourced.prefix / "bin" / name, Path("/usr/bin", name)):
            if candidate.exists():
                return str(candidate)
        found = own if Path(own).name == name else shutil.which(name, path=self.variables["PATH"])
        if not found:
            raise SetupError(f"the ROS 2 in {self.sourced.prefix} needs {name}, which is missing.")
        return found


def _with_included(pins: Path) -> list[Path]:
    """A requirements file, and those that it reads with ``-r``."""
    names = [line[3:] for line in pins.read_text("utf-8").splitlines() if line.startswith("-r ")]
    return [pins, *(file for name in names for file in _with_included(pins.with_name(name)))]

"""Finding the ROS and Python packages that descriptions refer to, with or without ROS."""

import importlib.util
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from nextstate.core import extras
from nextstate.core.errors import InputError
from nextstate.core.files import read_text

_IN_PACKAGE = re.compile(r"(?:package://|model://|\$\(find\s+)([^/)\s]+)\)?/*(.*)")
_MANIFEST_NAME = re.compile(r"<name>\s*([^<\s]+)\s*</name>")


@dataclass(frozen=True)
class Packages:
    """Resolves references for a file in ``folder``. ``given`` maps package names to folders."""

    folder: Path
    given: Mapping[str, Path] = field(default_factory=dict)

    def find(self, name: str) -> Path | None:
        """A package's folder."""
        return next(self._folders(name), None)

    def locate(self, reference: str) -> Path | None:
        """The existing local file that a path or URL names."""
        # Unlike Path.is_file, this takes a name that is too long as a missing file.
        found = (path for path in self._candidates(reference) if os.path.isfile(path))
        return next((Path(os.path.abspath(path)) for path in found), None)

    def _candidates(self, reference: str) -> Iterator[Path]:
        reference = reference.strip().replace("\\", "/").removeprefix("file://")
        if found := _IN_PACKAGE.fullmatch(reference):
            yield from (folder / found[2] for folder in self._folders(found[1]))
            # Downloads often rename the package's folder, and PyBullet's files leave it out.
            for folder in (self.folder, self.folder.parent):
                yield from (folder / found[2], folder / found[1] / found[2])
        else:
            yield from (self.folder / reference, self.folder / unquote(reference))

    def _folders(self, name: str) -> Iterator[Path]:
        return (folder for folder in self._guesses(name) if os.path.isdir(folder))

    def _guesses(self, name: str) -> Iterator[Path]:
        if name in self.given:
            yield self.given[name]
        ancestors = [self.folder, *self.folder.parents]
        yield from (folder for folder in ancestors if _package_name(folder) == name)
        yield from (folder / name for folder in ancestors)
        yield from (prefix / "share" / name for prefix in _search_path("AMENT_PREFIX_PATH"))
        for entry in _search_path("ROS_PACKAGE_PATH"):
            yield entry if _package_name(entry) == name else entry / name
        # Looking up a name without dots finds a Python package without importing anything.
        if name.isidentifier() and not name.startswith("__"):
            found = importlib.util.find_spec(name)
            yield from map(Path, (found and found.submodule_search_locations) or ())


def missing_package(name: str) -> str:
    """What to tell someone whose description needs a package that cannot be found."""
    if name in extras.EXTRA_OF_MODULE:
        return str(extras.missing(name, "it"))
    return (
        f"the package '{name}' was not found. Source its workspace, or name its folder with "
        f"`init --package {name}=DIR` (`packages` in a robot file)"
    )


def package_of(reference: str) -> str | None:
    """The package that a reference points into, if any."""
    found = _IN_PACKAGE.fullmatch(reference)
    return found[1] if found else None


def package_folders(packages: Mapping[str, str], folder: Path) -> dict[str, Path]:
    """Check the folders that a user gave, which may be relative to ``folder``."""
    found = {name: (folder / os.path.expanduser(path)).resolve() for name, path in packages.items()}
    for name, path in found.items():
        if not path.is_dir():
            raise InputError(f"package '{name}': {path} is not a folder")
    return found


def _package_name(folder: Path) -> str:
    manifest = folder / "package.xml"
    found = _MANIFEST_NAME.search(read_text(manifest)) if os.path.isfile(manifest) else None
    return found[1] if found else folder.name


def _search_path(variable: str) -> list[Path]:
    return [Path(entry) for entry in os.environ.get(variable, "").split(os.pathsep) if entry]

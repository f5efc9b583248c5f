"""A collection folder, and the record that lets a killed collection resume."""

import fcntl
import shutil
from pathlib import Path
from typing import Annotated

from nextstate.core import schema
from nextstate.core.errors import InputError
from nextstate.core.files import new_folder, refuse_existing, write_atomically

FORMAT_VERSION = 1


class EpisodeRecord(schema.Schema):
    """An episode that ran to an end."""

    bag: str
    conditions: str  # its trajectory and model; a trial may be compared only with its like
    outcome: str
    tracking_rms: float | None  # rad; None unless it completed


class RoundRecord(schema.Schema):
    """A finished round."""

    number: int
    robot_seconds: float  # of all rounds so far
    trained_on: list[str]
    model: str | None  # the candidate, if one could be trained
    accepted: bool
    reason: str
    # rad, on the check's trajectory: "direct", "old" and, if it was tried, "new"
    tracking_rms: dict[str, float | None] = {}  # None where the episode ended early


class _Entries(schema.Schema):
    format_version: Annotated[int, schema.up_to_version(FORMAT_VERSION)] = FORMAT_VERSION
    robot: str
    simulated: bool | None = None  # None until a graph has been reached
    episodes: dict[str, EpisodeRecord] = {}
    rounds: list[RoundRecord] = []


class Journal:
    """``collection.json``, ``bags/``, all candidates in ``models/`` and the best in ``model/``."""

    def __init__(self, folder: Path, robot_name: str) -> None:
        self.folder = folder.resolve()
        self._path = self.folder / "collection.json"
        if not self._path.is_file():
            refuse_existing(folder)
            write_atomically(self._path, _Entries(robot=robot_name).model_dump_json(indent=1))
        self._entries = schema.validate(_Entries, schema.read_json(self._path), self._path)
        if self._entries.robot != robot_name:
            raise InputError(
                f"{self._path}: robot: this collection is of '{self._entries.robot}', not "
                f"'{robot_name}'. Choose another --out"
            )
        self._lock = (self.folder / ".lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            self._lock.close()
            raise InputError(f"{folder}: another collect is writing to it") from error

    @property
    def episodes(self) -> dict[str, EpisodeRecord]:
        """By the episode's name."""
        return self._entries.episodes

    @property
    def rounds(self) -> list[RoundRecord]:
        """In order."""
        return self._entries.rounds

    @property
    def best_round(self) -> RoundRecord | None:
        """The last round whose model was accepted."""
        return next((each for each in reversed(self.rounds) if each.accepted), None)

    @property
    def best_model(self) -> Path | None:
        """That round's model."""
        best = self.best_round
        return self.folder / best.model if best and best.model else None

    def bags(self) -> list[Path]:
        """Every bag, those that a kill cut off included."""
        return sorted(path for path in self.folder.glob("bags/[!.]*") if path.is_dir())

    def unused(self, kind: str, name: str) -> Path:
        """A path under ``bags`` or ``models`` that leaves earlier attempts alone."""
        path, attempt = self.folder / kind / name, 1
        while path.exists():
            attempt += 1
            path = path.with_name(f"{name}_attempt{attempt}")
        return path

    def relative(self, path: Path) -> str:
        """As the journal stores it, so that the folder can be moved."""
        return path.relative_to(self.folder).as_posix()

    def bind(self, simulated: bool) -> None:
        """Refuse to carry a simulation's bags and models over to a robot, or the reverse."""
        if self._entries.simulated not in (None, simulated):
            made_on = "a simulation" if self._entries.simulated else "hardware"
            raise InputError(
                f"{self._path}: simulated: this collection was made on {made_on}, and the running "
                "graph is not that. Choose another --out"
            )
        self._save(simulated=simulated)

    def add_episode(self, name: str, record: EpisodeRecord) -> None:
        """Note that an episode need not be run again."""
        self._save(episodes={**self.episodes, name: record})

    def add_round(self, record: RoundRecord) -> None:
        """Note that a round need not be run again."""
        self._save(rounds=[*self.rounds, record])
        self.publish_best()

    def publish_best(self) -> None:
        """Make ``model/`` a copy of the best model. It replaces only a copy of a candidate."""
        copy, best = self.folder / "model", self.best_model
        if best is None or _content(copy) == _content(best):
            return
        if copy.exists() and _content(copy) not in map(_content, self.folder.glob("models/*")):
            copy.rename(self.unused("models", "found_in_model"))
        shutil.rmtree(copy, ignore_errors=True)
        with new_folder(copy) as scratch:
            shutil.copytree(best, scratch, dirs_exist_ok=True)

    def close(self) -> None:
        """Let another collection use the folder."""
        self._lock.close()

    def _save(self, **changes: object) -> None:
        self._entries = self._entries.model_copy(update=changes)
        write_atomically(self._path, self._entries.model_dump_json(indent=1))


def _content(folder: Path) -> dict[Path, bytes]:
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}

"""A run's folder, and the checkpoint that lets a killed run resume."""

import fcntl
import hashlib
import io
import json
import shutil
from pathlib import Path
from pickle import PickleError
from typing import Any

import torch

from nextstate.core import schema
from nextstate.core.errors import InputError
from nextstate.core.files import refuse_existing, write_atomically
from nextstate.logs.log import Log
from nextstate.policy.learned.entry_points import entry_point_file
from nextstate.rl.job import Job
from nextstate.robot.spec.robot import RobotSpec

FORMAT_VERSION = 1
CHECKPOINT, SUMMARY, BOARD = "checkpoint.pt", "summary.json", "tensorboard"
_RECORD = "run.json"


def check_folder(job: Job) -> None:
    """Refuse a folder that holds anything but this very run. Only its length may change."""
    path = job.folder / _RECORD
    if not path.is_file():
        refuse_existing(job.folder)
        return
    stored = schema.read_json(path)
    stored = stored if isinstance(stored, dict) else {}
    stored["robot"] = _with_defaults(stored.get("robot"))
    if other := [
        key for key, ours in _record(job).items() if _given(stored.get(key)) != _given(ours)
    ]:
        raise InputError(
            f"{job.folder} holds a run with another {', '.join(other)}. Choose another --out. "
            "Accepted for resuming: the same robot, logs and recipe, with any steps and checks"
        )


class RunFolder:
    """Holds the folder for one process."""

    def __init__(self, job: Job) -> None:
        self._folder, path = job.folder, job.folder / _RECORD
        if not path.is_file():
            write_atomically(path, json.dumps(_record(job), indent=1) + "\n")
        self._lock = path.open()
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            self._lock.close()
            raise InputError(f"{job.folder}: another process is training in it") from error

    def __enter__(self) -> None:
        """It is held already."""

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        """A run that was refused before it had any result leaves room for the mended one."""
        names = {path.name for path in self._folder.glob("*")}
        if isinstance(error, InputError) and names <= {_RECORD, BOARD}:
            shutil.rmtree(self._folder / BOARD, ignore_errors=True)
            (self._folder / _RECORD).unlink(missing_ok=True)
        self.close()

    def close(self) -> None:
        """Let others have it."""
        self._lock.close()


def write_bytes(path: Path, content: bytes) -> None:
    """So that a kill leaves either the old content or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(content)
    partial.replace(path)


def save_tensors(path: Path, data: dict[str, Any]) -> None:
    """Write tensors and plain data."""
    stream = io.BytesIO()
    torch.save(data, stream)
    write_bytes(path, stream.getvalue())


def load_tensors(path: Path) -> dict[str, Any]:
    """Read them back. No code in the file can run."""
    try:
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except (RuntimeError, EOFError, OSError, ValueError, TypeError, KeyError, PickleError) as error:
        raise InputError(f"{path} is damaged. Move it away to train anew") from error


def _record(job: Job) -> dict[str, Any]:
    recipe = job.recipe.model_dump(mode="json", exclude={"steps", "checks", "format_version"})
    for method in recipe["methods"]:
        if method["kind"] == "on_robot":
            del method["rounds"]
    robot, policy = job.given, job.given.spec.policy
    builds_on_policy = policy.file and (job.recipe.has("residual") or job.recipe.has("fine_tune"))
    terms = [each.term for each in policy.observations]
    return {
        "format_version": FORMAT_VERSION,
        "robot": robot.spec.model_dump(mode="json"),
        "description": _file_digest(robot.description.path),
        "scene": _file_digest(robot.scene_file) if robot.scene_file else None,
        "policy": _file_digest(robot.path.parent / (policy.file or "")) if builds_on_policy else "",
        "observation term": _code_digests(terms, robot.path.parent),
        "reward function": _code_digests([job.recipe.reward.function or ""], job.source.parent),
        "logs": [_digest(_signals(log)) for log in job.logs],
        **recipe,
    }


def _with_defaults(robot: Any) -> Any:
    """A run may have begun before the robot file had all of its fields."""
    try:
        return RobotSpec.model_validate(robot).model_dump(mode="json")
    except ValueError:
        return robot


def _given(value: Any) -> Any:
    """Without the fields that are unset, which an earlier release may not have had."""
    if isinstance(value, list):
        return list(map(_given, value))
    if not isinstance(value, dict):
        return value
    return {key: _given(each) for key, each in value.items() if each is not None}


def _signals(log: Log) -> bytes:
    """A mended mapping file may change the commands alone."""
    signals = (log.time, log.position, log.velocity, log.effort, log.command)
    return b"".join(each.tobytes() for each in signals if each is not None)


def _code_digests(references: list[str], folder: Path) -> list[str]:
    """Of the files among entry points of the form ``file.py:function``."""
    files = (entry_point_file(reference, folder) for reference in references)
    return [_file_digest(file) for file in files if file]


def _file_digest(path: Path) -> str:
    """A missing file is left for its reader to name."""
    return _digest(path.read_bytes()) if path.is_file() else ""


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]

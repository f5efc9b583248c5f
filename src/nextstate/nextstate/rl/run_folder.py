"""A run's folder, and the checkpoint that lets a killed run resume."""

import fcntl
import hashlib
import io
import json
import pickle
from pathlib import Path
from typing import Any

import torch

from nextstate import schema
from nextstate.errors import InputError
from nextstate.files import refuse_existing, write_atomically
from nextstate.rl.job import Job

FORMAT_VERSION = 1
CHECKPOINT, SUMMARY = "checkpoint.pt", "summary.json"
_RECORD = "run.json"


def check_folder(job: Job) -> None:
    """Refuse a folder that holds anything but this very run. Only its length may change."""
    path = job.folder / _RECORD
    if not path.is_file():
        refuse_existing(job.folder)
        return
    stored = schema.read_json(path)
    stored = stored if isinstance(stored, dict) else {}
    if other := [key for key, value in _record(job).items() if stored.get(key) != value]:
        raise InputError(
            f"{job.folder} holds a run with another {', '.join(other)}. Choose another --out. "
            "Accepted for resuming: the same robot, logs and recipe, with any steps and checks"
        )


class RunFolder:
    """Holds the folder for one process."""

    def __init__(self, job: Job) -> None:
        path = job.folder / _RECORD
        if not path.is_file():
            write_atomically(path, json.dumps(_record(job), indent=1) + "\n")
        self._lock = path.open()
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            self._lock.close()
            raise InputError(f"{job.folder}: another process is training in it") from error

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
    except (RuntimeError, EOFError, OSError, ValueError, KeyError, pickle.PickleError) as error:
        raise InputError(f"{path} is damaged. Move it away to train anew") from error


def _record(job: Job) -> dict[str, Any]:
    recipe = job.recipe.model_dump(mode="json", exclude={"steps", "checks", "format_version"})
    for method in recipe["methods"]:
        if method["kind"] == "on_robot":
            del method["rounds"]
    return {
        "format_version": FORMAT_VERSION,
        "robot": job.given.spec.model_dump(mode="json"),
        "logs": [hashlib.sha256(log.position.tobytes()).hexdigest()[:16] for log in job.logs],
        **recipe,
    }

"""Reading settings files, and writing outputs without losing anything."""

import codecs
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nextstate.core.errors import InputError

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path) -> str:
    """Read a text file in the encodings that editors on any system save."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    encoding = next((name for mark, name in _BYTE_ORDER_MARKS if raw.startswith(mark)), "utf-8")
    try:
        return raw.decode(encoding)
    except UnicodeDecodeError:
        return raw.decode("cp1252", errors="replace")


def refuse_existing(path: Path, overwrite: bool = False) -> None:
    """Raise unless an output can go to ``path`` without replacing anything."""
    above = next((folder for folder in path.absolute().parents if folder.exists()), path)
    if not path.exists() and not (above.is_dir() and os.access(above, os.W_OK)):
        raise InputError(f"{path} cannot be created: {above} is not a folder that you may write to")
    empty_folder = path.is_dir() and not any(path.iterdir())
    if path.exists() and not empty_folder and not overwrite:
        raise InputError(f"{path} already exists. Choose another --out, or move it away.")


def write_atomically(path: Path, text: str) -> None:
    """Write a file so that a kill leaves either the old content or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("w", encoding="utf-8") as stream:
            stream.write(text)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder that appears at ``path`` whole, or not at all."""
    refuse_existing(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=f".{path.name}.", suffix=".partial", dir=path.parent))
    try:
        content = scratch / "content"  # unlike mkdtemp's folder, it follows the user's umask
        content.mkdir()
        yield content
        content.replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)

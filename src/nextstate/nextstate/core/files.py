"""Reading settings files, and writing outputs without losing anything."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import charset_normalizer

from nextstate.core.errors import InputError

# As editors save. With Latin-1, a comment in any other encoding does not spoil a file.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]


def encoding_of(content: bytes) -> str | None:
    """Of a file's start, or of all of it. None if it is no text."""
    # By default it would also reject text that merely looks like no language, as numbers do.
    match = charset_normalizer.from_bytes(
        content, threshold=1.0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    return None if match is None else {"utf_8": "utf_8_sig"}.get(match.encoding, match.encoding)


def read_text(path: Path) -> str:
    """Read a text file in the encodings that editors on any system save."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    if (encoding := encoding_of(content)) is None:
        raise InputError(f"{path}: this is not text. Accepted: UTF-8, UTF-16 or Windows-1252")
    return content.decode(encoding)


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
    prefix = f".{path.name}."
    with TemporaryDirectory(".partial", prefix, path.parent, ignore_cleanup_errors=True) as scratch:
        content = Path(scratch, "content")  # unlike that folder, it follows the user's umask
        content.mkdir()
        yield content
        content.replace(path)

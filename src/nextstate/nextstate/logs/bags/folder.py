"""Finds a bag's files, and tells their kinds by content."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import zstandard

from nextstate.core.errors import InputError
from nextstate.logs import own_format
from nextstate.logs.bags import mcap_file, ros1_file, sqlite_file
from nextstate.logs.bags.records import ZSTD_MAGIC, Findings, Messages, read_up_to
from nextstate.logs.limits import MAX_METADATA_BYTES
from nextstate.logs.nesting import read_bounded_yaml

_SUFFIXES = (".mcap", ".db3", ".bag", ".mcap.zstd", ".db3.zstd", ".bag.active")
_KINDS = {"mcap": mcap_file.MAGIC, "sqlite3": sqlite_file.MAGIC, "ros1": ros1_file.MAGIC}


@dataclass
class BagFiles:
    """A bag's files in recording order, and what its metadata claims, which may be wrong."""

    paths: list[Path]
    findings: Findings = field(default_factory=Findings)
    claimed_messages: int | None = None


def is_bag(path: Path) -> bool:
    """Whether a path is meant as a bag, and not as a table."""
    if path.is_dir() or path.name == "metadata.yaml" or path.name.lower().endswith(_SUFFIXES):
        return True
    return storage_kind(path) not in (None, "empty")


def holds_bag(path: Path) -> bool:
    """Whether a path is a bag's file or folder, where other folders are accepted too."""
    return bool(_storage_files(path)) if path.is_dir() else path.is_file() and is_bag(path)


def storage_kind(path: Path) -> str | None:
    """``mcap``, ``sqlite3``, ``ros1``, or ``empty`` for a file that was cut before its magic."""
    with _open(path) as stream:
        start = read_up_to(stream, 16, path)
    for kind, magic in _KINDS.items():
        if start.startswith(magic):
            return kind
    cut = any(magic.startswith(start) for magic in _KINDS.values()) or start == bytes(len(start))
    return "empty" if cut else None


def find_files(path: Path) -> BagFiles:
    """The bag that a file, a folder, or a folder's ``metadata.yaml`` stands for."""
    if path.name == "metadata.yaml":
        path = path.parent
    if not path.is_dir():
        return BagFiles([path])
    folder = _only_bag_under(path)
    files = BagFiles(_storage_files(folder))
    if (folder / "metadata.yaml").is_file():
        _read_metadata(folder / "metadata.yaml", files)
    elif storage_kind(files.paths[0]) != "ros1":
        files.findings.notes.append("there is no metadata.yaml, as after a kill")
    if files.claimed_messages is None and len(files.paths) > 1:
        files.findings.notes.append(f"{len(files.paths)} files were read as one recording")
    return files


def read_messages(path: Path, findings: Findings) -> Messages:
    """Every message of one file."""
    kind = storage_kind(path)
    if kind is None:
        raise InputError(f"{path}: not a bag. Accepted: MCAP, rosbag2 SQLite, or ROS 1 version 2.0")
    if kind == "empty":
        findings.cut_short(path)
    elif kind == "sqlite3":
        yield from sqlite_file.sqlite_messages(path, findings)
    else:
        reader = mcap_file.McapFile if kind == "mcap" else ros1_file.Ros1File
        with _open(path) as stream:
            yield from reader(path, findings).messages(stream)


def _open(path: Path) -> IO[bytes]:
    stream = path.open("rb")
    if stream.peek(4).startswith(ZSTD_MAGIC):
        return zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True)
    return stream


def _storage_files(folder: Path) -> list[Path]:
    names = {
        entry.name
        for entry in folder.iterdir()
        if entry.name.lower().endswith(_SUFFIXES)
        and not entry.name.startswith("._")  # what macOS leaves beside each copied file
        and entry.is_file()
    }
    names -= {f"{name}.zstd" for name in names}  # one recording, packed and unpacked
    return [folder / name for name in sorted(names, key=_natural_order)]


def _natural_order(name: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _only_bag_under(folder: Path) -> Path:
    if _storage_files(folder):
        return folder
    inner = sorted(entry for entry in folder.iterdir() if entry.is_dir() and _storage_files(entry))
    if len(inner) == 1:
        return inner[0]
    if inner:
        names = ", ".join(repr(entry.name) for entry in inner[:8])
        raise InputError(f"{folder}: holds {len(inner)} bags ({names}). Name each as a log.")
    raise InputError(
        f"{folder}: holds no bag. Accepted: a folder of .mcap, .db3 or .bag files, one such "
        "file, or a table's file"
    )


def _read_metadata(path: Path, files: BagFiles) -> None:
    notes = files.findings.notes
    try:
        about: dict[str, Any] = read_bounded_yaml(path, MAX_METADATA_BYTES)[
            "rosbag2_bagfile_information"
        ]
        listed = [Path(name).name for name in about.get("relative_file_paths") or ()]
        labels = {str(key): str(text) for key, text in (about.get("custom_data") or {}).items()}
        files.claimed_messages = int(about["message_count"])
    except (InputError, KeyError, TypeError, ValueError, AttributeError, OverflowError):
        notes.append("metadata.yaml is damaged, and was ignored")
        return
    own_format.check_version(labels, path)
    files.findings.labels.update(labels)
    present = {entry.name.removesuffix(".zstd"): entry for entry in files.paths}
    named = dict.fromkeys(name.removesuffix(".zstd") for name in listed)
    if named.keys() & present.keys():  # otherwise the files were renamed
        notes += [
            f"{name!r} is listed in metadata.yaml but missing" for name in named - present.keys()
        ]
        notes += [
            f"{name!r} is not in metadata.yaml, and was left out" for name in present.keys() - named
        ]
        files.paths = [present[name] for name in named if name in present]

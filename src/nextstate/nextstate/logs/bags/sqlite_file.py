"""Walks a rosbag2 SQLite file without writing beside it."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import zstandard

from nextstate.core.errors import InputError
from nextstate.logs.bags.records import ZSTD_MAGIC, BagTopic, Findings, Messages, read_up_to
from nextstate.logs.limits import MAX_UNPACKED_BYTES

MAGIC = b"SQLite format 3\0"


def sqlite_messages(path: Path, findings: Findings) -> Messages:
    """Every message that can be reached, in the order of writing."""
    with _connect(path, findings) as database:
        try:
            # With this, SQLite reads a file that is shorter than its header says.
            database.execute("PRAGMA writable_schema = ON")
            topics = _topics(database, path, findings)
            for topic_id, received, data in _rows(database):
                if topic_id in topics and isinstance(received, int) and isinstance(data, bytes):
                    yield topics[topic_id], received, 0, data
        except (sqlite3.DatabaseError, UnicodeDecodeError):
            findings.cut_short(path)


def _topics(database: sqlite3.Connection, path: Path, findings: Findings) -> dict[int, BagTopic]:
    tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
    if not tables:  # the recorder had not made them yet
        raise sqlite3.DatabaseError
    if not {("topics",), ("messages",)} <= set(tables):
        raise InputError(f"{path}: an SQLite file without rosbag2's tables 'topics' and 'messages'")
    rows = database.execute("SELECT id, name, type, serialization_format FROM topics")
    return {key: findings.declare(*map(str, texts)) for key, *texts in rows}


def _rows(database: sqlite3.Connection) -> Iterator[tuple[object, object, object]]:
    query = "SELECT id, topic_id, timestamp, data FROM messages WHERE id > ? ORDER BY id"
    last = -1
    try:
        for row in database.execute(query, (last,)):
            last = row[0]
            yield row[1:]
    except sqlite3.DatabaseError:  # Python looks a row ahead, and so drops the last whole one
        yield from (row[1:] for row in database.execute(f"{query} LIMIT 1", (last,)))
        raise


@contextmanager
def _connect(path: Path, findings: Findings) -> Iterator[sqlite3.Connection]:
    with path.open("rb") as stream:
        compressed = stream.read(4) == ZSTD_MAGIC
    journal = path.with_name(f"{path.name}-wal")
    journalled = journal.is_file() and journal.stat().st_size > 0
    if not compressed and not journalled and not _torn_bytes(path):
        uri = f"{path.resolve().as_uri()}?immutable=1"
        with closing(sqlite3.connect(uri, uri=True)) as database:
            yield database
        return
    # A killed recorder leaves its last messages in the journal, and replaying that writes.
    with tempfile.TemporaryDirectory(prefix="nextstate-") as scratch:
        copy = Path(scratch) / "bag.db3"
        if compressed:
            _unpack(path, copy)
        else:
            shutil.copyfile(path, copy)
        if journalled:
            shutil.copyfile(journal, copy.with_name("bag.db3-wal"))
        if torn := _torn_bytes(copy):  # SQLite would fill the page with zeros, and read those
            os.truncate(copy, copy.stat().st_size - torn)
            findings.cut_short(path)
        with closing(sqlite3.connect(copy)) as database:
            yield database


def _torn_bytes(path: Path) -> int:
    """How much of an incomplete page the file ends with."""
    with path.open("rb") as stream:
        page = int.from_bytes(stream.read(18)[16:], "big")
    return path.stat().st_size % (page if page > 1 else 65536)


def _unpack(path: Path, copy: Path) -> None:
    room = min(MAX_UNPACKED_BYTES, shutil.disk_usage(copy.parent).free * 9 // 10)
    with path.open("rb") as packed, copy.open("wb") as target:
        stream = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
        while block := read_up_to(stream, 1 << 22, path):
            if target.tell() + len(block) > room:
                raise InputError(
                    f"{path}: unpacks to more than the {room >> 20} MB that {copy.parent.parent} "
                    "may take. Unpack it with zstd -d, or set TMPDIR to a larger disk."
                )
            target.write(block)

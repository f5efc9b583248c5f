"""Walks a ROS 1 bag. It needs no index, which a killed ``rosbag record`` never writes."""

import bz2
import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import lz4.frame

from nextstate.core.errors import InputError
from nextstate.logs.bags.records import BagTopic, Findings, Messages, read_up_to
from nextstate.logs.limits import MAX_RECORD_BYTES

MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _BAG_HEADER, _CHUNK, _CONNECTION = b"\x02", b"\x03", b"\x05", b"\x07"
_LENGTH = struct.Struct("<I")

Fields = dict[bytes, bytes]


class Ros1File:
    """One ``.bag`` file."""

    def __init__(self, path: Path, findings: Findings) -> None:
        self._path = path
        self._findings = findings
        self._topics: dict[bytes, BagTopic] = {}
        self._whole = True

    def messages(self, stream: IO[bytes]) -> Messages:
        """Every whole message, in file order."""
        stream.read(len(MAGIC))
        try:
            for fields, data in self._records(stream):
                if fields[b"op"] == _CHUNK:
                    for inner in self._records(io.BytesIO(self._unpack(fields, data, stream))):
                        yield from self._take(*inner)
                else:
                    yield from self._take(fields, data)
        except (KeyError, struct.error):
            self._whole = False
        if not self._whole:
            self._findings.cut_short(self._path)

    def _take(self, fields: Fields, data: bytes) -> Messages:
        if fields[b"op"] == _MESSAGE:
            seconds, nanoseconds = struct.unpack("<II", fields[b"time"])
            yield self._topics[fields[b"conn"]], seconds * 10**9 + nanoseconds, 0, data
        elif fields[b"op"] == _CONNECTION:
            name, type_name = fields[b"topic"], _fields(data)[b"type"]
            self._topics[fields[b"conn"]] = self._findings.declare(
                name.decode(errors="replace"), type_name.decode(errors="replace"), "ros1"
            )
        elif fields[b"op"] == _BAG_HEADER:
            if fields.get(b"encryptor", b"").removesuffix(b"rosbag/NoEncryptor"):
                raise InputError(f"{self._path}: the bag is encrypted. Run rosbag decrypt on it.")
            (index,) = struct.unpack("<Q", fields[b"index_pos"])
            self._whole = 0 < index <= self._path.stat().st_size

    def _records(self, stream: IO[bytes]) -> Iterator[tuple[Fields, bytes]]:
        while length := stream.read(4):
            fields = _fields(read_up_to(stream, _LENGTH.unpack(length)[0], self._path))
            (size,) = _LENGTH.unpack(stream.read(4))
            data = read_up_to(stream, size, self._path)
            self._whole &= len(data) == size
            if len(data) == size or fields[b"op"] == _CHUNK:
                yield fields, data

    def _unpack(self, fields: Fields, data: bytes, stream: IO[bytes]) -> bytes:
        if fields[b"compression"] == b"none":
            return data
        # A chunk that was never closed has its sizes still at zero, and runs to the file's end.
        data = data or read_up_to(stream, 2**32, self._path)
        packer = bz2.BZ2Decompressor if fields[b"compression"] == b"bz2" else None
        try:
            unpacker = packer() if packer else lz4.frame.LZ4FrameDecompressor()
            size = _LENGTH.unpack(fields[b"size"])[0] or 1 << 26
            return bytes(unpacker.decompress(data, min(size, MAX_RECORD_BYTES)))
        except (OSError, RuntimeError):
            self._findings.notes.append(f"{self._path.name} has a damaged chunk, left out")
            return b""


def _fields(header: bytes) -> Fields:
    fields = {}
    start = 0
    while start < len(header):
        end = start + 4 + _LENGTH.unpack_from(header, start)[0]
        key, _, value = header[start + 4 : end].partition(b"=")
        fields[key] = value
        start = end
    return fields

"""Walks an MCAP file. The ``mcap`` library's reader drops a cut chunk whole, and is slower."""

import io
import struct
import zlib
from pathlib import Path
from typing import IO

import lz4.frame
import zstandard
from mcap.data_stream import ReadDataStream
from mcap.exceptions import EndOfFile
from mcap.records import Channel, Metadata, Schema

from nextstate.core.errors import InputError
from nextstate.logs import own_format
from nextstate.logs.bags.records import BagTopic, Findings, Message, Messages, read_up_to
from nextstate.logs.limits import MAX_RECORD_BYTES

MAGIC = b"\x89MCAP0\r\n"
_FOOTER, _SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _METADATA = 2, 3, 4, 5, 6, 12
_MALFORMED = (struct.error, EndOfFile, UnicodeDecodeError)
_RECORD = struct.Struct("<BQ")  # kind and length, 9 bytes
_MESSAGE_HEAD = struct.Struct("<9xHIq")  # channel, sequence, receive time; the data is at 31
_CHUNK_HEAD = struct.Struct("<16xQI")  # unpacked size, checksum


class McapFile:
    """One MCAP file, read from a stream that need not seek."""

    def __init__(self, path: Path, findings: Findings) -> None:
        self._path = path
        self._findings = findings
        self._types: dict[int, str] = {}
        self._topics: dict[int, BagTopic] = {}
        self._damaged = 0

    def messages(self, stream: IO[bytes]) -> Messages:
        """Every whole message, in file order."""
        read_up_to(stream, len(MAGIC), self._path)
        while len(head := read_up_to(stream, _RECORD.size, self._path)) == _RECORD.size:
            kind, length = _RECORD.unpack(head)
            if kind in (0, _FOOTER):  # power loss can leave zeros in place of the last blocks
                break
            body = read_up_to(stream, length, self._path)
            if kind == _CHUNK:
                yield from self._records(self._unpack(body, whole=len(body) == length))
            else:
                yield from self._records(head + body)
        if self._damaged:
            self._findings.notes.append(
                f"{self._path.name} has {self._damaged} damaged records or chunks, left out"
            )
        if len(head) < _RECORD.size or head[0] != _FOOTER:
            self._findings.cut_short(self._path)

    def _records(self, data: bytes) -> list[Message]:
        found: list[Message] = []
        message_head = _MESSAGE_HEAD.unpack_from
        start, size, topics = 0, len(data), self._topics
        while start + 9 <= size:
            kind, length = _RECORD.unpack_from(data, start)
            end = start + 9 + length
            if end > size or kind == 0:
                break
            try:
                if kind == _MESSAGE and length >= 22:
                    channel, sequence, received = message_head(data, start)
                    found.append((topics[channel], received, sequence, data[start + 31 : end]))
                elif kind in (_SCHEMA, _CHANNEL, _METADATA):
                    self._declare(kind, ReadDataStream(io.BytesIO(data[start + 9 : end])))
            except (KeyError, *_MALFORMED):
                self._damaged += 1
            start = end
        return found

    def _declare(self, kind: int, body: ReadDataStream) -> None:
        if kind == _SCHEMA:
            schema = Schema.read(body)
            self._types[schema.id] = schema.name
        elif kind == _CHANNEL:
            channel = Channel.read(body)
            self._topics[channel.id] = self._findings.declare(
                channel.topic, self._types.get(channel.schema_id, ""), channel.message_encoding
            )
        elif (record := Metadata.read(body)).name == own_format.METADATA_NAME:
            self._findings.labels.update(record.metadata)
            own_format.check_version(record.metadata, self._path)

    def _unpack(self, chunk: bytes, whole: bool) -> bytes:
        """A chunk's records; of a cut chunk, as many as can be had."""
        body = io.BytesIO(chunk)
        try:
            size, checksum = _CHUNK_HEAD.unpack(body.read(_CHUNK_HEAD.size))
            compression = ReadDataStream(body).read_prefixed_string()
        except _MALFORMED:
            self._damaged += whole
            return b""
        body.seek(8, io.SEEK_CUR)
        if size > MAX_RECORD_BYTES:
            raise InputError(
                f"{self._path}: a chunk claims {size >> 20} MB; up to {MAX_RECORD_BYTES >> 20} MB "
                "are accepted. The file is damaged, or needs recording with smaller chunks."
            )
        records = self._decompress(body, compression, size)
        if whole and (len(records) != size or checksum not in (0, zlib.crc32(records))):
            self._damaged += 1
            return b""
        return records

    def _decompress(self, body: io.BytesIO, compression: str, size: int) -> bytes:
        if compression == "zstd":
            return read_up_to(zstandard.ZstdDecompressor().stream_reader(body), size, self._path)
        if compression == "lz4":
            try:
                return bytes(lz4.frame.LZ4FrameDecompressor().decompress(body.read(), size))
            except RuntimeError:
                return b""
        return b"" if compression else body.read(size)  # MCAP defines no other compression

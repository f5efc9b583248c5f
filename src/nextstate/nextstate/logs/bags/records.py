"""What every kind of bag file hands to the reader."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

import zstandard

from nextstate.core.errors import InputError
from nextstate.logs.limits import MAX_RECORD_BYTES

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


class BagTopic(NamedTuple):
    """A topic with a leading slash, its type as ``package/Name``, and its serialization."""

    name: str
    type: str
    encoding: str  # "cdr" or "ros1" for those that can be decoded

    @classmethod
    def of(cls, name: str, type_name: str, encoding: str) -> "BagTopic":
        """Bring the spellings of ROS 1 and of every ROS 2 to one."""
        return cls("/" + name.lstrip("/"), type_name.replace("/msg/", "/"), encoding)


Message = tuple[BagTopic, int, int, bytes]  # receive time in ns, sequence number, serialized data
Messages = Iterator[Message]


@dataclass
class Findings:
    """What a walk through a bag's files turns up beside the messages."""

    topics: dict[BagTopic, None] = field(default_factory=dict)  # in order, silent ones included
    labels: dict[str, str] = field(default_factory=dict)  # nextstate's own metadata
    notes: list[str] = field(default_factory=list)

    def declare(self, name: str, type_name: str, encoding: str) -> BagTopic:
        """Note a topic."""
        topic = BagTopic.of(name, type_name, encoding)
        self.topics[topic] = None
        return topic

    def cut_short(self, path: Path) -> None:
        """Note that a file ends early."""
        note = f"{path.name} is cut short, and was read up to the cut"
        if note not in self.notes:
            self.notes.append(note)


def read_up_to(stream: IO[bytes], size: int, path: Path) -> bytes:
    """Read ``size`` bytes, or fewer where the stream ends or its compression breaks off."""
    parts = []
    left = size
    try:
        while left > 0 and (part := stream.read(min(left, 1 << 22))):
            parts.append(part)
            left -= len(part)
            if size - left > MAX_RECORD_BYTES:
                raise InputError(
                    f"{path}: a record is larger than the {MAX_RECORD_BYTES >> 20} MB that are "
                    "accepted. Record with smaller chunks, or without that topic."
                )
    except (zstandard.ZstdError, EOFError, RuntimeError):  # lz4 raises the last
        pass
    return b"".join(parts)

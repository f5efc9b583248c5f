"""A fixed-size message as bytes, and Unitree's checksum of one.

rclpy takes about a millisecond to convert a message of 35 motors, and there are 1,000 a second.
"""

import struct
import zlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

HEADER = b"\x00\x01\x00\x00"  # plain CDR, little-endian
STRUCT_START = "|"  # where C aligns a nested struct, and CDR does not
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class Layout:
    """From words such as ``q:f`` or ``reserve:3I``, in the codes of ``struct``.

    With no field wider than four bytes, CDR aligns them as this machine's C does.
    """

    def __init__(self, words: str) -> None:
        self.places: dict[str, list[int]] = defaultdict(list)  # of each name's values
        self.count, codes = 0, []
        for word in words.split():
            name, _, code = word.partition(":")
            count = int(code[:-1] or 1) if code else 0
            self.places[name] += range(self.count, self.count + count)
            self.count += count
            codes.append(code)
        self._wire = struct.Struct("".join(codes))
        self._in_c = struct.Struct("".join(code or "0I" for code in codes))
        self.size = len(HEADER) + self._wire.size

    def unpack(self, data: bytes) -> tuple[Any, ...] | None:
        """Every value in order, or None for another message."""
        is_ours = len(data) == self.size and data[:2] == HEADER[:2]
        return self._wire.unpack(data[len(HEADER) :]) if is_ours else None

    def pack(self, values: Sequence[float]) -> bytes:
        """With the checksum of the C struct in place of the last value."""
        crc = checksum(self._in_c.pack(*values)[:-4])
        return HEADER + self._wire.pack(*values[:-1], crc)


def checksum(data: bytes) -> int:
    """CRC-32/MPEG-2 over 32-bit words, high bit first. zlib's is its mirror image."""
    mirrored = struct.pack(f">{len(data) // 4}I", *memoryview(data).cast("I"))
    crc = zlib.crc32(mirrored.translate(_REVERSED_BITS)) ^ 0xFFFFFFFF
    return int(f"{crc:032b}"[::-1], 2)

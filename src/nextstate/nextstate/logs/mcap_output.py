"""One MCAP file that is being written, and what is left of it when the disk fails."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from mcap.data_stream import RecordBuilder
from mcap.records import DataEnd, Footer
from mcap.writer import MCAP0_MAGIC, Writer

from nextstate import __version__


class McapOutput:
    """A new file. ``writer`` takes its contents, and ``messages`` is for its user to count up."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._stream = path.open("xb")
        self.writer = Writer(self._stream)
        self.writer.start("ros2", f"nextstate {__version__}")
        self.messages = 0
        self._whole = 0  # bytes up to the end of the last flush that held messages

    @property
    def is_open(self) -> bool:
        """Whether it still takes messages."""
        return not self._stream.closed

    def flush(self) -> None:
        """Hand everything written so far to the operating system."""
        self.writer.flush()
        if self.messages:
            self._whole = self._stream.tell()

    def finish(self, name: str, metadata: Mapping[str, str]) -> None:
        """Write a last metadata record and the index, and close."""
        self.flush()
        self.writer.add_metadata(name, dict(metadata))
        self.writer.finish()
        self._stream.flush()
        self._stream.close()

    def salvage(self) -> None:
        """After a failed write, keep what was flushed, as a valid file if there is room to end it.

        A file with no message in it is removed.
        """
        with suppress(OSError):
            self._stream.close()
        with suppress(OSError):
            if not self._whole:
                self.path.unlink()
                return
            os.truncate(self.path, self._whole)
            ending = RecordBuilder()
            DataEnd(0).write(ending)
            Footer(0, 0, 0).write(ending)
            with self.path.open("ab") as stream:
                stream.write(ending.end() + MCAP0_MAGIC)

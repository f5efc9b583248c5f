"""The decoded joint messages of one topic."""

from array import array
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from nextstate.core.errors import InputError
from nextstate.logs.bags.layout import Layout, UndecodableError, find_layout
from nextstate.logs.bags.records import BagTopic, Message
from nextstate.logs.blocks import Blocks, Budget, Indices
from nextstate.logs.limits import MAX_JOINT_SETS

ItemT = TypeVar("ItemT")
Bytes = NDArray[np.uint8]
_LAYOUT_TRIES = 8  # in one batch; messages that share none of these are decoded one by one


class Stream:
    """The messages of a topic that name one set of joints, as one publisher's do."""

    def __init__(self, names: tuple[str, ...], budget: Budget) -> None:
        self.names = names
        self.fields: dict[str, Blocks] = {}
        self.off_zero = False  # whether any position was ever other than zero
        self._budget = budget
        self._received = array("q")
        self._stamps = array("q")
        self._sequence = array("I")

    def __len__(self) -> int:
        return len(self._received)

    @property
    def received(self) -> Indices:
        """When the recorder got each message, in ns."""
        return np.frombuffer(self._received, np.int64)

    @property
    def stamps(self) -> Indices:
        """Header stamps in ns; empty where they were not kept."""
        return np.frombuffer(self._stamps, np.int64)

    @property
    def sequence(self) -> NDArray[np.uint32]:
        """MCAP sequence numbers; empty where they were not kept."""
        return np.frombuffer(self._sequence, np.uint32)

    def forget_times(self) -> None:
        """Free the times, which in a long log are large too."""
        self._received, self._stamps, self._sequence = array("q"), array("q"), array("I")

    def extend(
        self,
        batch: list[Message],
        parts: list[tuple[Layout, Indices, Bytes]],
        fields: Collection[str],
    ) -> None:
        """Add the messages of a batch that ``parts`` lists by layout, in the batch's order."""
        members = np.sort(np.concatenate([rows for _, rows, _ in parts]))
        stamps = np.zeros(len(members), np.int64)
        values = defaultdict[str, NDArray[np.float64]](
            lambda: np.full((len(members), len(self.names)), np.nan)
        )
        for layout, rows, data in parts:
            places = np.searchsorted(members, rows)
            if layout.stamp is not None:
                pair = _view(data, layout.stamp, 2, layout.order + "i4").astype(np.int64)
                stamps[places] = pair[:, 0] * 10**9 + pair[:, 1]
            column_of = {name: column for column, name in enumerate(layout.names)}
            columns = [column_of[name] for name in self.names]
            in_order = layout.names == self.names
            for name, (offset, count) in layout.arrays.items():
                if name in fields and count == len(layout.names):
                    numbers = _view(data, offset, count, layout.order + "f8")
                    values[name][places] = numbers if in_order else numbers[:, columns]
        self.off_zero = self.off_zero or ("position" in values and bool(values["position"].any()))
        for name, block in values.items():
            self.fields.setdefault(name, Blocks(self._budget)).put(len(self), block)
        chosen = _chosen(batch, members)
        self._budget.spend(2 * len(chosen))
        self._received.extend([message[1] for message in chosen])
        if "stamp" in fields:
            self._stamps.frombytes(stamps.tobytes())
            self._sequence.extend([message[2] for message in chosen])


class Track:
    """Decodes a topic's messages in batches. ``fields`` names what to keep."""

    def __init__(self, topic: BagTopic, fields: Collection[str], budget: Budget) -> None:
        self.topic = topic
        self.streams: dict[frozenset[str], Stream] = {}
        self.undecodable = 0
        self.long_trajectories = 0
        self._fields = fields
        self._budget = budget

    @property
    def joints(self) -> tuple[str, ...]:
        """Every joint that any message names."""
        return tuple(dict.fromkeys(n for stream in self.streams.values() for n in stream.names))

    @property
    def has_stamps(self) -> bool:
        """Whether header stamps are kept, as they are for joint states alone."""
        return "stamp" in self._fields

    def decode(self, batch: list[Message]) -> None:
        """Add messages."""
        blobs = [message[3] for message in batch]
        lengths = np.fromiter(map(len, blobs), np.int64)
        parts = defaultdict(list)
        for length in dict.fromkeys(lengths.tolist()):
            rows = np.flatnonzero(lengths == length)
            joined = np.frombuffer(b"".join(_chosen(blobs, rows)), np.uint8)
            for part in self._by_layout(rows, joined.reshape(len(rows), length)):
                parts[frozenset(part[0].names)].append(part)
        for names, group in parts.items():
            if names not in self.streams:
                self._check_room()
                self.streams[names] = Stream(tuple(dict.fromkeys(group[0][0].names)), self._budget)
            self.streams[names].extend(batch, group, self._fields)

    def _by_layout(self, rows: Indices, data: Bytes) -> Iterator[tuple[Layout, Indices, Bytes]]:
        tries = 0
        while len(rows):
            tries += 1
            try:
                layout = find_layout(data[0].tobytes(), self.topic.type, self.topic.encoding)
            except UndecodableError:
                self.undecodable += 1
                rows, data = rows[1:], data[1:]
                continue
            if tries > _LAYOUT_TRIES:
                part = (layout, rows[:1], data[:1])
                rows, data = rows[1:], data[1:]
            else:
                structure = data.take(layout.structure, axis=1)
                same = (structure == structure[0]).all(axis=1)
                part = (layout, rows, data) if same.all() else (layout, rows[same], data[same])
                rows, data = rows[~same], data[~same]
            self.long_trajectories += len(part[1]) * (layout.points > 1)
            yield part

    def _check_room(self) -> None:
        if len(self.streams) >= MAX_JOINT_SETS:
            raise InputError(
                f"{self._budget.source}: {self.topic.name!r} carries more than the "
                f"{MAX_JOINT_SETS} different lists of joints that are accepted"
            )


def _chosen(items: list[ItemT], rows: Indices) -> list[ItemT]:
    return items if len(rows) == len(items) else [items[row] for row in rows.tolist()]


def _view(data: Bytes, offset: int, count: int, dtype: str) -> NDArray[np.generic]:
    size = np.dtype(dtype).itemsize
    return np.ascontiguousarray(data[:, offset : offset + count * size]).view(dtype)

"""One pass through a bag: counts every message, and decodes those about the robot."""

import io
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

import zstandard

from nextstate.logs import own_format
from nextstate.logs.bags.folder import find_files, read_messages, storage_kind
from nextstate.logs.bags.layout import BASE_TYPES, JOINT_TYPES, STRING, decode_string
from nextstate.logs.bags.records import ZSTD_MAGIC, BagTopic, Message, read_up_to
from nextstate.logs.bags.tracks import Track
from nextstate.logs.blocks import Budget

_BATCH_BYTES = 1 << 23
_MAX_JOINT_MESSAGE = 1 << 24  # bytes, once unpacked

Wanted = Callable[[BagTopic, bool], Collection[str]]  # the fields to keep, given if the bag is ours


@dataclass
class TopicCount:
    """How many messages a topic had, and when the first and last came, in ns."""

    messages: int = 0
    first: int = 2**64
    last: int = 0


@dataclass
class BagContents:
    """What a bag holds."""

    path: Path
    storage: str
    labels: dict[str, str]  # nextstate's own metadata
    notes: list[str]
    counts: dict[BagTopic, TopicCount] = field(default_factory=dict)
    tracks: dict[BagTopic, Track] = field(default_factory=dict)
    base_tracks: dict[BagTopic, Track] = field(default_factory=dict)  # IMUs, odometry and poses
    modes: list[tuple[int, str]] = field(default_factory=list)  # receive time, monitor's mode
    alarms: list[tuple[int, str]] = field(default_factory=list)  # and its alarms
    contacts: list[tuple[int, bool]] = field(default_factory=list)  # and whether the tool presses
    touches: list[tuple[int, bool]] = field(default_factory=list)  # or is at a surface to touch

    @property
    def messages(self) -> int:
        """How many were read."""
        return sum(count.messages for count in self.counts.values())

    @property
    def is_own(self) -> bool:
        """Whether nextstate recorded it."""
        return own_format.VERSION_KEY in self.labels


def scan_bag(path: Path, wanted: Wanted) -> BagContents:
    """Read a bag through."""
    files = find_files(path)
    found = files.findings
    bag = BagContents(path, storage_kind(files.paths[0]) or "", found.labels, found.notes)
    budget = Budget(path)
    batches: dict[BagTopic, list[Message]] = defaultdict(list)
    waiting = 0
    for file in files.paths:
        for message in read_messages(file, found):
            batches[message[0]].append(message)
            waiting += len(message[3]) + 200  # with what Python adds to each
            if waiting > _BATCH_BYTES:
                _digest(bag, batches, wanted, budget)
                waiting = 0
    _digest(bag, batches, wanted, budget)
    for topic in found.topics:
        bag.counts.setdefault(topic, TopicCount())
    if files.claimed_messages not in (None, bag.messages):
        bag.notes.append(
            f"metadata.yaml counts {files.claimed_messages} messages, and {bag.messages} were read"
        )
    return bag


def _digest(
    bag: BagContents, batches: dict[BagTopic, list[Message]], wanted: Wanted, budget: Budget
) -> None:
    for topic, batch in batches.items():
        count = bag.counts.setdefault(topic, TopicCount())
        times = [message[1] for message in batch]
        count.messages += len(batch)
        count.first, count.last = min(count.first, min(times)), max(count.last, max(times))
        if topic.encoding not in ("cdr", "ros1"):
            continue
        texts = {own_format.MODE_TOPIC: bag.modes, own_format.ALARM_TOPIC: bag.alarms}
        flags = {own_format.CONTACT_TOPIC: bag.contacts, own_format.TOUCH_TOPIC: bag.touches}
        if topic.type == STRING and topic.name in texts:
            texts[topic.name] += [
                (received, decode_string(data, topic.encoding))
                for _, received, _, data in _unpacked(batch, bag.path)
            ]
        elif topic.type == "std_msgs/Bool" and topic.name in flags:
            unpacked = _unpacked(batch, bag.path)
            flags[topic.name] += [(received, any(data[4:5])) for _, received, _, data in unpacked]
        elif topic.type in JOINT_TYPES + BASE_TYPES and (fields := wanted(topic, bag.is_own)):
            tracks = bag.base_tracks if topic.type in BASE_TYPES else bag.tracks
            track = tracks.setdefault(topic, Track(topic, fields, budget))
            track.decode(_unpacked(batch, bag.path))
    batches.clear()


def _unpacked(batch: list[Message], path: Path) -> list[Message]:
    """Undo rosbag2's compression of single messages. No CDR message starts like zstd."""
    if batch[0][0].encoding != "cdr" or not batch[0][3].startswith(ZSTD_MAGIC):
        return batch
    unpack = zstandard.ZstdDecompressor().stream_reader
    return [
        (topic, received, sequence, read_up_to(unpack(io.BytesIO(data)), _MAX_JOINT_MESSAGE, path))
        for topic, received, sequence, data in batch
    ]

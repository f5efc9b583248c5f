"""A bag's images, as files for the commands that take a folder of them."""

import atexit
import io
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import zstandard
from PIL import Image
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore

from nextstate.core.errors import InputError
from nextstate.logs.bags.folder import BagFiles, find_files, holds_bag, read_messages
from nextstate.logs.bags.records import ZSTD_MAGIC, BagTopic, read_up_to
from nextstate.logs.image_encodings import decode
from nextstate.logs.limits import MAX_RECORD_BYTES
from nextstate.logs.names import listed

_TYPES = ("sensor_msgs/Image", "sensor_msgs/CompressedImage")
_MOST = 300  # images, evenly spaced; no command uses more


def images_folder(source: Path, note: Callable[[str], None]) -> Path:
    """A folder of images as it is, or for ``BAG`` or ``BAG:TOPIC`` one that lasts until exit."""
    path, wanted = source, ""
    if not source.exists() and ":" in str(source):
        text, _, wanted = str(source).rpartition(":")
        path = Path(text)
    if not holds_bag(path):
        return source
    atexit.register(shutil.rmtree, scratch := tempfile.mkdtemp(), ignore_errors=True)
    (folder := Path(scratch, path.resolve().name)).mkdir()
    extract_images(path, wanted, folder, note)
    return folder


def extract_images(bag: Path, wanted: str, folder: Path, note: Callable[[str], None]) -> None:
    """Write PNG files, each named after its place on the topic."""
    files = find_files(bag)
    counts = Counter(topic for topic, _ in _images(files))
    topic = _choose(bag, list(counts), wanted)
    kept = set(np.linspace(0, counts[topic] - 1, _MOST).round().astype(int).tolist())
    store = get_typestore(Stores.ROS1_NOETIC if topic.encoding == "ros1" else Stores.ROS2_JAZZY)
    read = store.deserialize_ros1 if topic.encoding == "ros1" else store.deserialize_cdr
    problems = []
    for index, data in enumerate(data for each, data in _images(files) if each == topic):
        if index not in kept:
            continue
        if topic.encoding == "cdr" and data.startswith(ZSTD_MAGIC):
            stream = zstandard.ZstdDecompressor().stream_reader(io.BytesIO(data))
            data = read_up_to(stream, MAX_RECORD_BYTES, bag)
        try:
            image = decode(read(data, topic.type.replace("/", "/msg/")))
            Image.fromarray(image).save(folder / f"{index:06d}.png", compress_level=1)
        except (InputError, SerdeError, AssertionError) as error:  # rosbags asserts on lengths
            problems.append(str(error) or "a message is cut short")
    if len(problems) == len(kept):
        raise InputError(f"{bag}: {topic.name!r}: {problems[0]}")
    lost = f"; {len(problems)} could not be read: {problems[0]}" if problems else ""
    note(f"{bag}: took {len(kept)} of the {counts[topic]} images on {topic.name!r}{lost}")


def _images(files: BagFiles) -> Iterator[tuple[BagTopic, bytes]]:
    for file in files.paths:
        for topic, _, _, data in read_messages(file, files.findings):
            if topic.type in _TYPES and topic.encoding in ("cdr", "ros1"):
                yield topic, data


def _choose(bag: Path, topics: list[BagTopic], wanted: str) -> BagTopic:
    if not topics:
        raise InputError(f"{bag} holds no images. Accepted: {' or '.join(_TYPES)} on some topic")
    named = [each for each in topics if not wanted or each.name == "/" + wanted.lstrip("/")]
    if len(named) != 1:
        problem = f"has no images on {wanted!r}" if wanted else "has several topics of images"
        names = listed([each.name for each in topics])
        raise InputError(f"{bag} {problem}. Give it as {bag}:TOPIC, with one of {names}")
    return named[0]

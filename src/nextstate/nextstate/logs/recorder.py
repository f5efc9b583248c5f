"""Writes the control loop's steps as a standard rosbag2 MCAP bag (Jazzy, metadata version 9)."""

import math
import struct
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import yaml
from rosbags.typesys import Stores, get_typestore

from nextstate.core.arrays import Array
from nextstate.core.files import refuse_existing, write_atomically
from nextstate.core.ticks import Measurement, Mode, State, Step
from nextstate.logs import own_format as own
from nextstate.logs.mcap_output import McapOutput
from nextstate.robot.cameras import mounts_of
from nextstate.robot.description.urdf_repair import WORLD
from nextstate.robot.odometry import odometry_row
from nextstate.robot.robot import Robot
from nextstate.robot.spec.scene_file import UNSEEN

FLUSH_EVERY = 500_000_000  # ns of stamps: the most that a kill loses
SPLIT_EVERY = 600.0  # s of ticks; a file's index stays in memory until the file is finished

_JOINT_STATE = "sensor_msgs/msg/JointState"
_TYPES = {
    own.STATE_TOPIC: _JOINT_STATE,
    own.COMMAND_TOPIC: _JOINT_STATE,
    own.REFERENCE_TOPIC: _JOINT_STATE,
    own.MODE_TOPIC: "std_msgs/msg/String",
    own.ALARM_TOPIC: "std_msgs/msg/String",
}
_FLAGS, _WRENCHES = (own.CONTACT_TOPIC, own.TOUCH_TOPIC), (own.WRENCH_TOPIC, own.DEVIATION_TOPIC)
_CONTACT_TYPES = dict.fromkeys(_FLAGS, "std_msgs/msg/Bool")
_CONTACT_TYPES |= dict.fromkeys(_WRENCHES, "geometry_msgs/msg/WrenchStamped")
_BASE_TYPES = {own.IMU_TOPIC: "sensor_msgs/msg/Imu", own.BASE_TOPIC: "nav_msgs/msg/Odometry"}
_LITTLE_ENDIAN_CDR = b"\x00\x01\x00\x00"
_COUNT = struct.Struct("<I")
_STAMP = struct.Struct("<iI")


class BagRecorder:
    """Records steps into a new folder. Until ``close`` the bag has no ``metadata.yaml``.

    A step's messages share one receive time, which rises even where the stamps start again.
    An ``OSError`` ends the bag at its last flush, and leaves nothing if that held no step.
    """

    def __init__(self, folder: Path, robot: Robot) -> None:
        refuse_existing(folder)
        self._made_folder = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.saved_steps = self._steps = 0  # the former have reached the operating system
        self._labels = {own.VERSION_KEY: str(own.FORMAT_VERSION), own.ROBOT_KEY: robot.spec.name}
        self._kind = robot.spec.command.kind
        self._period = round(robot.period * 1e9)  # ns, as are the times below
        self._steps_per_file = math.ceil(SPLIT_EVERY * robot.spec.rate)
        self._encoder = JointStateEncoder(robot.joints)
        self._types = _TYPES | (_BASE_TYPES if robot.has_free_base else _CONTACT_TYPES)
        objects = enumerate(robot.surroundings.objects)
        self._pose_topics = {i: "/" + each.topic.lstrip("/") for i, each in objects if each.topic}
        self._types |= dict.fromkeys(self._pose_topics.values(), "geometry_msgs/msg/PoseStamped")
        for camera in (mount.spec for mount in mounts_of(robot) if mount.spec.record):
            image = "CompressedImage" if camera.is_compressed else "Image"
            for topic, kind in ((camera.image_topic, image), (camera.info_topic, "CameraInfo")):
                self._types["/" + topic.lstrip("/")] = f"sensor_msgs/msg/{kind}"
        self._base_link = robot.scene.base_link if robot.has_free_base else ""
        self._counts: Counter[str] = Counter()
        self._mode: Mode | None = None
        self._flags = dict.fromkeys(_FLAGS, False)
        self._first: int | None = None
        self._last = -1
        self._flushed = self._file_start = 0
        self._shift = 0  # receive time minus stamp
        self._hashes: dict[str, str] = {}
        self._finished_files: list[dict[str, Any]] = []
        self._attempt(self._start_file)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def write(self, step: Step) -> None:
        """Record one tick."""
        self._attempt(self._write, step)

    def write_alarm(self, text: str) -> None:
        """Record an alarm, at the time of the last tick. One before the first tick has no time."""
        if self._steps:
            self._attempt(self._add, own.ALARM_TOPIC, _LITTLE_ENDIAN_CDR + _string(text), 0)

    def write_camera(self, topic: str, message: bytes) -> None:
        """Record a camera's serialised image or calibration, likewise."""
        if self._steps:
            self._attempt(self._add, "/" + topic.lstrip("/"), message, 0)

    def flush(self) -> None:
        """Hand everything written so far to the operating system."""
        if self._file.is_open:
            self._attempt(self._file.flush)
            self._flushed, self.saved_steps = self._last + self._period, self._steps

    def close(self) -> None:
        """Write the index and ``metadata.yaml``. Closing twice does nothing."""
        if self._file.is_open:
            self.flush()
            self._attempt(self._finish_file)
            text = _dump({"rosbag2_bagfile_information": self._metadata()})
            write_atomically(self.folder / "metadata.yaml", text)

    def _attempt(self, action: Callable[..., None], *arguments: object) -> None:
        try:
            action(*arguments)
        except OSError:
            if hasattr(self, "_file") and self._file.is_open:
                self._file.salvage()
            if self._made_folder:
                with suppress(OSError):
                    self.folder.rmdir()  # only if it is empty
            raise

    def _start_file(self) -> None:
        name = f"{self.folder.resolve().name}_{len(self._finished_files)}.mcap"
        self._file = McapOutput(self.folder / name)
        self._writer = self._file.writer
        self._writer.add_metadata(own.METADATA_NAME, self._labels)
        self._channels = self._register_topics()
        self._file.flush()

    def _finish_file(self) -> None:
        extent = self._extent(self._file_start, self._file.messages)
        self._finished_files.append({"path": self._file.path.name, **extent})
        self._file.finish("rosbag2", {"serialized_metadata": _dump(self._metadata())})

    def _write(self, step: Step) -> None:
        if self._steps and self._steps % self._steps_per_file == 0:
            self._finish_file()
            self._start_file()
            self._mode = None  # so that each file can be read alone
            self._flags = {topic: flag for topic, flag in self._flags.items() if not flag}
        measured = step.measurement
        stamp = round(measured.stamp * 1e9)
        self._advance(stamp)
        encode = self._encoder.encode
        if step.mode is not self._mode:
            self._mode = step.mode
            self._add(own.MODE_TOPIC, _LITTLE_ENDIAN_CDR + _string(step.mode.value), measured.tick)
        self._add_contact(stamp, step)
        state = encode(stamp, measured.state.position, measured.state.velocity, measured.effort)
        self._add(own.STATE_TOPIC, state, measured.tick)
        if self._base_link:
            self._add_base(stamp, measured)
        if measured.objects is not None:
            self._add_objects(stamp, measured.objects, measured.tick)
        if step.reference is not None:
            wanted = encode(stamp, step.reference.position, step.reference.velocity)
            self._add(own.REFERENCE_TOPIC, wanted, measured.tick)
        if step.command is not None:
            self._add(own.COMMAND_TOPIC, encode(stamp, **{self._kind: step.command}), measured.tick)
        self._steps += 1
        if self._last + self._period - self._flushed >= FLUSH_EVERY:
            self.flush()

    def _advance(self, stamp: int) -> None:
        if stamp + self._shift <= self._last:
            self._shift = self._last + self._period - stamp
        self._last = stamp + self._shift
        if self._first is None:
            self._first = self._flushed = self._last
        if not self._file.messages:
            self._file_start = self._last

    def _add(self, topic: str, data: bytes, tick: int) -> None:
        self._writer.add_message(self._channels[topic], self._last, data, self._last, tick % 2**32)
        self._counts[topic] += 1
        self._file.messages += 1

    def _add_contact(self, stamp: int, step: Step) -> None:
        tick, flags = step.measurement.tick, (step.contact is not None, step.touch is not None)
        for topic, flag in zip(_FLAGS, flags, strict=True):
            if flag != self._flags.get(topic):
                self._flags[topic] = flag
                self._add(topic, _LITTLE_ENDIAN_CDR + bytes([flag]), tick)
        if external := step.external:
            for topic, values in zip(_WRENCHES, (external.wrench, external.deviation), strict=True):
                self._add(topic, _stamped(stamp, [WORLD], values), tick)

    def _add_base(self, stamp: int, measured: Measurement) -> None:
        """The zeros are covariances, which mean "unknown"."""
        if imu := measured.imu:
            parts = imu.orientation, imu.angular_velocity, imu.acceleration
            values = np.concatenate([each for part in parts for each in (part, np.zeros(9))])
            self._add(own.IMU_TOPIC, _stamped(stamp, [self._base_link], values), measured.tick)
        if base := measured.state.base:
            row = odometry_row(base)
            values = np.concatenate([row[:7], np.zeros(36), row[7:], np.zeros(36)])
            odometry = _stamped(stamp, ["odom", self._base_link], values)
            self._add(own.BASE_TOPIC, odometry, measured.tick)

    def _add_objects(self, stamp: int, rows: Array, tick: int) -> None:
        """Each pose as the policy had it on this tick, stamped for when it was true."""
        for index, topic in self._pose_topics.items():
            if (age := rows[index, 7]) < UNSEEN:
                self._add(topic, _stamped(stamp - round(age * 1e9), [WORLD], rows[index, :7]), tick)

    def _register_topics(self) -> dict[str, int]:
        store = get_typestore(Stores.ROS2_JAZZY)
        schemas = {}
        for name in dict.fromkeys(self._types.values()):
            definition = store.generate_msgdef(name, ros_version=2)[0]
            schemas[name] = self._writer.register_schema(name, "ros2msg", definition.encode())
            self._hashes[name] = store.hash_rihs01(name)
        return {
            topic: self._writer.register_channel(
                topic,
                "cdr",
                schemas[name],
                {"offered_qos_profiles": _dump(_qos(topic)), "topic_type_hash": self._hashes[name]},
            )
            for topic, name in self._types.items()
        }

    def _extent(self, start: int, messages: int) -> dict[str, Any]:
        return {
            "duration": {"nanoseconds": max(self._last - start, 0)},
            "starting_time": {"nanoseconds_since_epoch": start},
            "message_count": messages,
        }

    def _metadata(self) -> dict[str, Any]:
        return {
            "version": 9,
            "storage_identifier": "mcap",
            **self._extent(self._first or 0, self._counts.total()),
            "topics_with_message_count": [self._topic_metadata(topic) for topic in self._types],
            "compression_format": "",
            "compression_mode": "",
            "relative_file_paths": [file["path"] for file in self._finished_files],
            "files": self._finished_files,
            "custom_data": self._labels,
            "ros_distro": "jazzy",
        }

    def _topic_metadata(self, topic: str) -> dict[str, Any]:
        return {
            "topic_metadata": {
                "name": topic,
                "type": self._types[topic],
                "serialization_format": "cdr",
                "offered_qos_profiles": _qos(topic),
                "type_description_hash": self._hashes[self._types[topic]],
            },
            "message_count": self._counts[topic],
        }


def with_gripper(
    step: Step, command: Array, position: Array, velocity: Array, wanted: Array
) -> Step:
    """A step to record for ``Robot.with_gripper_as_joints``. What is not known is NaN."""
    measured, unknown = step.measurement, np.full_like(position, np.nan)

    def joined(arm: State, *fingers: Array) -> State:
        return State(np.append(arm.position, fingers[0]), np.append(arm.velocity, fingers[1]))

    effort = None if measured.effort is None else np.append(measured.effort, unknown)
    return replace(
        step,
        measurement=replace(
            measured, state=joined(measured.state, position, velocity), effort=effort
        ),
        reference=step.reference and joined(step.reference, wanted, unknown),
        command=None if step.command is None else np.append(step.command, command),
    )


class JointStateEncoder:
    """Serializes JointState for one list of joints, whose names it lays out only once."""

    def __init__(self, joints: Sequence[str]) -> None:
        names = b"".join(_padded(_string(name)) for name in joints)
        self._names = _padded(_string("")) + _COUNT.pack(len(joints)) + names  # after the stamp

    def encode(
        self,
        stamp: int,
        position: Array | None = None,
        velocity: Array | None = None,
        effort: Array | None = None,
    ) -> bytes:
        """A message stamped in ns."""
        body = _STAMP.pack(*divmod(stamp, 10**9)) + self._names
        for values in (position, velocity, effort):
            body += _COUNT.pack(0 if values is None else len(values))
            if values is not None and len(values):
                body += bytes(-len(body) % 8) + np.asarray(values, "<f8").tobytes()
        return _LITTLE_ENDIAN_CDR + body


def _stamped(stamp: int, frames: Sequence[str], values: Array) -> bytes:
    """A message of a stamp in ns, the names of frames, and then nothing but float64."""
    body = _STAMP.pack(*divmod(stamp, 10**9))
    for frame in frames:
        body = _padded(body) + _string(frame)
    return _LITTLE_ENDIAN_CDR + body + bytes(-len(body) % 8) + values.astype("<f8").tobytes()


def _string(text: str) -> bytes:
    raw = text.encode() + b"\0"
    return _COUNT.pack(len(raw)) + raw


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)


def _qos(topic: str) -> list[dict[str, Any]]:
    forever = {"sec": 9223372036, "nsec": 854775807}
    latched = topic == own.MODE_TOPIC
    profile = {
        "history": "keep_last",
        "depth": 1 if latched else 10,
        "reliability": "reliable",
        "durability": "transient_local" if latched else "volatile",
        "deadline": dict(forever),  # copies, or YAML would write aliases
        "lifespan": dict(forever),
        "liveliness": "automatic",
        "liveliness_lease_duration": dict(forever),
        "avoid_ros_namespace_conventions": False,
    }
    return [profile]


def _dump(data: object) -> str:
    return yaml.safe_dump(data, sort_keys=False, allow_unicode=True)

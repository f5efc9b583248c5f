"""Where the numbers lie in a serialized message, so that many can be decoded at once."""

import itertools
import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from nextstate.logs.limits import MAX_JOINTS

JOINT_STATE = "sensor_msgs/JointState"
TRAJECTORY = "trajectory_msgs/JointTrajectory"
ARRAY = "std_msgs/Float64MultiArray"
CONTROLLER_STATE = "control_msgs/JointTrajectoryControllerState"
IMU = "sensor_msgs/Imu"
ODOMETRY = "nav_msgs/Odometry"
POSE = "geometry_msgs/PoseStamped"
STRING = "std_msgs/String"


class UndecodableError(Exception):
    """The bytes are no message of the type that their topic declares."""


@dataclass
class Layout:
    """Messages of one length that agree on the bytes in ``structure`` share a layout."""

    order: str  # "<" or ">"
    structure: list[int] = field(default_factory=list)
    stamp: int | None = None  # offset of the seconds and nanoseconds
    names: tuple[str, ...] = ()
    arrays: dict[str, tuple[int, int]] = field(default_factory=dict)  # offset and length
    points: int = 1  # of a trajectory


class _Cursor:
    """Steps through CDR or ROS 1 serialization, noting which bytes decide the layout."""

    def __init__(self, data: bytes, encoding: str) -> None:
        self._data = data
        self._cdr = encoding == "cdr"
        self._at = self._origin = 4 if self._cdr else 0
        if self._cdr and data[:2] not in (b"\0\0", b"\0\1"):
            raise UndecodableError
        big_endian = self._cdr and data[1] == 0
        self.layout = Layout(">" if big_endian else "<", [0, 1] if self._cdr else [])

    def skip(self, size: int, alignment: int = 1) -> int:
        start = self._at + (-(self._at - self._origin) % alignment if self._cdr else 0)
        self._at = start + size
        if self._at > len(self._data):
            raise UndecodableError
        return start

    def count(self) -> int:
        start = self.skip(4, 4)
        self.layout.structure += range(start, self._at)
        return int(struct.unpack_from(self.layout.order + "I", self._data, start)[0])

    def text(self) -> str:
        start = self.skip(self.count())
        self.layout.structure += range(start, self._at)
        return self._data[start : self._at].rstrip(b"\0").decode(errors="replace")

    def stamp(self) -> None:
        if not self._cdr:
            self.skip(4)  # ROS 1's sequence number
        self.layout.stamp = self.skip(8, 4)

    def header(self) -> None:
        self.stamp()
        self.skip(self.count())  # frame_id

    def header_and_names(self) -> None:
        self.header()
        count = self.count()
        if count > MAX_JOINTS:
            raise UndecodableError
        self.layout.names = tuple(self.text() for _ in range(count))

    def numbers(self, name: str) -> None:
        if count := self.count():
            self.layout.arrays[name] = (self.skip(8 * count, 8), count)

    def with_covariances(self, *sizes: tuple[int, int]) -> None:
        """Vectors and their covariances. The values are numbered, and the rest share one name."""
        places = map(str, itertools.count())
        names: list[str] = []
        for values, covariances in sizes:
            names += [*itertools.islice(places, values), *["covariance"] * covariances]
        self.layout.names = tuple(names)
        self.layout.arrays["data"] = (self.skip(8 * len(names), 8), len(names))


def _joint_state(cursor: _Cursor) -> None:
    cursor.header_and_names()
    for name in ("position", "velocity", "effort"):
        cursor.numbers(name)


def _trajectory(cursor: _Cursor) -> None:
    cursor.header_and_names()
    cursor.layout.points = cursor.count()
    if cursor.layout.points == 1:  # of a longer one, only the controller knows the commands
        for name in ("position", "velocity", "acceleration", "effort"):
            cursor.numbers(name)


def _controller_state(cursor: _Cursor) -> None:
    """The controller's output where it gives one, and else its set-point."""
    cursor.header_and_names()
    found = cursor.layout.arrays
    with suppress(UndecodableError):  # before Humble the message ends after the error
        for point in ("reference", "feedback", "error", "output"):
            for name in ("position", "velocity", "acceleration", "effort"):
                cursor.numbers(f"{point}.{name}")
            cursor.skip(8, 4)
    sources = [
        "reference.position",
        "reference.velocity",
        "output.position",
        "output.velocity",
        "output.effort",
    ]
    whole = [name for name in sources if found.get(name, (0, 0))[1] == len(cursor.layout.names) > 0]
    cursor.layout.arrays = {name.partition(".")[2]: found[name] for name in whole}


def _array(cursor: _Cursor) -> None:
    for _ in range(cursor.count()):  # dimensions: label, size, stride
        cursor.skip(cursor.count())
        cursor.skip(8, 4)
    cursor.skip(4, 4)
    cursor.numbers("data")
    count = cursor.layout.arrays.get("data", (0, 0))[1]
    if count > MAX_JOINTS:
        raise UndecodableError
    cursor.layout.names = tuple(map(str, range(count)))


def _imu(cursor: _Cursor) -> None:
    cursor.header()
    cursor.with_covariances((4, 9), (3, 9), (3, 9))


def _odometry(cursor: _Cursor) -> None:
    cursor.header()
    cursor.skip(cursor.count())  # child_frame_id
    cursor.with_covariances((7, 36), (6, 36))


def _pose(cursor: _Cursor) -> None:
    """Each value's name ends in the frame's."""
    cursor.stamp()
    frame = cursor.text()
    cursor.layout.names = tuple(f"{place} {frame}" for place in range(7))
    cursor.layout.arrays["data"] = (cursor.skip(8 * 7, 8), 7)


_WALKS: dict[str, Callable[[_Cursor], None]] = {
    JOINT_STATE: _joint_state,
    TRAJECTORY: _trajectory,
    CONTROLLER_STATE: _controller_state,
    ARRAY: _array,
    IMU: _imu,
    ODOMETRY: _odometry,
    POSE: _pose,
}
JOINT_TYPES = (JOINT_STATE, TRAJECTORY, CONTROLLER_STATE, ARRAY)
BASE_TYPES = (IMU, ODOMETRY, POSE)


def find_layout(data: bytes, type_name: str, encoding: str) -> Layout:
    """The layout of a message whose type is in ``JOINT_TYPES`` or ``BASE_TYPES``."""
    cursor = _Cursor(data, encoding)
    _WALKS[type_name](cursor)
    return cursor.layout


def decode_string(data: bytes, encoding: str) -> str:
    """The text of a String message, or nothing if it is damaged."""
    try:
        return _Cursor(data, encoding).text()
    except UndecodableError:
        return ""

"""A floating base's odometry and IMU, at a bag's joint states."""

import numpy as np

from nextstate.core.arrays import Array
from nextstate.logs.bags.layout import IMU, ODOMETRY
from nextstate.logs.bags.scan import BagContents
from nextstate.logs.bags.tracks import Stream
from nextstate.logs.base_rows import BASE_ORIENTATION, IMU_ORIENTATION, rows_at
from nextstate.logs.blocks import Indices
from nextstate.logs.names import listed
from nextstate.robot.odometry import base_of_odometry, unit_quaternion

_LONGEST_GAP = 0.1  # s between two messages that is bridged
_SAME_CLOCK = 0.1  # s by which two topics' stamps may differ in their lead on the recorder


class BaseReader:
    """Samples are given by their stamps in s, and their receive times in ns."""

    def __init__(
        self, bag: BagContents, state_topic: str, time: Array, received: Indices, notes: list[str]
    ) -> None:
        self._bag = bag
        self._namespace = state_topic.rpartition("/")[0] + "/"
        self._time = time
        self._received = received
        self._notes = notes

    def base(self) -> Array | None:
        """Shape (N, 13)."""
        if (stream := self._stream(ODOMETRY)) is None:
            return None
        rows = base_of_odometry(_values(stream, 13)).row()
        return self._at_samples(stream, rows, BASE_ORIENTATION)

    def imu(self) -> Array | None:
        """Shape (N, 10)."""
        if (stream := self._stream(IMU)) is None:
            return None
        rows = _values(stream, 10)
        rows[:, IMU_ORIENTATION] = unit_quaternion(rows[:, IMU_ORIENTATION])
        return self._at_samples(stream, rows, IMU_ORIENTATION)

    def _stream(self, kind: str) -> Stream | None:
        """Of several robots' topics, the one beside the joint states."""
        tracks = [t for t in self._bag.base_tracks.values() if t.topic.type == kind and t.streams]
        inside = [t for t in tracks if t.topic.name.startswith(self._namespace)] or tracks
        depth = min((t.topic.name.count("/") for t in inside), default=0)
        chosen = [t for t in inside if t.topic.name.count("/") == depth]
        if len(chosen) > 1:
            names = listed([track.topic.name for track in chosen])
            self._notes.append(
                f"{kind} is on {names}, so none was read; name one in the robot file"
            )
        return next(iter(chosen[0].streams.values())) if len(chosen) == 1 else None

    def _at_samples(self, stream: Stream, rows: Array, orientation: slice) -> Array:
        if self._bag.is_own:  # a step's messages share one receive time, and none is made up
            at = np.minimum(np.searchsorted(stream.received, self._received), len(rows) - 1)
            return np.where((stream.received[at] == self._received)[:, None], rows[at], np.nan)
        stamps, start = stream.stamps / 1e9, self._received[0]
        ours, theirs = (self._received - start) / 1e9, (stream.received - start) / 1e9
        rise = (np.diff(stamps) >= 0).all() and (np.diff(self._time) >= 0).all() and np.ptp(stamps)
        if rise and abs(np.median(stamps - np.interp(theirs, ours, self._time))) < _SAME_CLOCK:
            return rows_at(stamps, rows, self._time, orientation, _LONGEST_GAP)
        return rows_at(theirs, rows, ours, orientation, _LONGEST_GAP)


def _values(stream: Stream, count: int) -> Array:
    columns = [stream.names.index(str(place)) for place in range(count)]
    return stream.fields.pop("data").drain(np.arange(len(stream)), columns)

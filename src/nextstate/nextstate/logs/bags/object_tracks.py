"""The poses of a scene's objects, at a bag's joint states."""

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.logs.bags.layout import POSE
from nextstate.logs.bags.scan import BagContents
from nextstate.logs.bags.topics import is_named
from nextstate.logs.bags.tracks import Track
from nextstate.logs.blocks import Indices
from nextstate.logs.names import listed
from nextstate.robot.object_frames import ObjectFrames
from nextstate.robot.robot import Robot

_SAME_CLOCK = 2.0  # s by which a pose's stamp may usually lie behind its arrival


def read_objects(
    bag: BagContents, robot: Robot, time: Array, received: Array, notes: list[str]
) -> dict[str, Array] | None:
    """``Log.objects``, for samples with these stamps and receive times in s."""
    found = {}
    for each in robot.surroundings.objects:
        tracks = [
            track
            for topic, track in bag.base_tracks.items()
            if topic.type == POSE and each.topic and is_named(topic.name, each.topic)
        ]
        if len(tracks) > 1:
            names = listed([track.topic.name for track in tracks])
            notes.append(f"the pose of '{each.name}' is on {names}, so none was read")
        elif tracks and len(messages := _messages(tracks[0], ObjectFrames(robot), notes)):
            found[each.name] = _at_samples(messages, time, received, bag.is_own)
    return found or None


def _messages(track: Track, frames: ObjectFrames, notes: list[str]) -> Array:
    """Shape (M, 9): the pose in the scene, its stamp and its receive time, in that time's order."""
    rows, problems = [], []
    for stream in track.streams.values():  # one for each frame
        frame = stream.names[0].partition(" ")[2]
        everything: Indices = np.arange(len(stream))
        poses = stream.fields.pop("data").drain(everything, list(range(7)))
        for pose, *times in zip(poses, stream.stamps / 1e9, stream.received / 1e9, strict=True):
            try:
                rows.append([*frames.in_scene(pose, frame), *times])
            except InputError as error:
                problems.append(str(error))
    if problems:
        notes.append(f"{len(problems)} poses on {track.topic.name!r} are left out: {problems[0]}")
    return np.array(sorted(rows, key=lambda row: row[8]))


def _at_samples(messages: Array, time: Array, received: Array, is_own: bool) -> Array:
    """The newest pose at each sample, and its age."""
    newest = np.searchsorted(messages[:, 8], received, side="right") - 1
    rows, stamps, arrivals = messages[newest, :8], messages[newest, 7], messages[newest, 8]
    rows[:, 7] = time - stamps
    latency = (rows[:, 7] - (received - arrivals))[newest >= 0]
    if not is_own and len(latency) and not abs(np.median(latency)) < _SAME_CLOCK:
        rows[:, 7] = received - arrivals
    rows[newest < 0] = np.nan
    return rows

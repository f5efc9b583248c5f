"""Turns a bag's state and command topics into one log."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.ndimage import median_filter

from nextstate.core.arrays import Array, Mask
from nextstate.core.errors import InputError
from nextstate.core.ticks import Mode
from nextstate.logs import own_format as own
from nextstate.logs.bags.base_tracks import BaseReader
from nextstate.logs.bags.layout import ARRAY, JOINT_STATE
from nextstate.logs.bags.records import BagTopic
from nextstate.logs.bags.scan import BagContents
from nextstate.logs.bags.topics import (
    FIELDS,
    NoJointStatesError,
    TopicSelection,
    command_track,
    state_track,
)
from nextstate.logs.bags.tracks import Stream, Track
from nextstate.logs.blocks import Indices, is_sorted
from nextstate.logs.log import Log
from nextstate.logs.names import listed, match_joints
from nextstate.logs.signals import find_stray_zeros

_NEIGHBOURS, _OTHER_CLOCK = 15, 1.0  # samples; s


def pair_topics(bag: BagContents, request: TopicSelection) -> tuple[Log, Array]:
    """The bag's log, and when each of its samples was received, in s. This empties the tracks."""
    state = state_track(bag, request)
    joints = request.joints or state.joints
    names = match_joints(joints, state.joints, f"{bag.path}: {state.topic.name!r}")
    notes = bag.notes + [
        f"{track.undecodable} messages on {track.topic.name!r} are damaged"
        for track in (*bag.tracks.values(), *bag.base_tracks.values())
        if track.undecodable
    ]
    log, received = _samples(bag, state, names, request, notes)
    command = _commands(bag, state, request, names, received, notes)
    wanted = bag.tracks.get(BagTopic(own.REFERENCE_TOPIC, JOINT_STATE, "cdr"))
    floating = BaseReader(bag, state.topic.name, log.time, received, notes)
    log = replace(
        log,
        joints=joints,
        command=command,
        reference=_held(wanted, names, "position", received, not bag.is_own) if wanted else None,
        in_control=_in_control(bag, received) if bag.is_own else None,
        touching=_flag_at(bag.contacts, received) if bag.is_own else None,
        at_surface=_flag_at(bag.touches, received) if bag.is_own else None,
        events=_events(bag, received),
        base=floating.base(),
        imu=floating.imu(),
        notes=tuple(notes),
    )
    return log, received / 1e9


def _samples(
    bag: BagContents, track: Track, names: Sequence[str], request: TopicSelection, notes: list[str]
) -> tuple[Log, Indices]:
    """A log of the joint states alone, and their receive times in ns."""
    anchor = _anchor(track, names)
    order = np.argsort(anchor.received, kind="stable")
    signals = _states(track, anchor, order, names, notes)
    if "position" not in signals:
        raise NoJointStatesError(f"{bag.path}: {track.topic.name!r} holds no positions")
    if not bag.is_own and (zeros := find_stray_zeros(signals["position"])).any():
        notes.append(
            f"{zeros.sum()} joint states of all zeros were left out; a second node seems to "
            f"publish on {track.topic.name!r}"
        )
        signals, order = {field: values[~zeros] for field, values in signals.items()}, order[~zeros]
    if not bag.is_own and (strays := _on_another_clock(anchor.stamps[order])).any():
        notes.append(
            f"{strays.sum()} joint states with stamps from another clock were left out; a second "
            f"node seems to publish on {track.topic.name!r}"
        )
        signals, order = (
            {field: values[~strays] for field, values in signals.items()},
            order[~strays],
        )
    rows = slice(None) if len(order) == len(anchor) and is_sorted(order) else order  # no copies
    received = anchor.received[rows]
    log = Log(
        source=str(bag.path),
        joints=tuple(names),
        time=_sample_times(anchor.stamps[rows], received, request, notes),
        position=signals["position"],
        velocity=signals.get("velocity"),
        effort=signals.get("effort"),
        tick=anchor.sequence[rows] if bag.is_own and anchor.sequence.any() else None,
    )
    anchor.forget_times()
    return log, received


def _on_another_clock(stamps: Indices) -> Mask:
    """Stamps that are far from those on both sides. A median filter keeps a clock's own jumps."""
    if is_sorted(stamps):
        return np.zeros(len(stamps), bool)
    seconds = (stamps - stamps[0]) / 1e9
    apart = np.abs(seconds - median_filter(seconds, _NEIGHBOURS, mode="mirror"))
    return np.asarray(
        apart > max(_OTHER_CLOCK, 2 * _NEIGHBOURS * np.median(np.abs(np.diff(seconds))))
    )


def _anchor(track: Track, names: Sequence[str]) -> Stream:
    """The stream whose messages are the samples: it has most joints, and is no idle stand-in."""
    wanted = set(names)
    streams = [stream for stream in track.streams.values() if wanted & set(stream.names)]
    return max(streams, key=lambda s: (s.off_zero, len(wanted & set(s.names)), len(s)))


def _sample_times(
    stamps: Indices, received: Indices, request: TopicSelection, notes: list[str]
) -> Array:
    if len(stamps) > 1 and not request.receive_time and np.ptp(stamps) == 0:
        notes.append("the header stamps never change, so receive times are used")
        return received / 1e9
    return (received if request.receive_time else stamps) / 1e9


def _states(
    track: Track, anchor: Stream, order: Indices, names: Sequence[str], notes: list[str]
) -> dict[str, Array]:
    """Each field at the anchor's messages. Joints that others publish are at their latest."""
    sources = _sources(track, names, anchor)
    if len(sources) > 1:
        notes.append(
            f"{len(sources)} kinds of message share {track.topic.name!r}; the joints "
            f"{listed([n for n in names if n not in anchor.names])} are taken at their latest value"
        )
    rows = {
        s: order if s is anchor else _latest(s.received, anchor.received[order]) for s in sources
    }
    signals = {field: _gather(sources, rows, names, field) for field in FIELDS}
    return {field: values for field, values in signals.items() if values is not None}


def _sources(
    track: Track, names: Sequence[str], first: Stream | None = None
) -> dict[Stream, list[int]]:
    """Which stream gives which of the joints."""
    streams = sorted(track.streams.values(), key=lambda s: (s is not first, -len(s)))
    sources = defaultdict(list)
    for column, name in enumerate(names):
        if stream := next((s for s in streams if name in s.names), None):
            sources[stream].append(column)
    return sources


def _gather(
    sources: dict[Stream, list[int]], rows: dict[Stream, Indices], names: Sequence[str], field: str
) -> Array | None:
    result = None
    for stream, columns in sources.items():
        if field in stream.fields:
            theirs = [stream.names.index(names[column]) for column in columns]
            values = stream.fields.pop(field).drain(rows[stream], theirs)
            if len(columns) == len(names):
                return values
            if result is None:
                result = np.full((len(values), len(names)), np.nan)
            result[:, columns] = values
    return result


def _latest(times: Indices, until: Indices, since: Indices | None = None) -> Indices:
    """For each window, the row of the last message in it, or -1."""
    order = None if is_sorted(times) else np.argsort(times, kind="stable")
    rows = np.searchsorted(times, until, side="right", sorter=order)
    rows -= 1
    if order is not None:
        rows = np.where(rows < 0, -1, order[rows])
    if since is not None:
        rows[times[rows] < since] = -1
    return rows


def _held(
    track: Track, names: Sequence[str], field: str, received: Indices, hold: bool
) -> Array | None:
    """The last value before each next sample. With ``hold``, an older one still counts."""
    last_step = received[-1] - received[-2] if len(received) > 1 else 1
    until = np.append(received[1:], received[-1] + max(last_step, 1)) - 1
    sources = _sources(track, names)
    rows = {s: _latest(s.received, until, None if hold else received) for s in sources}
    del until
    for stream in sources:
        stream.forget_times()
    return _gather(sources, rows, names, field)


def _commands(
    bag: BagContents,
    state: Track,
    request: TopicSelection,
    names: Sequence[str],
    received: Indices,
    notes: list[str],
) -> Array | None:
    track = command_track(bag, state, request, notes)
    if track is None:
        return None
    topic = track.topic.name
    if track.long_trajectories:
        notes.append(
            f"{track.long_trajectories} trajectories on {topic!r} have several points; the "
            "commands that the controller made of them are not in the bag"
        )
    if track.topic.type == ARRAY:
        return _array_commands(track, request, len(names), received, notes)
    present = [f for f in FIELDS if any(f in s.fields for s in track.streams.values())]
    if request.kind and present and request.kind not in present:
        raise InputError(
            f"{bag.path}: {topic!r} holds {' and '.join(present)} commands, and the robot file's "
            f"command.kind is {request.kind}"
        )
    return (
        _held(track, names, request.kind or present[0], received, not bag.is_own)
        if present
        else None
    )


def _array_commands(
    track: Track, request: TopicSelection, count: int, received: Indices, notes: list[str]
) -> Array | None:
    places = [str(place) for place in range(count)]
    fitting = frozenset(places)
    wrong = sum(len(stream) for names, stream in track.streams.items() if names != fitting)
    if wrong:
        notes.append(f"{wrong} commands on {track.topic.name!r} do not have {count} values")
    track.streams = {names: s for names, s in track.streams.items() if names == fitting}
    if track.streams and request.joints is None:
        notes.append(
            f"commands on {track.topic.name!r} name no joints, and are taken in the joint states' "
            "order; a robot file gives the true one"
        )
    return _held(track, places, "data", received, hold=True)


def _events(bag: BagContents, received: Indices) -> tuple[tuple[int, str, str], ...]:
    events = [(*each, "mode") for each in bag.modes] + [(*each, "alarm") for each in bag.alarms]
    rows = np.searchsorted(received, [time for time, _, _ in sorted(events)])
    return tuple(
        (min(int(row), len(received) - 1), kind, text)
        for row, (_, text, kind) in zip(rows, sorted(events), strict=True)
    )


def _in_control(bag: BagContents, received: Indices) -> Mask:
    active = {mode.value for mode in Mode if mode.in_control}
    return _flag_at([(time, text in active) for time, text in bag.modes], received)


def _flag_at(changes: list[tuple[int, bool]], received: Indices) -> Mask:
    """A flag at each receive time, which is down before its first change."""
    flags = np.array([flag for _, flag in changes] + [False])
    times = np.array([time for time, _ in changes], dtype=np.int64)
    return np.asarray(flags[np.searchsorted(times, received, side="right") - 1])

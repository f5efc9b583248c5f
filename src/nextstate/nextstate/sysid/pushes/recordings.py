"""A tool's path and an object's poses: read from a table, and cut into single pushes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.logs.names import listed
from nextstate.logs.signals import typical_step
from nextstate.logs.tables import columns
from nextstate.logs.tables.text_file import open_text
from nextstate.logs.units import find_unit

_NEEDED = ("tool.x", "tool.y", "object.x", "object.y", "object.yaw")
_OPTIONAL = ("tool.yaw", "force.x", "force.y")
_LENGTH, _STEP = 0.02, 0.0004  # m of the tool's path in a push, and in a step of it
_MOVED = 0.003  # m by which a push must move the object


@dataclass(frozen=True)
class Recording:
    """In the base frame, with NaN in the rows at which something was not measured."""

    time: Array  # (N,)
    tool: Array  # (N, 3): x, y and yaw
    pose: Array  # (N, 3): the same of the object
    force: Array  # (N, 2), between the two, with either sign


@dataclass(frozen=True)
class Push:
    """From one measured pose of the object to another."""

    start: Array  # x, y and yaw
    end: Array
    tool: Array  # (K, 3), at even steps along its path
    force: Array  # (K, 2)


def read_table(path: Path, name: str) -> Recording:
    """The object's columns may bear its name in place of ``object``."""
    if not path.is_file():
        raise InputError(f"{path} is not a file")

    def meaning(title: str) -> str:
        owner, _, part = columns.split_unit(title)[0].lower().rpartition(".")
        return f"{'object' if owner == name.lower() else owner}.{part}"

    wanted = _NEEDED + _OPTIONAL
    sheet = open_text(
        path, lambda title: meaning(title) in wanted or columns.is_default_name(title)
    )
    meanings = [meaning(title) for title in sheet.header]
    for each in wanted:
        if not (each in _NEEDED) <= meanings.count(each) <= 1:
            raise InputError(
                f"{path}: a table of pushes needs one column each of time, {', '.join(_NEEDED)}. "
                f"It has {meanings.count(each)} of {each}, among {listed(sheet.header)}"
            )
    places = {each: meanings.index(each) if each in meanings else None for each in wanted}
    places["time"] = columns.find_time(sheet)
    read = sheet.read({each: [place] for each, place in places.items()})
    for each, place in places.items():
        if place is not None and not (each == "time" and sheet.dated):
            read[each] *= _factor(path, sheet.header[place], each)
    order = np.argsort(read["time"][:, 0], kind="stable")[: np.isfinite(read["time"]).sum()]

    def side_by_side(owner: str) -> Array:
        return np.hstack([read[each] for each in sorted(wanted) if each.startswith(owner)])[order]

    return Recording(read["time"][order, 0], *map(side_by_side, ("tool", "object", "force")))


def cut_pushes(recording: Recording, size: float) -> list[Push]:
    """Those in which the object moved. ``size`` is the m that a radian of it counts for."""
    has_tool = np.isfinite(recording.tool[:, :2]).all(axis=1)
    has_pose = np.isfinite(recording.pose).all(axis=1)
    has_force = np.isfinite(recording.force).all(axis=1)
    if has_tool.sum() < 2 or has_pose.sum() < 2:
        return []
    clock, tool = recording.time[has_tool], recording.tool[has_tool]
    tool[:, 2] = np.unwrap(tool[:, 2])
    times, poses = recording.time[has_pose], recording.pose[has_pose]
    places, longest_gap = _at(times, clock, tool[:, :2]), 10 * (typical_step(clock) or 0.0)
    pushes, first = [], 0
    for last in range(1, len(times)):
        before, after = np.searchsorted(clock, times[[last - 1, last]], side="right")
        if np.diff([times[last - 1], *clock[before:after], times[last]]).max() > longest_gap:
            ends, restart = last - 1, last  # nobody knows what the tool did in between
        elif np.hypot(*(places[last] - places[first])) >= _LENGTH or last == len(times) - 1:
            ends = restart = last
        else:
            continue
        start, end = poses[first], poses[ends].copy()
        end[2] = start[2] + (end[2] - start[2] + np.pi) % (2 * np.pi) - np.pi
        if np.linalg.norm((end - start) * [1, 1, size]) > _MOVED:
            during = clock[(clock > times[first]) & (clock < times[ends])]
            during = np.r_[times[first], during, times[ends]]
            way = np.r_[0, np.hypot(*np.diff(_at(during, clock, tool[:, :2]), axis=0).T).cumsum()]
            steps = np.linspace(0, way[-1], min(int(way[-1] / _STEP), 2000) + 2)
            when = np.interp(steps, way, during)
            force = _at(when, recording.time[has_force], recording.force[has_force])
            pushes.append(Push(start, end, _at(when, clock, tool), force))
        first = restart
    return pushes


def _at(times: Array, clock: Array, values: Array) -> Array:
    if not len(clock):
        return np.full((len(times), values.shape[1]), np.nan)
    return np.stack([np.interp(times, clock, each) for each in values.T], axis=1)


def _factor(path: Path, title: str, meaning: str) -> float:
    """From the unit in a column's header to SI."""
    accepted = {"time": ("s", "ms", "us", "ns"), "force": ("N",), "yaw": ("rad", "deg")}
    units = next((each for key, each in accepted.items() if key in meaning), ("m", "mm"))
    unit = find_unit(columns.split_unit(title)[1] or units[0])
    if unit is None or unit not in map(find_unit, units):
        raise InputError(f"{path}: column {title!r}: accepted units: {', '.join(units)}")
    return unit.factor

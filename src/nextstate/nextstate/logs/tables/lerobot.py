"""Opens a LeRobot data set of version 2 or 3, or one of its Parquet files."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from nextstate.core import schema
from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.logs.mapping import LogMapping
from nextstate.logs.tables.array_file import Arrays, read_arrays
from nextstate.logs.tables.sheet import Sheet
from nextstate.robot.robot import Robot

_FEATURES = {
    "observation.state": "position",
    "observation.velocity": "velocity",
    "observation.effort": "effort",
    "action": "command",
}
_SUFFIXES = {"vel": "velocity", "torque": "effort", "effort": "effort"}
_HOBBY_ARMS = ("so100", "so101", "so_", "bi_so", "koch", "lekiwi")
_COUNT = 360 / 4095  # degrees, on their servos
_BETWEEN_EPISODES = 2.0  # s, so that nothing is fitted across the cut


def find_info(path: Path) -> Path | None:
    """The ``info.json`` of the data set that a folder is, or that a Parquet file belongs to."""
    folders = (
        [path] if path.is_dir() else path.resolve().parents[:3] if path.suffix == ".parquet" else []
    )
    candidates = (folder / name for folder in folders for name in ("meta/info.json", "info.json"))
    return next((each for each in candidates if each.is_file()), None)


def open_lerobot(path: Path, info_file: Path, mapping: LogMapping, robot: Robot | None) -> Sheet:
    """Its episodes follow each other, with pauses. Values are SI, unless the mapping has units."""
    info = schema.read_json(info_file)
    files = sorted(path.glob("data/**/*.parquet")) if path.is_dir() else [path]
    if not (isinstance(info, dict) and isinstance(info.get("features"), dict) and files):
        raise InputError(f"{path}: is no LeRobot data set, with features in info.json and data/")
    parts = [read_arrays(file) for file in files]
    if not all({"timestamp", "observation.state"} <= part.keys() for part in parts):
        raise InputError(f"{path}: a file lacks the columns timestamp and observation.state")
    arrays = {
        name: np.concatenate([part[name] for part in parts])
        for name in set.intersection(*map(set, parts))
    }
    columns: dict[tuple[str, str], Array] = {}
    for feature, signal in _FEATURES.items():
        if feature in arrays:
            values = arrays[feature].reshape(len(arrays["timestamp"]), -1).astype(float)
            names = _names(info["features"].get(feature), values.shape[1])
            columns |= {
                key: row
                for name, row in zip(names, values.T, strict=True)
                if (key := _meaning(name, signal))
            }
    notes: list[str] = []
    if not (mapping.position.unit or mapping.position.scale):
        notes = _to_radians(columns, str(info.get("robot_type")), robot)
    header = ["time [s]", *(f"{joint}.{signal}" for joint, signal in columns)]
    table = np.column_stack([_time(arrays), *columns.values()])
    return Sheet(path, header, [], iter([table]), place="row", notes=notes)


def _names(feature: Any, count: int) -> list[str]:
    names = feature.get("names") if isinstance(feature, dict) else None
    names = next(iter(names.values()), None) if isinstance(names, dict) else names  # "motors"
    if isinstance(names, list) and len(names) == count:
        return [str(each) for each in names]
    return [f"joint{i + 1}" for i in range(count)]


def _meaning(name: str, signal: str) -> tuple[str, str] | None:
    """The joint and the signal. None for what is no joint's, such as ``base.orientation.x``."""
    joint, _, suffix = name.removeprefix("main_").partition(".")
    if suffix in ("", "pos"):
        return joint, signal
    return (joint, _SUFFIXES[suffix]) if suffix in _SUFFIXES and signal != "command" else None


def _time(arrays: Arrays) -> Array:
    time = arrays["timestamp"].ravel().astype(float)
    steps = np.diff(time, prepend=time[0])
    episode = arrays.get("episode_index", 0 * time).ravel()
    is_first = (steps < 0) | (np.diff(episode, prepend=episode[0]) != 0)
    return np.cumsum(np.where(is_first, _BETWEEN_EPISODES, steps))


def _to_radians(columns: dict[tuple[str, str], Array], kind: str, robot: Robot | None) -> list[str]:
    """The format states no units. Its drivers write degrees, or percent of each joint's range."""
    positions = {joint: row for (joint, signal), row in columns.items() if signal == "position"}
    if max((np.nanmax(np.abs(row)) for row in positions.values()), default=0.0) <= math.tau:
        return ["LeRobot states no units, and the positions were taken as radians"]
    is_hobby, in_percent = kind.startswith(_HOBBY_ARMS), []
    for joint, row in positions.items():
        scale, offset = math.pi / 180, 0.0
        if is_hobby and ("gripper" in joint or _is_percent(row)):
            in_percent.append(joint)
            scale, offset = _range_of(joint, robot) or (scale, offset)
        for signal in ("position", "command", "velocity"):
            if (key := (joint, signal)) in columns:
                columns[key] = scale * columns[key] + offset * (signal != "velocity")
    note = "LeRobot states no units, and the positions were found to be in degrees"
    if in_percent:
        how = "the robot file's limits stand for that" if robot else "give --robot to convert that"
        note += f", but for {', '.join(in_percent)}: in percent of a calibrated range; {how}"
    return [note]


def _is_percent(row: Array) -> bool:
    """Degrees change by whole counts of the servo."""
    counts = np.diff(np.unique(row[np.isfinite(row)])) / _COUNT
    return bool(
        np.abs(row).max() <= 100 and np.abs(counts - counts.round()).sum() > 0.005 * len(counts)
    )


def _range_of(joint: str, robot: Robot | None) -> tuple[float, float] | None:
    """The scale and offset from percent: 0 to 100 on a gripper, and else -100 to 100."""
    if robot is None or joint not in robot.joints:
        return None
    lower, upper = (float(each[robot.joints.index(joint)]) for each in (robot.lower, robot.upper))
    if not math.isfinite(lower):
        return None
    return (
        ((upper - lower) / 100, lower)
        if "gripper" in joint
        else ((upper - lower) / 200, (upper + lower) / 2)
    )

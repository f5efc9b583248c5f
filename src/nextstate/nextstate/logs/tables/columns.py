"""What a table's columns mean: in the default form, and as PlotJuggler and rostopic name them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from nextstate.core.errors import InputError
from nextstate.logs import own_format
from nextstate.logs.bags.topics import is_command, is_named
from nextstate.logs.names import listed, match_joints
from nextstate.logs.tables.sheet import Sheet
from nextstate.robot.robot import Robot

Columns = dict[str, list[int | None]]  # for each signal, the column of each joint

_TIME_NAMES = ("time", "__time", "timestamp", "time stamp", "stamp", "t", "datetime", "date")
_UNIT = re.compile(r"(.*\S)\s*[(\[]([^\d()\[\]][^()\[\]]*)[)\]]")
_TIME_SUFFIX = re.compile(r"(.+)[_ /](s|secs?|seconds|[mun]s|[mun]sec)", re.IGNORECASE)
_NAMED = re.compile(r"(.+)[./](position|velocity|effort|command)", re.IGNORECASE)
_INDEXED = re.compile(r"(.*)[./](name|position|velocity|effort|command|data)[\[./]?(\d{1,4})\]?")
_LONGEST_NAME = 1000


def split_unit(title: str) -> tuple[str, str | None]:
    """``a.position [deg]`` and ``time_ms`` as name and unit."""
    if len(title) < _LONGEST_NAME:
        if found := _UNIT.fullmatch(title):
            return found[1], found[2]
        if (found := _TIME_SUFFIX.fullmatch(title)) and found[1].lower() in _TIME_NAMES:
            return found[1], found[2]
    return title, None


def is_default_name(title: str) -> bool:
    """Whether a header's cell names a column that needs no mapping."""
    name = split_unit(title)[0]
    return name.lower() in _TIME_NAMES or bool(_NAMED.fullmatch(name) or _INDEXED.fullmatch(name))


def is_position(title: str) -> bool:
    """Whether it names a joint's position in that way."""
    name = split_unit(title)[0]
    found = _NAMED.fullmatch(name) or _INDEXED.fullmatch(name)
    return found is not None and found[2].lower() == "position"


def is_title_of(title: str, name: str) -> bool:
    """Whether a header's cell is a mapping's column, letter case and unit apart."""
    return name.lower().lstrip("#% ") in (title.lower(), split_unit(title)[0].lower())


def find_column(sheet: Sheet, name: str, field: str) -> int:
    """The one column that a mapping's field names."""
    found = [i for i, title in enumerate(sheet.header) if title == name] or [
        i for i, title in enumerate(sheet.header) if is_title_of(title, name)
    ]
    if len(found) > 1:
        raise InputError(f"{sheet.path}: has {len(found)} columns named {name!r}; keep one")
    if not found:
        raise InputError(
            f"{sheet.path}: has no column {name!r}, which the mapping gives as {field}. "
            f"It has {listed(sheet.header)}."
        )
    return found[0]


def find_time(sheet: Sheet) -> int:
    """The time column of a table whose mapping names none."""
    names = [split_unit(title)[0].lower() for title in sheet.header]
    for name in _TIME_NAMES:
        if names.count(name) > 1:
            raise InputError(f"{sheet.path}: has {names.count(name)} {name!r} columns; keep one")
        if name in names:
            return names.index(name)
    raise InputError(
        f"{sheet.path}: has no 'time' column among {listed(sheet.header)}. A mapping file can "
        "name another as time.column, or give time.period."
    )


@dataclass(frozen=True)
class _Meaning:
    column: int
    topic: str  # "" in the default form
    joint: str | int  # a place in the list of joints, where the column gives no name
    field: str


def default_columns(
    sheet: Sheet, joints: Sequence[str] | None, robot: Robot | None
) -> tuple[list[str], Columns]:
    """The joints, as the table names them, and their columns."""
    meanings = _meanings(sheet, joints or ())
    topic = _state_topic(sheet, meanings, robot)
    states = [meaning for meaning in meanings if meaning.topic == topic]
    present = [meaning.joint for meaning in states if meaning.field == "position"]
    titles = [f"joint{joint + 1}" if isinstance(joint, int) else joint for joint in present]
    if joints and not all(isinstance(joint, int) for joint in present):
        titles = match_joints(joints, list(dict.fromkeys(titles)), str(sheet.path))
    elif joints:
        fingers = robot.gripper_joints if robot else ()
        is_whole = len(present) == len(joints) + len(fingers)
        titles = _by_place(sheet, joints, len(present) - is_whole * len(fingers))
    by_signal: dict[str, list[_Meaning]] = defaultdict(list)
    for meaning in states:
        by_signal[meaning.field].append(meaning)
    by_signal["command"] = by_signal["command"] or _commands(sheet, meanings, topic, robot)
    columns = {
        signal: [_column(sheet, by_signal[signal], titles, place) for place in range(len(titles))]
        for signal in ("position", "velocity", "effort", "command")
        if by_signal[signal]
    }
    for signal, found in columns.items():
        if lacking := [name for name, column in zip(titles, found, strict=True) if column is None]:
            sheet.notes.append(f"there is no {signal} column for {listed(lacking)}")
    return titles, {s: found for s, found in columns.items() if found != [None] * len(found)}


def _meanings(sheet: Sheet, joints: Sequence[str]) -> list[_Meaning]:
    names = [split_unit(title)[0] for title in sheet.header]
    meanings, labels = [], {}
    for column, name in enumerate(names):
        if found := _NAMED.fullmatch(name):
            topic, joint = _split_topic(found[1].strip(), joints)
            meanings.append(_Meaning(column, topic, joint, found[2].lower()))
        elif (found := _INDEXED.fullmatch(name)) and found[2] == "name":
            cells = (row[column].strip() for row in sheet.first_rows if column < len(row))
            labels[found[1], int(found[3])] = next(filter(None, cells), "")
        elif found:
            meanings.append(_Meaning(column, found[1], int(found[3]), found[2]))
    return [
        _Meaning(m.column, m.topic, labels.get((m.topic, m.joint)) or m.joint, m.field)
        if isinstance(m.joint, int)
        else m
        for m in meanings
    ]


def _split_topic(name: str, joints: Sequence[str]) -> tuple[str, str]:
    """PlotJuggler writes ``/topic/joint``, and both may hold slashes."""
    if name in joints or not (name.startswith("/") or "joint_states/" in name):
        return "", name
    topic, mark, joint = name.partition("joint_states/")
    if mark:
        return f"{topic}joint_states", joint
    endings = [joint for joint in joints if name.endswith(f"/{joint}")]
    joint = max(endings, key=len, default=name.rpartition("/")[2])
    return name[: -len(joint) - 1], joint


def _state_topic(sheet: Sheet, meanings: list[_Meaning], robot: Robot | None) -> str:
    topics = list(dict.fromkeys(m.topic for m in meanings if m.field == "position"))
    if not topics:
        raise InputError(
            f"{sheet.path}: has no '<joint>.position' column among {listed(sheet.header)}. "
            "Accepted: time, and <joint>.position, .velocity, .effort and .command; "
            "give --mapping for other names."
        )
    wanted = robot.spec.state_topic if robot else "joint_states"
    chosen = [topic for topic in topics if not topic or is_named(f"/{topic}", wanted)] or topics
    if len(chosen) > 1:
        raise InputError(
            f"{sheet.path}: has positions under {listed(chosen)}. Name one as the robot file's "
            "state_topic, or give the columns in a mapping file."
        )
    return chosen[0]


def _by_place(sheet: Sheet, joints: Sequence[str], count: int) -> list[str]:
    if count != len(joints):
        raise InputError(
            f"{sheet.path}: has {count} positions without joint names, for {len(joints)} joints. "
            "Give the columns in a mapping file."
        )
    sheet.notes.append("the columns name no joints, and are taken in the robot file's order")
    return list(joints)


def _commands(
    sheet: Sheet, meanings: list[_Meaning], state_topic: str, robot: Robot | None
) -> list[_Meaning]:
    wanted = robot.spec.command.topic if robot else None
    fields = ("data", robot.spec.command.kind) if robot else ("data", "effort", "position")
    # An export of our own bag holds full torques, which must not be converted again.
    converts = robot and (robot.spec.command.adds_gravity or robot.uses_amperes)
    ours = None if converts and fields[1] == "effort" else own_format.COMMAND_TOPIC
    found = [
        meaning
        for meaning in meanings
        if meaning.topic != state_topic
        and meaning.field in fields
        and (is_command(f"/{meaning.topic}", wanted) or meaning.topic == ours)
    ]
    sources = list(dict.fromkeys(f"{meaning.topic}/{meaning.field}" for meaning in found))
    if len(sources) > 1:
        sheet.notes.append(f"commands are under {listed(sources)}, so none were read")
    return found if len(sources) == 1 else []


def _column(sheet: Sheet, meanings: list[_Meaning], joints: list[str], place: int) -> int | None:
    name = joints[place]
    found = [m for m in meanings if m.joint in (name, place)] or [
        m for m in meanings if str(m.joint).lower() == name.lower() and m.joint not in joints
    ]
    if len(found) > 1:
        title = sheet.header[found[0].column]
        raise InputError(f"{sheet.path}: has {len(found)} columns named {title!r}; keep one")
    return found[0].column if found else None

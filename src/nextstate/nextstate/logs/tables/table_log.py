"""Makes a log of a table, with any files that its mapping adds."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from nextstate.core.arrays import Array, Mask
from nextstate.core.errors import InputError
from nextstate.logs.log import Log, Origin
from nextstate.logs.mapping import LogMapping, OtherFile
from nextstate.logs.tables import columns as naming
from nextstate.logs.tables.array_file import is_array_file, open_arrays, read_arrays
from nextstate.logs.tables.base_columns import base_columns, is_base_name
from nextstate.logs.tables.columns import Columns
from nextstate.logs.tables.dialects import use_default_names
from nextstate.logs.tables.echo_file import open_echo
from nextstate.logs.tables.json_file import is_json, open_json
from nextstate.logs.tables.lerobot import find_info, open_lerobot
from nextstate.logs.tables.sheet import Sheet
from nextstate.logs.tables.text_file import open_text
from nextstate.logs.tables.time_unit import infer_time_unit
from nextstate.logs.units import Unit, checked_unit
from nextstate.robot.odometry import base_of_odometry
from nextstate.robot.robot import Robot

Signals = dict[str, Array]  # each of shape (N, J), or (N, 1) for "time" and "powered"


def read_table(
    path: Path, mapping: LogMapping, joints: Sequence[str] | None, robot: Robot | None
) -> tuple[Log, int]:
    """The log, before the mapping's units and gears, and the number of rows."""
    sheet = _open(path, mapping, robot)
    names, columns = _main_columns(sheet, mapping, joints, robot)
    values = _read(sheet, columns, mapping, robot)
    rows = len(values["position"])
    _add_other_files(sheet, values, mapping, robot)
    if mapping.time.period:
        values["time"] = mapping.time.period * np.arange(rows, dtype=float)[:, None]
    if "__time" in sheet.header:
        values = _merge_topic_rows(values)
    values = _in_order(values, sheet)
    time = values["time"][:, 0]
    if not mapping.time.period:
        time = _in_seconds(time, sheet, columns, values, mapping, robot)
    log = Log(
        source=str(path),
        joints=tuple(names),
        time=time,
        position=values["position"],
        velocity=values.get("velocity"),
        effort=values.get("effort"),
        command=values.get("command"),
        powered=values["powered"][:, 0] != 0 if "powered" in values else None,
        base=base_of_odometry(values["base"]).row() if "base" in values else None,
        notes=tuple(sheet.notes),
        origin=Origin("table", in_torque=frozenset(sheet.in_torque)),
    )
    return log, rows


def _open(path: Path, mapping: LogMapping, robot: Robot | None) -> Sheet:
    if not mapping.position.columns and (info := find_info(path)):
        return open_lerobot(path, info, mapping, robot)
    if is_array_file(path):
        return open_arrays(path, read_arrays(path))
    if is_json(path):
        return open_json(path, mapping.records)
    if not mapping.position.columns and (echo := open_echo(path)):
        return echo
    names = [name for signal in mapping.signals.values() for name in signal.columns or ()]
    names += filter(None, [mapping.time.column])
    if mapping.position.columns and not mapping.time.period:
        names.append("time")

    def wanted(title: str) -> bool:
        by_default = not mapping.position.columns and naming.is_default_name(title)
        return (
            by_default
            or is_base_name(title)
            or any(naming.is_title_of(title, name) for name in names)
        )

    return open_text(path, wanted)


def _main_columns(
    sheet: Sheet, mapping: LogMapping, joints: Sequence[str] | None, robot: Robot | None
) -> tuple[list[str], Columns]:
    columns: Columns = {}
    if mapping.position.columns:
        names = list(joints or [f"joint{i + 1}" for i in range(len(mapping.position.columns))])
    else:
        if not any(naming.is_position(title) for title in sheet.header):
            use_default_names(sheet, robot)
        names, columns = naming.default_columns(sheet, joints, robot)
    columns |= _mapped_columns(
        sheet, mapping, [n for n, s in mapping.signals.items() if not s.file]
    )
    if robot and robot.has_free_base:
        columns |= base_columns(sheet)
    if mapping.powered:
        columns["powered"] = [naming.find_column(sheet, mapping.powered, "powered")]
    if not mapping.time.period:
        columns["time"] = [_time_column(sheet, mapping)]
    return names, columns


def _mapped_columns(sheet: Sheet, mapping: LogMapping, signals: list[str]) -> Columns:
    return {
        signal: [naming.find_column(sheet, name, f"{signal}.columns") for name in names]
        for signal in signals
        if (names := mapping.signals[signal].columns)
    }


def _time_column(sheet: Sheet, mapping: LogMapping) -> int:
    name = mapping.time.column
    return naming.find_column(sheet, name, "time.column") if name else naming.find_time(sheet)


def _header_unit(sheet: Sheet, column: int | None, signal: str) -> Unit | None:
    title = "" if column is None else sheet.header[column]
    text = naming.split_unit(title)[1]
    try:
        return checked_unit(text, signal) if text else None
    except ValueError as error:
        raise InputError(
            f"{sheet.path}, column {title!r}: {error}; or give unit or scale in a mapping file"
        ) from error


def _read(sheet: Sheet, columns: Columns, mapping: LogMapping, robot: Robot | None) -> Signals:
    """The columns' values. A unit in the header counts unless the mapping gives one."""
    factors = []
    for signal, form in mapping.signals.items():
        for place, column in enumerate(() if form.unit else columns.get(signal, ())):
            kind = robot.spec.command.kind if robot and signal == "command" else signal
            try:
                unit = _header_unit(sheet, column, kind)
            except InputError:
                if not form.scale:  # which takes any unit, such as encoder counts, to SI
                    raise
                continue
            is_current = unit is not None and unit.quantity == "current"
            if is_current and not (form.scale or (robot and robot.uses_amperes)):
                raise InputError(
                    f"{sheet.path}: {sheet.header[column or 0]!r} is a current. Give its gain to "
                    f"torque, in N m/A, as {signal}.scale in a mapping file, or as each joint's "
                    "torque_constant in the robot file."
                )
            if unit and (unit.quantity == "effort" or (is_current and form.scale)):
                sheet.in_torque.add(signal)
            factors += [(signal, place, unit.factor)] if unit else []
    values = sheet.read(columns)
    for signal, place, factor in factors:
        values[signal][:, place] *= factor
    return values


def _add_other_files(
    sheet: Sheet, values: Signals, mapping: LogMapping, robot: Robot | None
) -> None:
    files: dict[OtherFile, list[str]] = defaultdict(list)
    for signal, form in mapping.signals.items():
        if form.file:
            files[form.file].append(signal)
    for file, signals in files.items():
        path = file.beside(sheet.path)
        if path == sheet.path or not path.is_file():
            raise InputError(
                f"{sheet.path}: the mapping takes {signals[0]} from another file, and "
                + ("that is this one" if path == sheet.path else f"{path} is missing")
                + ". Give the file of positions as the log."
            )
        other = _open(path, mapping, robot)
        columns = _mapped_columns(other, mapping, signals)
        if file.match == "time":
            columns["time"] = [_time_column(other, mapping)]
        added = _read(other, columns, mapping, robot)
        sheet.notes += [f"{path.name}: {note}" for note in other.notes]
        sheet.in_torque |= other.in_torque
        if file.match == "time":
            if "time" not in values or sheet.dated or other.dated:
                raise InputError(f"{path}: match: time needs a column of numbers in both files")
            added = _at_times(_in_order(added, other), values["time"][:, 0])
        elif len(added[signals[0]]) != len(values["position"]):
            raise InputError(
                f"{path}: has {len(added[signals[0]])} rows, and {sheet.path.name} has "
                f"{len(values['position'])}. Even them out, or set {signals[0]}.file.match: time."
            )
        values |= added


def _at_times(values: Signals, time: Array) -> Signals:
    """Measurements are interpolated; a command is the last one before the next sample."""
    theirs = values.pop("time")[:, 0]
    order = np.argsort(theirs, kind="stable")
    result = {}
    for signal, numbers in values.items():
        if signal == "command":
            rows = np.searchsorted(
                theirs[order], np.append(time[1:], np.nextafter(time[-1], np.inf))
            )
            result[signal] = np.where(rows[:, None] > 0, numbers[order[rows - 1]], np.nan)
        else:
            result[signal] = np.column_stack(
                [np.interp(time, theirs[order], c[order], np.nan, np.nan) for c in numbers.T]
            )
    return result


def _merge_topic_rows(values: Signals) -> Signals:
    """PlotJuggler gives each message a row, and leaves the other topics' cells empty."""
    states = np.flatnonzero(~np.isnan(values["position"]).all(axis=1))
    merged = {signal: numbers[states] for signal, numbers in values.items()}
    if "command" in values and len(states):
        command = values["command"]
        sent = np.where(np.isnan(command).all(axis=1), -1, np.arange(len(command)))
        rows = np.maximum.accumulate(sent)[np.append(states[1:], len(command)) - 1]
        merged["command"] = np.where(rows[:, None] >= 0, command[rows], np.nan)
    return merged


def _in_order(values: Signals, sheet: Sheet) -> Signals:
    timed: Mask = np.isfinite(values["time"][:, 0])
    if not timed.any():
        raise InputError(f"{sheet.path}: no row has both a time and a position")
    if not timed.all():
        sheet.notes.append(f"{np.sum(~timed)} rows have no time, and were left out")
        for signal in values:
            values[signal] = values[signal][timed]
    steps = np.diff(values["time"][:, 0])
    if len(steps) and (steps <= 0).all() and steps.any():
        sheet.notes.append("the rows run backward in time, and were turned around")
        for signal in values:
            values[signal] = values[signal][::-1].copy()
        if sheet.dated:
            values["time"] -= values["time"][0].copy()
    return values


def _in_seconds(
    time: Array,
    sheet: Sheet,
    columns: Columns,
    values: Signals,
    mapping: LogMapping,
    robot: Robot | None,
) -> Array:
    if sheet.dated:
        return time
    if mapping.time.unit:
        unit = checked_unit(mapping.time.unit, "time")
    elif stated := _header_unit(sheet, columns["time"][0], "time"):
        unit = stated
    else:
        forms = (mapping.position, mapping.velocity)
        converted = any(form.unit or form.scale for form in forms)  # not yet comparable
        velocity = None if converted else values.get("velocity")
        period = robot.period if robot else None
        name = infer_time_unit(sheet.path, time, values["position"], velocity, period)
        if name != "s":
            sheet.notes.append(f"the time column states no unit, and was found to be in {name}")
        unit = checked_unit(name, "time")
    # Dividing gives the very numbers that the same times have when written in seconds.
    return time / round(1 / unit.factor) if unit.factor < 1 else time * unit.factor

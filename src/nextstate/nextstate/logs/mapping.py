"""The mapping file, which describes a log that is not in the default form."""

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PositiveFloat, field_validator, model_validator

from nextstate.core.arrays import Array
from nextstate.core.schema import Schema, up_to_version, validate
from nextstate.logs.limits import MAX_JOINTS, MAX_MAPPING_BYTES
from nextstate.logs.nesting import read_bounded_yaml
from nextstate.logs.units import checked_unit

FORMAT_VERSION = 1
SIGNALS = ("position", "velocity", "effort", "command")


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) or value is None else [value]


class TimeMapping(Schema):
    """A table's time column, or the period of a table that has none."""

    column: str | None = None
    unit: str | None = None
    period: PositiveFloat | None = None  # s

    @model_validator(mode="after")
    def _check(self) -> "TimeMapping":
        if self.period and (self.column or self.unit):
            raise ValueError("give either period (in s), or column and unit")
        if self.unit:
            checked_unit(self.unit, "time")
        return self


class OtherFile(Schema):
    """A file beside the log: one with a fixed name, or the log's name with a part replaced."""

    name: str = Field(min_length=1)
    replaces: str | None = Field(None, min_length=1)
    match: Literal["row", "time"] = "row"

    def beside(self, log: Path) -> Path:
        """Where the file is."""
        name = log.name.replace(self.replaces, self.name) if self.replaces else self.name
        return log.parent / name


class SignalMapping(Schema):
    """Where a signal is. Its values go through unit, scale, the gears, offset and order."""

    columns: list[str] | None = Field(None, min_length=1, max_length=MAX_JOINTS)
    file: OtherFile | None = None
    unit: str | None = None
    scale: list[float] | None = Field(None, min_length=1)  # one for all joints, or one each
    motor_side: bool = False
    offset: list[float] | None = Field(None, min_length=1)
    order: list[str] | None = Field(None, min_length=1)  # the joint that each value is really of

    @model_validator(mode="before")
    @classmethod
    def _columns_alone(cls, data: Any) -> Any:
        return {"columns": data} if isinstance(data, list | str) else data

    @field_validator("columns", "scale", "offset", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return _as_list(value)

    @field_validator("file", mode="before")
    @classmethod
    def _name_alone(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value


class TopicsMapping(Schema):
    """A bag's topics, where they are not the robot file's."""

    state: str | None = None
    command: str | None = None
    clock: Literal["stamp", "receive"] = "stamp"


class LogMapping(Schema):
    """Lists run over ``joints``, or over the robot's joints where that is left out."""

    format_version: Annotated[int, up_to_version(FORMAT_VERSION)] = FORMAT_VERSION
    joints: list[str] | None = Field(None, min_length=1, max_length=MAX_JOINTS)
    logged_as: list[str] | None = Field(None, min_length=1)  # the log's own names for them
    time: TimeMapping = TimeMapping()
    position: SignalMapping = SignalMapping()
    velocity: SignalMapping = SignalMapping()
    effort: SignalMapping = SignalMapping()
    command: SignalMapping = SignalMapping()
    gear_ratios: list[list[float]] | None = Field(None, min_length=1)  # motor = this @ joint
    powered: str | None = None  # a column that is false or 0 while the motors are off
    records: str | None = None  # the key of a JSON log's list, with dots between nested keys
    topics: TopicsMapping = TopicsMapping()
    audit: bool = True  # whether a log that does not fit the robot is refused

    @property
    def signals(self) -> dict[str, SignalMapping]:
        """The four signals by name."""
        return {name: getattr(self, name) for name in SIGNALS}

    @property
    def gears(self) -> Array:
        """Shape (J, J): motor angles from joint angles."""
        return np.array(self.gear_ratios, dtype=float)

    def lengths(self) -> dict[str, int]:
        """The length of each list that must have one entry for every joint."""
        lists: dict[str, list[Any] | None] = {"joints": self.joints, "logged_as": self.logged_as}
        for name, signal in self.signals.items():
            lists[f"{name}.columns"] = signal.columns
            lists[f"{name}.order"] = signal.order
            for field, values in (("scale", signal.scale), ("offset", signal.offset)):
                lists[f"{name}.{field}"] = values if values and len(values) > 1 else None
        lists["gear_ratios"] = self.gear_ratios
        return {field: len(values) for field, values in lists.items() if values}

    @field_validator("time", mode="before")
    @classmethod
    def _column_alone(cls, value: Any) -> Any:
        return {"column": value} if isinstance(value, str) else value

    @field_validator("joints", "logged_as", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return _as_list(value)

    @field_validator("joints", "logged_as")
    @classmethod
    def _check_unique(cls, names: list[str] | None) -> list[str] | None:
        if names and len(set(names)) < len(names):
            raise ValueError(f"{max(names, key=names.count)!r} is listed twice")
        return names

    @field_validator("gear_ratios", mode="before")
    @classmethod
    def _diagonal(cls, value: Any) -> Any:
        rows = _as_list(value)
        if not rows or len(rows) > MAX_JOINTS or any(isinstance(row, list) for row in rows):
            return rows
        return [[r if i == j else 0 for j in range(len(rows))] for i, r in enumerate(rows)]

    @field_validator("gear_ratios")
    @classmethod
    def _check_matrix(cls, rows: list[list[float]] | None) -> list[list[float]] | None:
        if rows and any(len(row) != len(rows) for row in rows):
            raise ValueError("give one ratio for each joint, or a square matrix")
        if rows and np.linalg.matrix_rank(np.array(rows)) < len(rows):
            raise ValueError("the ratios must be invertible, so none may be zero")
        return rows

    @model_validator(mode="after")
    def _check_signals(self) -> "LogMapping":
        lengths = list(self.lengths().items())
        for field, length in lengths[1:]:
            if length != lengths[0][1]:
                raise ValueError(
                    f"{field} has {length} entries and {lengths[0][0]} has {lengths[0][1]}; "
                    "give one for each joint"
                )
        for name, signal in self.signals.items():
            _check_signal(name, signal)
        if any(s.motor_side for s in self.signals.values()) != bool(self.gear_ratios):
            raise ValueError(
                "gear_ratios and motor_side go together: give the ratios, and set "
                "motor_side: true on each signal that was logged at the motors"
            )
        return self


def _check_signal(name: str, signal: SignalMapping) -> None:
    try:
        unit = checked_unit(signal.unit, name) if signal.unit else None
    except ValueError as error:
        raise ValueError(f"{name}.unit: {error}") from error
    if unit and unit.quantity == "current" and not signal.scale:
        raise ValueError(f"{name}.scale: a current needs its gain to torque, in N m/A")
    if signal.file and (name == "position" or not signal.columns):
        raise ValueError(
            f"{name}.file: give the file of positions as the log, and columns for each signal "
            "that is in another file"
        )


def load_mapping(path: Path) -> LogMapping:
    """Read and check a mapping file."""
    return validate(LogMapping, read_bounded_yaml(path, MAX_MAPPING_BYTES), path)

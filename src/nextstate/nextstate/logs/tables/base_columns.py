"""A floating base's columns, which are those of ``nav_msgs/Odometry``."""

from nextstate.core.errors import InputError
from nextstate.logs.names import listed
from nextstate.logs.tables.columns import Columns, split_unit
from nextstate.logs.tables.sheet import Sheet

_PARTS = {"x y z": "m", "qx qy qz qw": None, "vx vy vz": "m/s", "wx wy wz": "rad/s"}
_UNITS = {f"base.{name}": unit for names, unit in _PARTS.items() for name in names.split()}


def is_base_name(title: str) -> bool:
    """Whether a header's cell names one of them."""
    return split_unit(title)[0].lower() in _UNITS


def base_columns(sheet: Sheet) -> Columns:
    """All thirteen under "base", or nothing. Some of them are noted, and not read."""
    found: dict[str, int] = {}
    for column, title in enumerate(sheet.header):
        name, unit = split_unit(title)
        if (name := name.lower()) not in _UNITS:
            continue
        if name in found:
            raise InputError(f"{sheet.path}: has 2 columns named {name!r}; keep one")
        if unit not in (None, _UNITS[name]):
            raise InputError(
                f"{sheet.path}, column {title!r}: unit {unit!r}. Accepted: {_UNITS[name] or 'none'}"
            )
        found[name] = column
    if not (lacking := [name for name in _UNITS if name not in found]):
        return {"base": [found[name] for name in _UNITS]}
    if found:
        sheet.notes.append(f"the base was not read, for want of the columns {listed(lacking)}")
    return {}

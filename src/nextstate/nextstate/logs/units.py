"""The units that a log may be in."""

import math
import re
from typing import NamedTuple


class Unit(NamedTuple):
    """What a unit measures, and the factor that takes it to SI."""

    quantity: str  # time, position, velocity, effort or current
    factor: float


_DEGREE = math.pi / 180
_FACTORS = {
    "time": {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0, "d": 86400.0},
    "position": {"rad": 1.0, "mrad": 1e-3, "deg": _DEGREE, "rev": math.tau, "m": 1.0, "mm": 1e-3},
    "velocity": {
        "rad/s": 1.0,
        "deg/s": _DEGREE,
        "rev/s": math.tau,
        "rpm": math.tau / 60,
        "m/s": 1.0,
        "mm/s": 1e-3,
    },
    "effort": {"Nm": 1.0, "mNm": 1e-3, "Nmm": 1e-3, "Ncm": 1e-2, "N": 1.0},
    "current": {"A": 1.0, "mA": 1e-3},
}
_UNITS = {
    name.lower(): Unit(quantity, factor)
    for quantity, factors in _FACTORS.items()
    for name, factor in factors.items()
}
_SPELLINGS = (
    (r"[\s.*·⋅-]", ""),
    (r"sec(ond)?s?$", "s"),
    (r"^milli", "m"),
    (r"^(micro|µ|μ)", "u"),
    (r"^nano", "n"),
    (r"^(degrees?|°)", "deg"),
    (r"^radians?", "rad"),
    (r"^minutes?$", "min"),
    (r"^hours?$", "h"),
    (r"^days?$", "d"),
)


def find_unit(text: str) -> Unit | None:
    """The unit that a text names, however it is spelled."""
    text = text.lower().strip("()[] ")
    for pattern, replacement in _SPELLINGS:
        text = re.sub(pattern, replacement, text)
    return _UNITS.get(text)


def quantities_of(signal: str) -> tuple[str, ...]:
    """What a signal's unit may measure."""
    if signal == "command":
        return ("effort", "current", "position", "velocity")
    return ("effort", "current") if signal == "effort" else (signal,)


def checked_unit(text: str, signal: str) -> Unit:
    """The unit that a text names. Raises ValueError unless it suits the signal."""
    unit = find_unit(text)
    if unit is None or unit.quantity not in quantities_of(signal):
        accepted = ", ".join(name for kind in quantities_of(signal) for name in _FACTORS[kind])
        raise ValueError(f"{text!r} is no unit of {signal}. Accepted: {accepted}")
    return unit

"""Works out the unit of a time column that states none."""

import math
from pathlib import Path

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.logs.signals import agreeing_scale, typical_step

_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "d": 86400.0}
_USUAL_STEPS = (1e-5, 0.5)  # s
_SLOW_STEP = 0.1  # s; a finer step is trusted over velocities, whose own unit may be off
_RECENT_EPOCH = (1e9, 4e9)  # s since 1970: the years 2001 to 2096
_LOOKED_AT = 100_000  # samples


class UnclearTimeError(InputError):
    """Nothing shows the unit, and as seconds the samples would be too far apart for a log."""


def infer_time_unit(
    path: Path, time: Array, position: Array, velocity: Array | None, period: float | None
) -> str:
    """Seconds, unless the velocities, the date or the robot's period show another unit."""
    step = typical_step(time)
    if not step:
        return "s"
    usual = [u for u, f in _UNITS.items() if _USUAL_STEPS[0] <= step * f < _USUAL_STEPS[1]]
    pace = None if velocity is None else _seconds_per_unit(time, position, velocity)
    moved = [unit for unit, factor in _UNITS.items() if pace and 0.7 < pace / factor < 1.4]
    if "s" in moved or ("s" in usual and not (moved and step >= _SLOW_STEP)):
        return "s"
    dated = [u for u in usual if _RECENT_EPOCH[0] < time[0] * _UNITS[u] < _RECENT_EPOCH[1]]
    ticking = [u for u in usual if period and math.isclose(step * _UNITS[u], period, rel_tol=0.05)]
    for shown in (moved, dated, ticking):
        if shown:
            return shown[0]
    raise UnclearTimeError(
        f"{path}: the time column steps by {step:g}, which is unlikely to be in seconds. Put its "
        f"unit in the header, as in 'time [{(usual or ['s'])[0]}]', or give time.unit in a "
        "mapping file; for a count of samples, give time.period."
    )


def _seconds_per_unit(time: Array, position: Array, velocity: Array) -> float | None:
    """From how far the joints move at their velocities, if the two agree at all."""
    time, position, velocity = time[:_LOOKED_AT], position[:_LOOKED_AT], velocity[:_LOOKED_AT]
    moved = np.diff(position, axis=0)
    expected = (velocity[1:] + velocity[:-1]) / 2 * np.diff(time)[:, None]
    moved[np.abs(moved) > np.pi] = np.nan  # wrapped
    return agreeing_scale(expected, moved)

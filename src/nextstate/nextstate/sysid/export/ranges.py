"""Randomisation ranges: the 95 % interval of each value, and never narrower than a robot drifts."""

import numpy as np

from nextstate.core.arrays import Array
from nextstate.sysid.export.identified import Fitted
from nextstate.sysid.export.links import Link
from nextstate.sysid.results.identifiability import Z95

# Half-widths as shares of the value: the least, and that of a value which was not fitted.
_SHARES = {
    "armature": (0.05, 0.2),
    "friction": (0.15, 0.4),
    "viscous": (0.15, 0.4),
    "motor_gain": (0.04, 0.1),
    "stiffness": (0.0, 0.0),  # gains that were set are exact, and the motor's gain scales the rest
    "damping": (0.0, 0.0),
    "mass": (0.02, 0.05),
}
_MOST_SCALING = 0.5  # a gain of zero is no motor
# Motion shows only sums of the links' inertias, so each link's own interval is wide. Drawn
# independently from those, the sums that were measured well would be lost.
_MOST_MASS, _MOST_CENTRE = 0.1, 0.01  # share, and m
_LEAST_DELAY = 0.002  # s


def joint_range(name: str, fitted: Fitted) -> Array:
    """Shape (J, 2)."""
    half = _half_width(name, fitted.value, np.asarray(fitted.deviation))
    if name in ("motor_gain", "stiffness", "damping"):
        half = np.minimum(half, _MOST_SCALING * fitted.value)
    return np.column_stack([np.maximum(fitted.value - half, 0.0), fitted.value + half])


def mass_range(link: Link) -> tuple[float, float]:
    """In kg."""
    mass = link.inertial.mass
    half = float(_half_width("mass", np.array(mass), np.array(link.mass_deviation)))
    return mass - min(half, _MOST_MASS * mass), mass + min(half, _MOST_MASS * mass)


def centre_range(link: Link) -> float:
    """The m by which the centre of mass may lie off along each axis."""
    return min(Z95 * link.centre_deviation, _MOST_CENTRE)


def delay_range(delay: Fitted, lag: Fitted) -> tuple[float, float]:
    """In s. The two are easily confused, so the delay carries the lag's uncertainty too."""
    half = max(Z95 * float(np.hypot(delay.deviation, lag.deviation)), _LEAST_DELAY)
    return max(float(delay.value) - half, 0.0), float(delay.value) + half


def _half_width(name: str, value: Array, deviation: Array) -> Array:
    least, unknown = _SHARES[name]
    return np.where(deviation > 0, np.maximum(Z95 * deviation, least * value), unknown * value)

"""The causes of a legged robot's gap, read from its identification.

Fitting each suspect anew, as for an arm, would cost a replay for every joint's every term.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from nextstate.core.arrays import Array, rms
from nextstate.robot.robot import Robot
from nextstate.sysid.gap.causes import AS_GOOD, verdict_of
from nextstate.sysid.gap.suspects import listed
from nextstate.sysid.offline.floor_replay import predict
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.windows import Windows

_TERMS = {
    "delay": ("delay", "lag"),
    "payload": ("trunk",),
    "motor gain": ("gain",),
    "servo gains": ("stiffness", "damping"),
    "friction": ("coulomb", "viscous", "load_friction", "stribeck", "stribeck_speed"),
    "rotor inertia": ("rotor_inertia",),
    "saturation": ("saturation",),
    "torque offset": ("offset",),
}
_WINDOWS = 60


def rank_causes(
    robot: Robot, described: Parameters, found: Parameters, held_out: Windows
) -> tuple[str, list[dict[str, Any]]]:
    """As ``find_causes``. A cause is one without which the identified model is clearly worse."""
    held_out = held_out.at_most(_WINDOWS)
    logged = held_out.position[:, -1]
    if not (len(described.trunk) and len(found.trunk)):
        found = replace(found, trunk=described.trunk)

    def ends(model: Parameters, other: Parameters, terms: Iterable[str] = ()) -> Array:
        mixed = replace(model, **{term: getattr(other, term) for term in terms})
        return predict(robot, mixed, held_out).position[:, -1]

    unchanged, left = ends(described, found), rms(ends(found, described) - logged)
    before = rms(unchanged - logged) + 1e-12
    rows: list[dict[str, Any]] = []
    for name, terms in _TERMS.items():
        if any((getattr(found, term) != getattr(described, term)).any() for term in terms):
            alone = ends(described, found, terms)
            is_needed = rms(ends(found, described, terms) - logged) > AS_GOOD * left
            figures = {"size": is_needed * rms(alone - unchanged) / before, "among_best": is_needed}
            removes, fit = 1 - rms(alone - logged) / before, _describe(name, described, found)
            rows.append({"cause": name, **figures, "removes": removes, "fit": fit})
    rows.sort(key=lambda row: (-row["size"], -row["removes"]))
    removed = (1 - left / before) * any(row["size"] for row in rows)
    return verdict_of(rows, before / rms(logged - held_out.position[:, 0]), removed), rows


def _describe(name: str, described: Parameters, found: Parameters) -> str:
    late = 1e3 * (found.delay[0] + found.lag.mean())
    return {
        "delay": f"commands act {late:.0f} ms late, any lag included",
        "payload": f"{found.trunk[:1].sum() - described.trunk[:1].sum():.3g} kg on the trunk",
        "motor gain": listed(found.gain, "times the torque asked for"),
        "servo gains": f"stiffness {listed(found.stiffness, 'N m/rad')}; "
        f"damping {listed(found.damping, 'N m s/rad')}",
        "friction": f"dry {listed(found.coulomb, 'N m')}; "
        f"viscous {listed(found.viscous, 'N m s/rad')}",
        "rotor inertia": listed(found.rotor_inertia, "kg m^2"),
        "saturation": listed(found.saturation, "N m at most"),
        "torque offset": listed(found.offset, "N m"),
    }[name]

"""Finding a robot's feet, and stand-ins for those with no collision shape, as a missing mesh."""

from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from nextstate.core.arrays import Array

_THINNEST = 0.01  # m, half of a box's side
_LEVEL = 0.05  # m within which the ends of limbs count as equally low
_RAISED = 0.2  # of the robot's height, above which the end of a limb is no foot
_WEIGHTLESS = 1e-4  # kg
_FLOOR_ONLY = 1 << 30  # a collision bit that descriptions do not use


@dataclass(frozen=True)
class Foot:
    """A rigid body that the robot stands on."""

    dof: int  # of the last joint above it, as an index into ``qvel``
    soles: tuple[int, ...]  # its shapes that lie level with its lowest, which comes first

    @property
    def sole(self) -> int:
        """The lowest shape."""
        return self.soles[0]


def find_feet(model: Any, data: Any, floor: int, soles: list[int]) -> list[Foot]:
    """The limbs' ends that reach down, or else whatever does.

    ``data`` holds the kinematics of the standing pose.
    """
    gaps = {sole: mujoco.mj_geomDistance(model, data, floor, sole, 1e3, None) for sole in soles}
    weld, tall = model.body_weldid, np.ptp(data.xipos[model.body_rootid == model.jnt_bodyid[0], 2])
    highest = min(gaps.values()) + _THINNEST + _RAISED * tall
    shapes: dict[int, list[int]] = {}  # by body, lowest first
    for sole in sorted(soles, key=gaps.__getitem__):
        shapes.setdefault(int(weld[model.geom_bodyid[sole]]), []).append(sole)
    down = sorted(body for body, own in shapes.items() if gaps[own[0]] < highest)
    carriers = weld[model.body_parentid[weld]]
    return [
        Foot(
            int(model.body_dofadr[body] + model.body_dofnum[body] - 1),
            tuple(s for s in shapes[body] if gaps[s] < gaps[shapes[body][0]] + _THINNEST),
        )
        for body in [body for body in down if body not in carriers] or down
    ]


def bare_feet(model: Any, data: Any, soles: list[int], lowest_sole: float) -> list[int]:
    """The lowest ends of limbs, where nothing that can touch the floor reaches as low.

    ``data`` holds the kinematics of the standing pose, in which ``lowest_sole`` is a height.
    """
    weld, base = model.body_weldid, model.jnt_bodyid[0]
    limbs = [body for body in range(model.nbody) if model.body_rootid[body] == base]
    carriers = {weld[model.body_parentid[body]] for body in limbs if weld[body] == body}
    ends: dict[int, tuple[float, int]] = {}  # by rigid group: its lowest body's height and index
    for body in limbs:
        if weld[body] not in carriers and _is_solid(model, body):
            found = (float(data.xipos[body, 2] - _half_sides(model, data, body)[2]), body)
            ends[weld[body]] = min(found, ends.get(weld[body], found))
    lowest = min((height for height, _ in ends.values()), default=np.inf)
    below, shod = min(lowest + _LEVEL, lowest_sole - _THINNEST), weld[model.geom_bodyid[soles]]
    return [body for group, (height, body) in ends.items() if height < below and group not in shod]


def shoe(spec: Any, model: Any, data: Any, feet: list[int], floor: int) -> None:
    """Let each foot's shapes meet the floor, or give it a level box with its inertia.

    ``model`` is what ``spec`` compiled to, and ``data`` holds the standing pose.
    """
    next(geom for geom in spec.geoms if geom.id == floor).contype |= _FLOOR_ONLY
    by_index = {body.id: body for body in spec.bodies}
    for foot in feet:
        if not by_index[foot].geoms:
            box = by_index[foot].add_geom(type=mujoco.mjtGeom.mjGEOM_BOX)
            box.size, box.fromto = _half_sides(model, data, foot), np.full(6, np.nan)
            box.pos, box.quat = model.body_ipos[foot], data.xquat[foot] * [1, -1, -1, -1]
            box.contype, box.conaffinity, box.mass = 0, 0, 0.0
        for geom in by_index[foot].geoms:
            geom.conaffinity |= _FLOOR_ONLY
            geom.condim = max(geom.condim, 3)


def _is_solid(model: Any, body: int) -> bool:
    """Other bodies without mass only mark frames, which may lie anywhere."""
    is_named = any(word in model.body(body).name.lower() for word in ("foot", "toe", "sole"))
    return is_named or bool(model.body_mass[body] > _WEIGHTLESS)


def _half_sides(model: Any, data: Any, body: int) -> Array:
    """Along the world's axes."""
    moments = data.ximat[body].reshape(3, 3) ** 2 @ model.body_inertia[body]
    squares = 1.5 * (moments.sum() - 2 * moments) / max(model.body_mass[body], _WEIGHTLESS)
    return np.asarray(np.sqrt(np.maximum(squares, _THINNEST**2)))

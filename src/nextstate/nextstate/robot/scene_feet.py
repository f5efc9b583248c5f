"""Stand-ins for feet that have no collision shape, as when theirs was a mesh that is missing."""

from typing import Any

import mujoco
import numpy as np

from nextstate.arrays import Array

_THINNEST = 0.01  # m, half of a box's side
_LEVEL = 0.05  # m within which the ends of limbs count as equally low
_FLOOR_ONLY = 1 << 30  # a collision bit that descriptions do not use


def bare_feet(model: Any, data: Any, base: int, lowest_sole: float) -> list[int]:
    """The lowest ends of limbs, if nothing that can touch the floor reaches as low.

    ``data`` holds the kinematics of the standing pose, in which ``lowest_sole`` is a height.
    """
    limbs = [body for body in range(model.nbody) if model.body_rootid[body] == base]
    weld = model.body_weldid
    carriers = {weld[model.body_parentid[body]] for body in limbs if weld[body] == body}
    ends: dict[int, tuple[float, int]] = {}  # by rigid group: its lowest body's height and index
    for body in limbs:
        if weld[body] not in carriers and (model.body_mass[body] > 1e-4 or _is_foot(model, body)):
            reach = np.abs(data.ximat[body, 6:]) @ _half_sides(model, body)
            found = (float(data.xipos[body, 2] - reach), body)
            ends[weld[body]] = min(found, ends.get(weld[body], found))
    lowest = min((height for height, _ in ends.values()), default=np.inf)
    if lowest > lowest_sole - _LEVEL:
        return []
    return [body for height, body in ends.values() if height < lowest + _LEVEL]


def add_boxes(spec: Any, model: Any, bodies: list[int], floor: int) -> None:
    """Give each body the box that has its inertia. ``model`` is what ``spec`` compiled to."""
    next(geom for geom in spec.geoms if geom.id == floor).contype |= _FLOOR_ONLY
    by_index = {body.id: body for body in spec.bodies}
    for body in bodies:
        box = by_index[body].add_geom(type=mujoco.mjtGeom.mjGEOM_BOX)
        box.size, box.fromto = _half_sides(model, body), np.full(6, np.nan)
        box.pos, box.quat = model.body_ipos[body], model.body_iquat[body]
        box.contype, box.conaffinity, box.condim, box.mass = 0, _FLOOR_ONLY, 3, 0.0


def _is_foot(model: Any, body: int) -> bool:
    """Other bodies without mass only mark frames, which may lie anywhere."""
    return any(word in model.body(body).name.lower() for word in ("foot", "toe", "sole"))


def _half_sides(model: Any, body: int) -> Array:
    mass, moments = model.body_mass[body], model.body_inertia[body]
    squares = 1.5 * (moments.sum() - 2 * moments) / max(mass, 1e-4)
    return np.asarray(np.sqrt(np.maximum(squares, _THINNEST**2)))

"""How the source's floor yields under a sole."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import mujoco
import numpy as np

from nextstate.robot.scene.scene import Scene

_DEPTHS = np.geomspace(1e-5, 0.05, 16)  # m at which a sole's stiffness is probed
_LOADS = np.array([0.2, 1.0])  # shares of the weight between which it is taken as linear
_FAR = 10.0  # m


class Spring(NamedTuple):
    """How the source's floor bears one point, at a depth d below it:

    ``load = stiffness x (d - slack + damping_time x d' + inertia_time x d'')``

    Along the floor the same law holds with no spring, so a foot creeps under a sideways load.
    """

    stiffness: float  # m/s^2 of the whole robot for each m
    slack: float  # m
    damping_time: float  # s
    inertia_time: float  # s^2
    grip: float  # the stiffness that stands in the law along the floor
    friction: float


def springs_of(scene: Scene, soles: Iterable[int]) -> dict[int, Spring]:
    """By sole."""
    model, data = scene.model, mujoco.MjData(scene.model)
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    return {sole: _probe(scene, model, data, sole) for sole in soles}


def height_of(model: Any, data: Any, floor: int, sole: int) -> float:
    """Of a posed sole's lowest point. It moves the floor out of the way."""
    data.geom_xpos[floor, 2] = -_FAR
    return float(mujoco.mj_geomDistance(model, data, floor, sole, 2 * _FAR, None)) - _FAR


def _probe(scene: Scene, model: Any, data: Any, sole: int) -> Spring:
    """Press the floor against a sole, and read the constraint that MuJoCo makes of it."""
    floor = scene.floor
    bottom, loads = height_of(model, data, floor, sole), []
    rates, friction = [2500.0, 100.0, 1.0], 1.0  # stiffness, damping and impedance
    for depth in _DEPTHS:
        data.geom_xpos[floor, 2] = bottom + depth
        mujoco.mj_collision(model, data)
        mujoco.mj_makeConstraint(model, data)
        mujoco.mj_referenceConstraint(model, data)
        contact = data.contact
        ours = np.flatnonzero((contact.geom == (floor, sole)).all(1) & (contact.exclude == 0))
        if not len(ours):
            loads.append(0.0)
            continue
        deepest = ours[contact.dist[ours].argmin()]
        first = contact.efc_address[deepest]
        rows = (data.efc_id == deepest) & (data.efc_type == data.efc_type[first])
        loads.append(float(data.efc_D[rows] @ data.efc_aref[rows]) / scene.mass)
        rates = data.efc_KBIP[first, :3].tolist()
        friction = float(contact.friction[deepest, 0])
    wanted = _LOADS * 9.81
    light, heavy = np.interp(wanted, loads, _DEPTHS).tolist()
    stiffness = float(wanted[1] - wanted[0]) / max(heavy - light, float(_DEPTHS[0]))
    rate = max(rates[0] * rates[2], 1.0)  # 1/s^2
    slack = heavy - float(wanted[1]) / stiffness
    is_pyramid = model.opt.cone == mujoco.mjtCone.mjCONE_PYRAMIDAL
    grip = stiffness * (friction**2 / 2 if is_pyramid else float(model.opt.impratio))
    return Spring(stiffness, slack, max(rates[1], 1.0) / rate, 1 / rate, grip, friction)

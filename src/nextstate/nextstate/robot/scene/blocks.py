"""Boxes in place of a MuJoCo model's floor, from which any ``Ground`` can be laid."""

from typing import Any

import mujoco
import numpy as np

from nextstate.robot.scene.ground import Blocks, Reach

_SURFACE = ("contype", "conaffinity", "condim", "priority", "friction", "solmix")
_CONTACT = ("solref", "solimp", "margin", "gap")
_PAIR = ("condim", "friction", "solreffriction", *_CONTACT)
_UNUSED = -1e6  # m, the height of a box that the ground does not need
_TOP_SPEED = 12.0  # m/s; the boxes move between ticks
_GREYS = (0.45, 0.6)


def replace_floor(spec: Any, floor: int, count: int) -> list[Any]:
    """Add boxes that meet the robot as the floor did, which then meets nothing."""
    plane = next(geom for geom in spec.geoms if geom.id == floor)
    pairs = [pair for pair in spec.pairs if plane.name in (pair.geomname1, pair.geomname2)]
    boxes = []
    for index in range(count):
        box = spec.worldbody.add_geom(name=f"nextstate_ground_{index}")
        box.type, box.size, box.fromto = mujoco.mjtGeom.mjGEOM_BOX, np.ones(3), np.full(6, np.nan)
        box.group, box.material, box.rgba = 0, "", [*[_GREYS[index % 2]] * 3, 1.0]
        _copy(plane, box, (*_SURFACE, *_CONTACT))
        for pair in pairs:
            sole = pair.geomname2 if pair.geomname1 == plane.name else pair.geomname1
            _copy(pair, spec.add_pair(geomname1=box.name, geomname2=sole), _PAIR)
        boxes.append(box)
    for pair in pairs:
        spec.delete(pair)
    plane.contype, plane.conaffinity, plane.material, plane.rgba = 0, 0, "", np.zeros(4)
    spec.compiler.discardvisual = False  # or a URDF's scene would lose the plane
    return boxes


def lay(model: Any, geoms: list[int], blocks: Blocks) -> None:
    """Write the boxes into a copy of the model."""
    used, spare = geoms[: len(blocks.centres)], geoms[len(blocks.centres) :]
    model.geom_pos[used], model.geom_quat[used] = blocks.centres, blocks.turns
    model.geom_size[used] = model.geom_aabb[used, 3:] = blocks.half_sizes
    model.geom_rbound[used] = np.linalg.norm(blocks.half_sizes, axis=1)
    model.geom_pos[spare, 2], model.geom_sameframe[geoms] = _UNUSED, 0


def reach_of(model: Any, soles: list[int], is_planar: bool, period: float) -> Reach:
    """How far from where its base began a tick a robot can touch the ground, in any pose."""
    base = model.jnt_bodyid[0]
    arms = np.linalg.norm(model.body_pos, axis=1)
    for joint in np.flatnonzero(model.jnt_bodyid != base):
        slides = model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_SLIDE
        travel = np.ptp(model.jnt_range[joint]) if slides else 0.0
        arms[model.jnt_bodyid[joint]] += travel + 2 * np.linalg.norm(model.jnt_pos[joint])
    arms[: base + 1] = 0.0
    for body in range(base + 1, model.nbody):
        arms[body] += arms[model.body_parentid[body]]
    own = np.linalg.norm(model.geom_pos[soles], axis=1) + model.geom_rbound[soles]
    reach = float(max(arms[model.geom_bodyid[soles]] + own)) + _TOP_SPEED * period
    if not is_planar:
        return reach, reach
    aside = np.abs(model.body_pos[:, 1]).sum() + np.abs(model.geom_pos[soles, 1]).max()
    return reach, float(aside + model.geom_rbound[soles].max())


def _copy(source: Any, target: Any, names: tuple[str, ...]) -> None:
    for name in names:
        if hasattr(source, name):  # MuJoCo's versions differ
            setattr(target, name, getattr(source, name))

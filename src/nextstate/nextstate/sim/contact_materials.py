"""Which shapes of a MuJoCo model collide, and how, in terms that another engine can take."""

import itertools
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from nextstate.core.ticks import Base, State
from nextstate.robot.scene.scene import Scene

_BURIED = -100.0  # m


@dataclass(frozen=True)
class Material:
    """One contact point as a spring and a damper with Coulomb friction."""

    stiffness: float  # N/m
    damping: float  # N s/m
    margin: float  # m of distance at which it starts to push
    sliding: float
    spinning: float = 0.0  # m
    rolling: float = 0.0  # m


def floor_materials(model: Any, scene: Scene) -> dict[int, Material]:
    """By geom. With the robot buried, MuJoCo itself applies its priorities, mixing and pairs."""
    data, still = mujoco.MjData(model), np.zeros(len(scene.dofs))
    buried = State(model.qpos0[scene.positions], still, Base.upright(_BURIED))
    data.qpos[:] = scene.coordinates(buried)[0]
    mujoco.mj_fwdPosition(model, data)
    is_pyramid = model.opt.cone == mujoco.mjtCone.mjCONE_PYRAMIDAL
    materials = {}
    for contact in data.contact:
        if scene.floor not in contact.geom or (row := contact.efc_address) < 0:
            continue
        rows = max(2 * (contact.dim - 1), 1) if is_pyramid else 1  # that push along the normal
        mass = float(data.efc_D[row : row + rows].sum())
        stiffness, damping, impedance, _ = data.efc_KBIP[row].tolist()
        friction = contact.friction[[0, 2, 3]] * (contact.dim > np.array([1, 3, 4]))
        materials[int(contact.geom.sum()) - scene.floor] = Material(
            mass * stiffness * impedance, mass * damping, contact.includemargin, *friction.tolist()
        )
    return materials


def own_material(model: Any, geom: int) -> Material:
    """What a geom brings to a contact with another part of the robot, from its own settings."""
    stiffness, damping = spring_and_damper(model, model.geom_solref[geom], model.geom_solimp[geom])
    impedance = min(model.geom_solimp[geom, 1], mujoco.mjMAXIMP)
    weight = max(model.body_invweight0[model.geom_bodyid[geom], 0], mujoco.mjMINVAL)
    mass = float(impedance / (1 - impedance) / weight)
    sliding = float(model.geom_friction[geom, 0]) if model.geom_condim[geom] > 1 else 0.0
    return Material(mass * stiffness, mass * damping, float(model.geom_margin[geom]), sliding)


def spring_and_damper(model: Any, reference: Any, impedances: Any) -> tuple[float, float]:
    """Per unit of mass, for a ``solref`` and a ``solimp`` at full depth."""
    (time, ratio), impedance = reference.tolist(), max(float(impedances[1]), mujoco.mjMINIMP)
    if time <= 0:  # given directly
        return -time / impedance, -ratio / impedance
    time = max(time, 2 * model.opt.timestep)
    return 1 / (impedance * (time * ratio) ** 2), 2 / (impedance * time)


def self_collisions(model: Any, scene: Scene) -> dict[int, frozenset[int]]:
    """For each geom that can touch other parts of the robot, those parts' geoms."""
    body = model.geom_bodyid
    ours = np.flatnonzero(model.body_rootid[body] == scene.base_body).tolist()
    weld = model.body_weldid[body]
    above = model.body_weldid[model.body_parentid[weld]]
    listed = {frozenset(pair) for pair in zip(model.pair_geom1, model.pair_geom2, strict=True)}
    excluded = {frozenset(divmod(int(both), 1 << 16)) for both in model.exclude_signature}
    kind, affinity = model.geom_contype, model.geom_conaffinity

    def collide(a: int, b: int) -> bool:
        return frozenset((a, b)) in listed or bool(
            (kind[a] & affinity[b] or kind[b] & affinity[a])
            and weld[a] not in (weld[b], above[b])
            and weld[b] != above[a]
            and frozenset((body[a], body[b])) not in excluded
        )

    others: dict[int, set[int]] = {}
    for a, b in itertools.combinations(ours, 2):
        if collide(a, b):
            others.setdefault(a, set()).add(b)
            others.setdefault(b, set()).add(a)
    return {geom: frozenset(others[geom]) for geom in sorted(others)}

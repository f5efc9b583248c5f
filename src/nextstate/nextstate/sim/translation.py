"""What the engines need that translate a scene's MuJoCo model into their own."""

import itertools
import logging
from collections.abc import Collection
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from nextstate.core.arrays import Array
from nextstate.robot.scene.scene import Scene


def warn_of_omissions(engine: str, scene: Scene, source: Path, kept: Collection[str] = ()) -> None:
    """Name the parts of the model that have no translation. The engine has those in ``kept``."""
    model: Any = scene.model
    free = slice(0 if scene.planar else scene.base_dofs)
    found = {
        "equality constraints": model.eq_active0,
        "tendon forces": np.c_[
            model.tendon_limited,
            model.tendon_stiffness,
            model.tendon_damping,
            model.tendon_frictionloss,
        ],
        "fluid forces": [model.opt.density, model.opt.viscosity],
        "gravity compensation": model.body_gravcomp,
        "free joint's armature and friction": (
            model.dof_armature + model.dof_damping + model.dof_frictionloss
        )[free],
        "obstacles": _obstacles(scene),
    }
    if missing := [name for name, values in found.items() if np.any(values) and name not in kept]:
        log = logging.getLogger(__name__)
        log.warning("%s: %s leaves out its %s", source, engine, ", ".join(missing))


def omit(model: Any, scene: Scene) -> None:
    """Take what no other engine has out of a copy of the scene's model."""
    free, obstacles = slice(0 if scene.planar else scene.base_dofs), _obstacles(scene)
    model.eq_active0[:] = model.geom_contype[obstacles] = model.geom_conaffinity[obstacles] = 0
    for name in ("limited", "stiffness", "damping", "frictionloss"):
        getattr(model, f"tendon_{name}")[:] = 0
    model.dof_armature[free] = model.dof_damping[free] = model.dof_frictionloss[free] = 0


def _obstacles(scene: Scene) -> Any:
    """A mask over the geoms."""
    model = scene.model
    mask = (model.geom_contype | model.geom_conaffinity) != 0
    mask[[scene.floor, *scene.blocks]] = False
    return mask & (model.body_rootid[model.geom_bodyid] != scene.base_body)


def surface(model: Any, geom: int) -> tuple[Array, Any]:
    """The vertices and triangles of a mesh or an ellipsoid."""
    if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_ELLIPSOID:
        from scipy.spatial import ConvexHull

        grid = np.array(list(itertools.product(np.linspace(-1, 1, 9), repeat=3)))
        shell = grid[np.abs(grid).max(axis=1) == 1]
        vertices = model.geom_size[geom] * shell / np.linalg.norm(shell, axis=1, keepdims=True)
        return vertices, ConvexHull(vertices).simplices
    mesh = model.geom_dataid[geom]
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    return vertices, model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]

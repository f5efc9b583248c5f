"""A model gives the frame of the mesh that it was trained on, so a scene must have that mesh."""

from pathlib import Path

import numpy as np

from nextstate.core.errors import InputError
from nextstate.robot.description.bodies import mesh_points
from nextstate.robot.spec.scene_file import SceneObject
from nextstate.vision.model import Model
from nextstate.vision.shape import even_rotations

_SAME_MESH = 0.04  # of the diameter, which leaves room for a simplified copy
_DIRECTIONS = 100


def check_same_mesh(model: Model, body: SceneObject, folder: Path) -> None:
    """Compares how far each reaches in many directions. Boxes and the like are only stand-ins."""
    card, meshes = model.card, mesh_points(body, folder)
    directions = even_rotations(_DIRECTIONS).apply([0, 0, 1]).T
    own = ((card.diameter * model.shape.vertices + card.centre) @ directions).max(0)
    apart = [np.abs((points @ directions).max(0) - own).max() for points in meshes]
    if min(apart, default=0.0) > _SAME_MESH * card.diameter:
        raise InputError(
            f"it was trained on a mesh ({card.mesh}) of another size, origin or orientation than "
            f"that of '{body.name}': they lie {1e3 * min(apart):.0f} mm apart, so its poses would "
            "be wrong. Run `vision train` on the scene's mesh"
        )

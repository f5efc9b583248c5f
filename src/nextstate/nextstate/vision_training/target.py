"""The object and the camera that a model is for."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ImageColor

from nextstate.core.errors import InputError
from nextstate.robot.scans.reading import read_scan
from nextstate.vision import maps
from nextstate.vision.camera import Camera
from nextstate.vision.model import Card
from nextstate.vision_training.recipe import Recipe
from nextstate.vision_training.surface import Surface, bounding_sphere, surface_of

_SEARCHED_FILL = 0.28  # of a crop: the object's least size in the image that is searched
_FEWEST_PIXELS = 12  # across an object that can be found at all
_FEWEST_FOR_A_POSE = 30
_NEAREST = 0.8  # diameters; any nearer, and the camera might be inside the object


@dataclass(frozen=True)
class Target:
    """``notes`` say what was assumed, or will limit the model."""

    card: Card
    surface: Surface
    notes: list[str]


def read_target(mesh: Path, camera: Camera, recipe: Recipe, unit: str | None = None) -> Target:
    """Read a mesh, and check that the camera can see it over the recipe's distances."""
    scan = read_scan(mesh, unit)
    if not scan.pieces:
        raise InputError(f"{mesh} holds points and no faces. Make a mesh of them first")
    surface = surface_of(scan.pieces)
    centre, diameter = bounding_sphere(np.vstack([piece.vertices for piece in scan.pieces]))
    notes = [f"{mesh.name} is read in {scan.unit}, which makes it {1e3 * diameter:.0f} mm across"]
    if recipe.colour is not None:
        surface = surface.painted(np.array(ImageColor.getrgb(recipe.colour)[:3]) / 255)
    elif not surface.coloured:
        notes.append(
            "the mesh has no colours, so the object is learned by shape alone. If it has one "
            "colour, --colour makes the model much better"
        )

    focal = math.sqrt(camera.fx * camera.fy)
    nearest = max(recipe.distance[0], _NEAREST * diameter)
    farthest = min(recipe.distance[1], focal * diameter / _FEWEST_PIXELS)
    if nearest > farthest:
        raise InputError(
            f"{notes[0]}. This camera can locate that from {_NEAREST * diameter:.2g} to "
            f"{focal * diameter / _FEWEST_PIXELS:.2g} m. Check --unit, or change --distance"
        )
    if (nearest, farthest) != recipe.distance:
        notes.append(f"at that size it can be located from {nearest:.2g} to {farthest:.2g} m")
    least = focal * diameter / farthest  # pixels
    if least < _FEWEST_FOR_A_POSE:
        notes.append(
            f"beyond {focal * diameter / _FEWEST_FOR_A_POSE:.2g} m it is under "
            f"{_FEWEST_FOR_A_POSE} pixels across, and its pose will be rough"
        )
    affordable = least * math.sqrt(maps.SEARCH_AREA / (camera.width * camera.height))
    smallest = min(_SEARCHED_FILL * recipe.crop, max(affordable, _FEWEST_PIXELS), least)
    card = Card(
        mesh=mesh.name,
        camera=camera,
        centre=tuple(centre),
        diameter=diameter,
        distance=(nearest, farthest),
        crop=recipe.crop,
        smallest=smallest,
        grey=recipe.grey,
    )
    return Target(card, surface, notes)

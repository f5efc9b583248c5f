"""What is usual for a trained model, measured on fresh renders.

Confidence is judged against the usual fit, since a thin object's outline overlaps less and a
symmetric one's patches cannot be told apart. And a network rounds off an outline's corners, which
makes the object seem a little farther than it is.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from nextstate.core.arrays import Array
from nextstate.vision import maps
from nextstate.vision.camera import Camera
from nextstate.vision.crops import Photo
from nextstate.vision.locator import Locator
from nextstate.vision.model import Model
from nextstate.vision_training import sensor
from nextstate.vision_training.scenes import Scenes

_LEAST_VISIBLE = 0.7
_TRIED = 40  # of the checks, for the share that is found
_MOST_BIAS = 0.05  # any more is a network that has not learned, and no bias


class CloseUp(NamedTuple):
    """A render, as if it were a whole photograph."""

    photo: Photo
    centre: Array  # the object's


def close_ups(scenes: Scenes, count: int, camera_strength: float) -> list[CloseUp]:
    """In which the object is large, and mostly visible."""
    found: list[CloseUp] = []
    size, middle = scenes.size, (scenes.size - 1) / 2
    focal = size * scenes.usual_distance
    camera = Camera(width=size, height=size, fx=focal, fy=focal, cx=middle, cy=middle)
    while len(found) < count:
        example = scenes.example()
        fill, covered = np.exp(example.place[2, 0, 0]), example.outline.sum() / maps.STRIDE**2
        large = example.centre.any() and abs(fill - maps.FILL) < 0.1
        if large and example.visible.sum() >= _LEAST_VISIBLE * covered:
            image = sensor.degrade(torch.from_numpy(example.image[None]), camera_strength)
            pixels = (255 * image[0].permute(1, 2, 0)).byte().contiguous().numpy()
            pixel = maps.cell_centres(1) + maps.STRIDE * example.place[:2, 0, 0]
            found.append(CloseUp(Photo(pixels, camera), camera.rays(pixel) * focal / size / fill))
    return found


def calibrated(model: Model, checks: list[CloseUp]) -> Model:
    """With the medians over ``checks`` in its card, and the share of them that it then finds."""
    locator = Locator(model)
    fits = [locator.fit(*check)[0] for check in checks]
    ratios = [fit.centre[2] / check.centre[2] for fit, check in zip(fits, checks, strict=True)]
    medians = {
        "usual_quality": float(np.median([fit.quality for fit in fits])),
        "distance_bias": float(np.clip(np.median(ratios), 1 - _MOST_BIAS, 1 + _MOST_BIAS)),
    }
    locator.card = model.card.model_copy(update=medians)
    confidences = np.array([locator.fit(*check, quick=True)[1] for check in checks[:_TRIED]])
    found = {"found_on_renders": float(np.mean(confidences >= model.card.threshold))}
    return replace(model, card=locator.card.model_copy(update=found))

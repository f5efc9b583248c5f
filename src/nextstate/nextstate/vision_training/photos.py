"""Unlabelled photographs, and what a model makes of them."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.vision.camera import Camera
from nextstate.vision.crops import Photo, View
from nextstate.vision.images import evenly, read_image
from nextstate.vision.locator import Guess, Locator
from nextstate.vision_training.labels import Floats
from nextstate.vision_training.scenes import Framing, random_framing

_MOST = 120  # photographs that are used, evenly spaced among those given
_SURE = 0.8  # confidence; a doubtful pose, once learned, would be found with certainty
_WIDEST = 1280  # pixels at which they are kept


def read_photos(files: Sequence[Path], camera: Camera) -> list[Photo]:
    """They must be this camera's."""
    photos = []
    for file in evenly(files, _MOST):
        image = read_image(file)
        try:
            photo = Photo(image, camera)
        except InputError as error:
            raise InputError(f"{file}: {error}") from error
        factor = -(-photo.image.width // _WIDEST)
        photos.append(
            Photo(np.asarray(photo.image.reduce(factor)), camera) if factor > 1 else photo
        )
    return photos


class Guessed(NamedTuple):
    """A photograph, and the model's best guess at it."""

    photo: Photo
    guess: Guess


class Photos:
    """Crops of them are framed as the renders are, so that framing does not tell them apart."""

    def __init__(self, photos: Sequence[Photo], locator: Locator, rng: np.random.Generator) -> None:
        self.all = [Guessed(photo, locator.guess(photo)) for photo in photos]
        self.found = [each for each in self.all if each.guess.confidence >= _SURE]
        self._card, self._rng = locator.card, rng

    def pick(self, among: Sequence[Guessed]) -> Guessed:
        """One at random."""
        return among[int(self._rng.integers(len(among)))]

    def framing(self) -> Framing:
        """As for a render."""
        return random_framing(self._rng, self._card.smallest / self._card.crop)

    def crops(self, count: int) -> Floats:
        """(count, 3, size, size), which show the object about as often as renders do."""
        crops = []
        for _ in range(count):
            framing, (photo, guess) = self.framing(), self.pick(self.found or self.all)
            centre = guess.fit.centre if framing.present else self.elsewhere(photo, guess)
            crops.append(cut(photo, self.view(centre, framing)))
        return np.ascontiguousarray(np.moveaxis(np.array(crops), -1, 1))

    def view(self, centre: Array, framing: Framing) -> View:
        """Turned at random, with an object at ``centre`` where ``framing`` has it."""
        size, roll = self._card.crop, self._rng.uniform(0, 2 * np.pi)
        aside = View.of(centre, size, roll=roll).axes[:, :2] @ framing.offset / framing.fill
        return View.of(centre - aside, size, framing.fill, roll)

    def elsewhere(self, photo: Photo, guess: Guess) -> Array:
        """Anywhere, or a place that looked like the object although that is surely elsewhere."""
        rng, card = self._rng, self._card
        if guess.confidence >= _SURE and len(guess.places) > 1 and rng.random() < 0.5:
            return guess.places[rng.integers(1, len(guess.places))].centre
        ray = photo.camera.rays(rng.uniform(0.05, 0.95, 2) * photo.image.size)
        return np.asarray(ray * np.exp(rng.uniform(*np.log(card.distance))) / card.diameter)


def suspects(guess: Guess) -> list[Array]:
    """Where the object may be. One that was missed must not be learned as background."""
    others = [] if guess.confidence >= _SURE else guess.places
    return [guess.fit.centre, *(place.centre for place in others)]


def cut(photo: Photo, view: View) -> Floats:
    """(size, size, 3), from 0 to 1."""
    return photo.crop(view).astype(np.float32) / np.float32(255)


def shows(view: View, centre: Array) -> bool:
    """Whether any of an object at ``centre`` may be in a view."""
    x, y, z = centre @ view.axes
    return bool(max(abs(x), abs(y)) - 0.6 < z * view.size / (2 * view.focal))

"""Finding the object: search the whole image, look closely at the best places, and fit a pose."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage, special
from scipy.spatial.transform import Rotation

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.vision import maps
from nextstate.vision.camera import Camera
from nextstate.vision.crops import Photo, View
from nextstate.vision.edges import Edges
from nextstate.vision.fitting import Evidence, Fit, Fitter
from nextstate.vision.images import Rgb, is_grey
from nextstate.vision.model import Model, load_model

_CANDIDATES = 4  # places that get a closer look
_WIDE = 0.7  # of that look's width. In a tighter one, the network sees the size that it expects
# Poses are tried at these ranks of place and shares of its distance, until one is settled on.
# An object with a dim or hidden part seems farther than it is.
_TRIES = ((0, 1.0), (1, 1.0), (2, 1.0), (0, 0.8))
_LIKELY, _SETTLED = 0.3, 0.98  # the likelihood that earns a try, and the confidence that ends them
_HOPELESS = 0.005  # of the threshold, below which the best try is not refined
# Confidence is a half at this logit of the network's, with a fit this much poorer than usual.
_EVEN_LOGIT, _EVEN_SHORTFALL = 2.5, 0.3
_PER_LOGIT, _PER_QUALITY = 0.8, 5.0  # what each adds to its log odds
_SURE = 7.0  # a higher logit says no more
_BEYOND = 1.3  # times nearer or farther than it was trained for, that the object is still believed


@dataclass(frozen=True)
class Pose:
    """The mesh's frame in the camera's optical frame."""

    position: Array  # m
    orientation: Array  # xyzw


class Sighting(NamedTuple):
    """What one image shows."""

    pose: Pose | None  # None if the object is absent
    confidence: float  # from 0 to 1, of the best guess


class Place(NamedTuple):
    """Where the object may be."""

    centre: Array  # of its bounding sphere in the camera's frame, in diameters
    likelihood: float


class Guess(NamedTuple):
    """The best pose in an image, which is made even if the object is absent."""

    fit: Fit
    confidence: float
    places: list[Place]  # all that got a closer look


class Locator:
    """Finds one object. It keeps nothing from one image to the next."""

    def __init__(self, model: Model, camera: Camera | None = None) -> None:
        """``camera`` replaces the one that the model was trained for."""
        self.card, self._network = model.card, model.network
        self.camera = camera or model.card.camera
        self._fitter = Fitter(model.shape, model.templates)

    @classmethod
    def load(cls, folder: Path, camera: Camera | None = None, threads: int = 1) -> "Locator":
        """From what ``vision train`` wrote."""
        return cls(load_model(folder, threads), camera)

    def locate(self, image: Rgb, expected: Array | None = None) -> Sighting:
        """``image`` has the lens's distortion, and may be scaled from the camera's size.

        Of orientations that look alike, it gives the nearest to an ``expected`` one, (3, 3).
        """
        if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
            raise InputError(f"an image is {image.dtype} {image.shape}. Accepted: RGB bytes")
        guess = self.guess(Photo(image, self.camera), expected)
        found = guess.confidence >= self.card.threshold
        return Sighting(self.pose_of(guess.fit) if found else None, guess.confidence)

    def colour_problem(self, image: Rgb) -> str | None:
        """Why the object may have been missed."""
        if self.card.grey or not is_grey(image):
            return None
        return "the image is grey, and the model looks for colours. Train it with --grey"

    def pose_of(self, fit: Fit) -> Pose:
        """In metres, and for the mesh's own origin."""
        position = self.card.diameter * fit.centre - fit.rotation @ self.card.centre
        return Pose(position, Rotation.from_matrix(fit.rotation).as_quat(canonical=True))

    def guess(self, photo: Photo, expected: Array | None = None) -> Guess:
        """What ``locate`` judges."""
        views = [self._view(place.centre, _WIDE) for place in self._search(photo)]
        described = self._describe([photo.crop(view) for view in views])
        places = sorted(map(_place_in, described, views), key=lambda place: -place.likelihood)
        tried: list[tuple[Fit, float]] = []
        for rank, nearer in _TRIES:
            if rank < len(places) and (not tried or places[rank].likelihood > _LIKELY):
                tried.append(self.fit(photo, nearer * places[rank].centre, True, expected))
            if tried[-1][1] > _SETTLED:
                break
        fit, confidence = max(tried, key=lambda each: each[1])
        if confidence >= _HOPELESS * self.card.threshold:
            # Templates match best in a crop that is framed by a pose.
            fit, confidence = self.fit(photo, fit.centre, False, expected)
        return Guess(fit, confidence, places)

    def _search(self, photo: Photo) -> list[Place]:
        """At sizes that halve, in one of which the object is as large as the network expects."""
        card, camera = self.card, photo.camera
        nearest, farthest = card.distance
        scale = card.smallest * farthest / (card.diameter * math.sqrt(camera.fx * camera.fy))
        # A camera that shows the object smaller than the one trained for is not enlarged.
        scale = min(scale, 1.0)
        peaks = []
        # A large object leaves time to search at twice that size too, where more of it shows.
        first = -1 if (2 * scale) ** 2 * camera.width * camera.height <= maps.SEARCH_AREA else 0
        for level in range(first, max(math.ceil(math.log2(farthest / nearest) - 0.25), 1)):
            peaks += self._peaks(photo, scale / 2**level)
        kept: list[tuple[float, Array, float]] = []
        for logit, pixel, diameter in sorted(peaks, key=lambda peak: -peak[0]):
            if all(np.hypot(*(pixel - p)) > 0.3 * min(diameter, d) for _, p, d in kept):
                kept.append((logit, pixel, diameter))
        places = []
        for logit, pixel, diameter in kept[: 3 * _CANDIDATES]:
            ray, across, down = camera.rays(pixel + np.array([[0, 0], [1, 0], [0, 1]]))
            per_pixel = math.sqrt(np.linalg.norm(np.cross(across - ray, down - ray)))  # rad
            places.append(Place(ray / max(diameter * per_pixel, 1e-4), float(special.expit(logit))))
        return sorted(places, key=lambda place: not self._believed(place.centre))[:_CANDIDATES]

    def _peaks(self, photo: Photo, scale: float) -> list[tuple[float, Array, float]]:
        """A logit, and the centre and diameter in the photo's pixels, for the likeliest cells."""
        width, height = (max(round(side * scale), 1) for side in photo.image.size)
        padded = Image.new("RGB", (width + -width % 16, height + -height % 16), (maps.OUTSIDE,) * 3)
        padded.paste(photo.image.resize((width, height), Image.Resampling.HAMMING, reducing_gap=2))
        output = self._run(np.asarray(padded))
        logits = output[maps.CENTRE]
        rows, cols = np.nonzero(logits == ndimage.maximum_filter(logits, 3))
        peaks = []
        for index in np.argsort(-logits[rows, cols])[:_CANDIDATES]:
            row, col = rows[index], cols[index]
            pixel, diameter = _object_at(output, row, col, self.card.crop)
            pixel = np.clip((pixel + 0.5) / scale - 0.5, 0, photo.image.size)
            peaks.append((float(logits[row, col]), pixel, diameter / scale))
        return peaks

    def fit(
        self, photo: Photo, centre: Array, quick: bool = False, expected: Array | None = None
    ) -> tuple[Fit, float]:
        """The pose near ``centre`` and its confidence, from a crop that is turned several ways."""
        quarters = range(0, 4, 2 if quick else 1)
        view = self._view(centre)
        crop, cells = photo.crop(view), self.card.crop // maps.STRIDE
        outlines, upright = [], []
        outputs = self._describe([np.rot90(crop, turns) for turns in quarters])
        for turns, output in zip(quarters, outputs, strict=True):
            blocks = output[maps.OUTLINE].reshape(maps.STRIDE, maps.STRIDE, cells, cells)
            outlines.append(np.rot90(blocks.transpose(2, 0, 3, 1).reshape(crop.shape[:2]), -turns))
            upright.append(np.rot90(output, -turns, (1, 2)))
        mean = np.mean(upright, 0)
        patches = special.softmax(np.array(upright)[:, maps.PATCH], 1).mean(0).transpose(1, 2, 0)
        outline, visible = special.expit(np.mean(outlines, 0)), special.expit(mean[maps.VISIBLE])
        evidence = Evidence(outline, visible, patches, Edges(crop))
        fit = self._fitter.fit(evidence, view, quick, expected)
        fit = replace(fit, centre=fit.centre / self.card.distance_bias)
        return fit, self._confidence(_place_in(mean, view).likelihood, fit)

    def _confidence(self, likelihood: float, fit: Fit) -> float:
        """High only if the network sees the object, and a pose of the mesh explains that."""
        if not self._believed(fit.centre):
            return 0.0
        shortfall = self.card.usual_quality - fit.quality
        seen = min(special.logit(likelihood), _SURE) - _EVEN_LOGIT
        return float(
            special.expit(_PER_LOGIT * seen + _PER_QUALITY * (_EVEN_SHORTFALL - shortfall))
        )

    def _believed(self, centre: Array) -> bool:
        nearest, farthest = np.array(self.card.distance) / self.card.diameter
        return bool(nearest / _BEYOND <= np.linalg.norm(centre) <= farthest * _BEYOND)

    def _view(self, centre: Array, fill: float = maps.FILL) -> View:
        nearest, farthest = np.array(self.card.distance) / self.card.diameter
        distance = np.linalg.norm(centre)
        believed = np.clip(distance, nearest / _BEYOND, farthest * _BEYOND)
        return View.of(centre * believed / distance, self.card.crop, fill)

    def _describe(self, crops: list[Rgb]) -> list[Array]:
        """The maps of each crop. They are laid side by side in two rows, as in training."""
        half = (len(crops) + 1) // 2
        rows = crops[:half], [*crops[half:], crops[0]][:half]
        output = self._run(np.vstack([np.hstack(row) for row in rows]))
        return [each for row in np.split(output, 2, 1) for each in np.split(row, half, 2)][
            : len(crops)
        ]

    def _run(self, image: Rgb) -> Array:
        planes = np.ascontiguousarray(image.transpose(2, 0, 1)[None], np.float32) / np.float32(255)
        return np.asarray(self._network(planes)[0], float)


def _object_at(output: Array, row: int, col: int, crop: int) -> tuple[Array, float]:
    """The centre and diameter in pixels that a cell and its neighbours report."""
    middles = maps.cell_centres(max(output.shape[1:]))
    rows, cols = (
        slice(max(i - 1, 0), min(i + 2, n))
        for i, n in zip((row, col), output.shape[1:], strict=True)
    )
    near = output[:, rows, cols]
    pixels = maps.STRIDE * near[maps.OFFSET]
    pixels[0] += middles[cols]
    pixels[1] += middles[rows, None]
    weights = special.expit(near[maps.CENTRE]) + 1e-30
    weights /= weights.sum()
    size = np.clip((weights * near[maps.SIZE]).sum(), -2.5, 0.5)
    return (weights * pixels).sum((1, 2)), crop * float(np.exp(size))


def _place_in(output: Array, view: View) -> Place:
    """The object nearer the middle of a view than its edge."""
    margin = output.shape[1] // 4
    logits = output[maps.CENTRE, margin:-margin, margin:-margin]
    row, col = (margin + int(i) for i in np.unravel_index(logits.argmax(), logits.shape))
    centre = view.centre_at(*_object_at(output, row, col, view.size))
    return Place(centre, float(special.expit(logits.max())))

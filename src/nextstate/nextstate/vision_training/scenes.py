"""Randomised renders of the object among clutter, one crop at a time."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation

from nextstate.core.arrays import Array, Mask
from nextstate.vision import maps
from nextstate.vision.crops import pinhole
from nextstate.vision.raster import rasterise
from nextstate.vision_training import clutter, labels
from nextstate.vision_training.labels import FINE, Example, Floats
from nextstate.vision_training.recipe import Randomisation
from nextstate.vision_training.shading import Finish, Lights, paint
from nextstate.vision_training.surface import Surface

_CLOSE_UP, _SEARCHED = 0.55, 0.27  # shares of the crops; the rest do not hold the object
_LEAST_VISIBLE = 0.35  # of the object, below which it need not be reported
_PATTERNS = 24
_HUE = 0.13  # rad, as a deviation
_SAME_OUTLINE = 0.9  # intersection over union


class Framing(NamedTuple):
    """Where the object is in a crop."""

    present: bool
    fill: float  # of the crop's width
    offset: Array  # of its centre from the crop's, in crop widths


def random_framing(rng: np.random.Generator, smallest_fill: float) -> Framing:
    """As the locator meets it: small and anywhere in a search, or large and central after one."""
    kind = rng.random()
    present = kind < _CLOSE_UP + _SEARCHED
    if kind < _CLOSE_UP or (not present and rng.random() < 0.6):
        return Framing(present, maps.FILL * np.exp(rng.normal(0, 0.1)), rng.normal(0, 0.035, 2))
    fill = np.exp(rng.uniform(np.log(0.97 * smallest_fill), np.log(0.85 * maps.FILL)))
    return Framing(present, fill, rng.uniform(-1, 1, 2) * (0.5 - 0.35 * fill))


class Scenes:
    """Lengths are in diameters of the object's bounding sphere."""

    def __init__(
        self,
        surface: Surface,
        size: int,
        distances: tuple[float, float],
        smallest_fill: float,
        strength: Randomisation,
        variety: int,
        rng: np.random.Generator,
    ) -> None:
        """``variety`` is the number of backgrounds to make, and of other solids."""
        self.surface, self.shape, self.size = surface, surface.shape(), size
        self.smallest_fill, self.rng = smallest_fill, rng
        self.usual_distance = float(np.sqrt(np.prod(distances)))
        self.canonical = False  # whether examples get their canonical image
        self.other_background: Callable[[], Floats | None] = lambda: None
        self._distances, self._strength = distances, strength
        self._colours = surface.sample(200, rng)[1]
        self._usual_colour = np.median(self._colours, 0)
        self._ball = clutter.ball(self._usual_colour)
        self._solids = [clutter.random_solid(rng) for _ in range(variety)]
        patterns = min(_PATTERNS, variety)
        self._patterns = [clutter.random_picture(rng, self._colours) for _ in range(patterns)]
        self._backgrounds = [self._new_background() for _ in range(variety)]

    def example(self) -> Example:
        """A new crop, as a perfect camera would record it."""
        rng, size, strength = self.rng, self.size, self._strength
        framing = random_framing(rng, self.smallest_fill)
        distance = np.exp(rng.uniform(*np.log(self._distances)))
        matrix = pinhole(framing.fill * size * distance, size)
        matrix[:2, 2] += size * framing.offset
        # Only a search sees the image as it is, stretched by the lens and towards its edges.
        matrix[:2, :2] += (
            matrix[0, 0] * rng.normal(0, 0.04, (2, 2)) * strength.camera * (framing.fill < 0.7)
        )
        fine, lights = labels.finer(matrix), self._lights()
        centre = np.array([0, 0, distance])
        pose = np.column_stack([clutter.random_rotation(rng), centre])

        canvas = np.ascontiguousarray(self._background(framing.fill), float)
        for _ in range(rng.poisson(1.2 * strength.distractors)):
            aside, scale = rng.uniform(0.2, 0.7 / framing.fill), rng.uniform(0.35, 1.1)
            self._add_solid(canvas, fine, distance, aside, lights, scale=scale)
        if not framing.present:
            if rng.random() < 0.15 * strength.distractors:
                # A part of the object, at too large a size, must not pass for the whole of it.
                fine[:2, :2] *= rng.uniform(1.8, 4.0) / framing.fill
                fine[:2, 2] += FINE * size * rng.normal(0, 0.3, 2)
                paint(canvas, self.surface, fine, pose, lights, self._finish())
            elif rng.random() < 0.25 * strength.distractors:
                self._add_look_alike(canvas, fine, pose, lights)
            elif rng.random() < 0.9 * strength.distractors:
                self._add_solid(canvas, fine, distance, 0.0, lights, alike=0.7)
            self._occlude(canvas, fine, distance, lights)
            return labels.without_object(labels.shrink(canvas, FINE))

        raster = paint(canvas, self.surface, fine, pose, lights, self._finish())
        covered = raster.face >= 0
        seen = covered & ~self._occlude(canvas, fine, distance, lights)
        image = labels.shrink(canvas, FINE)
        example = labels.with_object(image, self.shape, raster, matrix, centre)
        self._cast_shadow(image, example.outline[0], framing.fill * size)
        example.visible[0] = labels.shrink(seen, FINE * maps.STRIDE)
        if seen.sum() < _LEAST_VISIBLE * covered.sum():
            example.centre[example.centre > 0] = labels.UNKNOWN
        if self.canonical:
            paint(canvas, self.surface, fine, pose, Lights(), Finish())
            canvas[~seen] = maps.OUTSIDE / 255
            example.canonical[:] = np.moveaxis(labels.shrink(canvas, FINE), -1, 0)
        return example

    def _lights(self) -> Lights:
        rng, amount = self.rng, min(self._strength.lights, 1.0)
        if not amount:
            return Lights()
        count = rng.integers(1, 4)
        directions = amount * rng.normal(size=(count, 3)) + (0, 0, -0.7)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        ambient = 0.4 + amount * rng.uniform(-0.2, 0.5)
        powers = rng.dirichlet(np.ones(count))[:, None] * 1.3 * (1.05 - ambient)
        brightness = np.exp(self._strength.lights * rng.normal(0, 0.22))
        hues = brightness * np.exp(rng.normal(0, 0.035 * self._strength.lights, (count + 1, 3)))
        return Lights(ambient * hues[0], directions, powers * hues[1:])

    def _finish(self) -> Finish:
        """The object's own colours, roughly, or any colours if it has none."""
        rng, amount = self.rng, self._strength.textures
        if not amount:
            return Finish()
        if not self.surface.coloured:
            return self._any_finish(clutter.random_colour(rng))
        # A scan averages many views, which dulls its colours.
        grey, saturation = np.full((3, 3), 1 / 3), np.exp(amount * rng.normal(0.25, 0.3))
        stray = amount * rng.uniform(0, 0.04) * rng.normal(size=(3, 3))
        # And no two cameras agree on a hue. This turns colours about the axis of greys.
        hue = Rotation.from_rotvec(np.full(3, amount * rng.normal(0, _HUE) / np.sqrt(3)))
        mix = grey + saturation * (hue.as_matrix() - grey) + stray
        # What is added is in proportion, or it would drown a dark object's own colours.
        added = amount * min(self.surface.brightness / 0.6, 1.0)
        tint = np.column_stack([mix, added * (rng.normal(0, 0.01, 3) + rng.normal(0, 0.03))])
        finish = self._finished(tint, added * rng.uniform(0, 0.25) * (rng.random() < 0.3))
        # A scan has marks that the object lacks: highlights, and the table that it stood on.
        if rng.random() < 0.6:
            evenness = amount * rng.uniform(0, 4) / max(self.surface.brightness, 0.1)
            finish = replace(finish, usual=self._usual_colour, evenness=evenness)
        # And it lacks some that the object has: a seam, a metal ring, tape.
        if rng.random() < 0.3 * amount:
            plane = np.append(clutter.random_rotation(rng)[0], rng.uniform(0, 0.4))
            band = plane / rng.uniform(0.004, 0.015)
            finish = replace(finish, band=band, band_colour=clutter.random_colour(rng))
        return finish

    def _any_finish(self, colour: Array) -> Finish:
        share = self.rng.uniform(0.2, 1.0) * (self.rng.random() < 0.35)
        return self._finished(np.column_stack([np.diag(colour), np.zeros(3)]), share)

    def _finished(self, tint: Array, pattern_share: float) -> Finish:
        rng = self.rng
        pattern = self._patterns[rng.integers(len(self._patterns))]
        gloss, shininess = 0.7 * rng.random() ** 4, np.exp(rng.uniform(2, 5))
        return Finish(tint, pattern, pattern_share, rng.uniform(30, 200), gloss, shininess)

    def _add_solid(
        self,
        canvas: Array,
        matrix: Array,
        distance: float,
        aside: float,
        lights: Lights,
        alike: float = 0.2,
        scale: float = 1.0,
    ) -> Mask:
        """Draw one ``aside`` from the object, with the chance ``alike`` of having its colour."""
        rng = self.rng
        angle, scale = rng.uniform(0, 2 * np.pi), scale * np.exp(rng.normal(0.05, 0.2))
        centre = np.array([aside * np.cos(angle), aside * np.sin(angle), distance]) / scale
        pose = np.column_stack([clutter.random_rotation(rng), centre])
        same = self.surface.coloured and rng.random() < alike
        colour = clutter.like(self._colours, rng) if same else clutter.random_colour(rng)
        solid = self._solids[rng.integers(len(self._solids))]
        return paint(canvas, solid, matrix, pose, lights, self._any_finish(colour)).face >= 0

    def _add_look_alike(self, canvas: Array, matrix: Array, pose: Array, lights: Lights) -> None:
        """An oval of the object's colour and extent, unless the object looks like one itself."""
        surface, size = self.surface, canvas.shape[:2]
        own = rasterise(surface.vertices, surface.faces, matrix @ pose, size).face >= 0
        pixels = np.array(np.nonzero(own)[::-1])
        if pixels.shape[1] < 3:
            return
        # A disc's deviation is a quarter of its diameter.
        stretch = 4 * pose[2, 3] * np.linalg.cholesky(np.cov(pixels) + np.eye(2) / 12)
        oval = np.vstack([np.column_stack([stretch, pixels.mean(1)]), [0, 0, 1]])
        if self.rng.random() < 0.3:  # a sticker, or a stain
            lights = replace(lights, ambient=lights.ambient + 0.4, colours=0 * lights.colours)
        painted = canvas.copy()
        other = paint(painted, self._ball, oval, pose, lights, self._finish()).face >= 0
        if (own & other).sum() < _SAME_OUTLINE * (own | other).sum():
            canvas[:] = painted

    def _occlude(self, canvas: Array, matrix: Array, distance: float, lights: Lights) -> Mask:
        """Draw what is in front, and return where."""
        rng, hidden = self.rng, np.zeros(canvas.shape[:2], bool)
        for _ in range(rng.poisson(0.6 * self._strength.occlusion)):
            aside, scale = rng.uniform(0.25, 0.6), rng.uniform(0.3, 0.9)
            hidden |= self._add_solid(canvas, matrix, distance, aside, lights, 0.08, scale)
        if rng.random() < 0.08 * self._strength.occlusion:  # the image's edge
            turns, width = int(rng.integers(4)), int(rng.uniform(0.05, 0.4) * len(canvas))
            np.rot90(canvas, turns)[:width] = maps.OUTSIDE / 255
            np.rot90(hidden, turns)[:width] = True
        return hidden

    def _cast_shadow(self, image: Floats, outline: Floats, diameter: float) -> None:
        if self.rng.random() < 0.6 * self._strength.lights:
            shift = self.rng.normal(0, 0.07 * diameter, 2).astype(int)
            shadow = ndimage.uniform_filter(np.roll(outline, shift, (0, 1)), 2 + int(diameter / 8))
            image *= (1 - self.rng.uniform(0.2, 0.8) * shadow * (1 - outline))[..., None]

    def _new_background(self) -> Image.Image:
        rng, size = self.rng, clutter.PICTURE_SIZE
        canvas, lights = clutter.random_picture(rng, self._colours), self._lights()
        for _ in range(int(rng.uniform(0, 40) * self._strength.distractors)):
            matrix = pinhole(8 * np.exp(rng.uniform(np.log(15), np.log(120))), size)
            matrix[:2, 2] = rng.uniform(0, size, 2)
            self._add_solid(canvas, matrix, 8.0, 0.0, lights, 0.12)
        return Image.fromarray((255 * np.clip(canvas, 0, 1)).astype(np.uint8))

    def _background(self, fill: float) -> Floats:
        rng, size = self.rng, FINE * self.size
        if (other := self.other_background()) is not None:
            return other.repeat(FINE, 0).repeat(FINE, 1)
        if rng.random() >= self._strength.backgrounds:
            return np.full((size, size, 3), maps.OUTSIDE / 255, np.float32)
        source = self._backgrounds[rng.integers(len(self._backgrounds))]
        # Where the object is small, so is all that is around it.
        angle = rng.uniform(0, 2 * np.pi)
        span = np.exp(rng.uniform(np.log(min(40 / fill, 110)), np.log(178)))
        cos, sin = span / size * np.cos(angle), span / size * np.sin(angle)
        x, y = rng.uniform(0.71 * span, clutter.PICTURE_SIZE - 0.71 * span, 2)
        affine = (cos, -sin, x - (cos - sin) * size / 2, sin, cos, y - (sin + cos) * size / 2)
        cut = source.transform(
            (size, size), Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR
        )
        channels = rng.permutation(3) if rng.random() < 0.5 else np.arange(3)
        return np.asarray(cut, np.float32)[..., channels] * np.float32(rng.uniform(0.6, 1.3) / 255)

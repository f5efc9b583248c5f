"""Made-up surroundings: flat pictures, and solids that are not the object."""

import colorsys
import string

import numpy as np
import trimesh
from PIL import Image, ImageDraw, ImageFont
from scipy.spatial.transform import Rotation

from nextstate.core.arrays import Array
from nextstate.vision_training.surface import Surface, surface_of

PICTURE_SIZE = 256  # pixels


def random_rotation(rng: np.random.Generator) -> Array:
    """(3, 3), uniform over all rotations."""
    return np.asarray(Rotation.from_quat(rng.normal(size=4)).as_matrix())


def random_colour(rng: np.random.Generator) -> Array:
    """RGB from 0 to 1. As in a room, many are nearly grey, black or white."""
    hue, saturation, value, kind = rng.random(4)
    saturation *= 0.15 if kind < 0.5 else 1.0
    if kind < 0.3:
        value = 0.15 * value + (0.85 if kind < 0.15 else 0.0)
    return np.array(colorsys.hsv_to_rgb(hue, saturation**0.7, 0.03 + 0.97 * value))


def like(colours: Array, rng: np.random.Generator) -> Array:
    """Near one of ``colours`` (n, 3), so that colour alone does not give the object away."""
    own = colours[rng.integers(len(colours))]
    near = own * rng.uniform(0.7, 1.3) + rng.normal(0, 0.02 + 0.05 * own.max(), 3)
    paler = rng.uniform(0, 0.6) * (rng.random() < 0.3)
    return np.asarray(np.clip(near + paler * (near.max() - near), 0, 1))


def clouds(rng: np.random.Generator, size: int, roughness: float) -> Array:
    """(size, size) noise of unit variance, whose spectrum falls off as a photograph's does."""
    frequency = np.hypot(np.fft.fftfreq(size)[:, None], np.fft.rfftfreq(size))
    frequency[0, 0] = np.inf
    noise = np.fft.irfft2(
        np.fft.rfft2(rng.normal(size=(size, size))) / frequency ** (2 - roughness)
    )
    return np.asarray(noise / noise.std())


def random_picture(rng: np.random.Generator, object_colours: Array) -> Array:
    """(size, size, 3): shapes, cables, print and patterns at all scales, on top of each other."""
    size = PICTURE_SIZE

    def ink() -> tuple[int, ...]:
        colour = like(object_colours, rng) if rng.random() < 0.1 else random_colour(rng)
        return tuple(int(255 * channel) for channel in colour)

    image = Image.new("RGB", (size, size), ink())
    draw = ImageDraw.Draw(image)
    count = int(np.exp(rng.uniform(np.log(25), np.log(700))))
    for radius in (
        np.sort(np.minimum(5 / rng.random(count) ** 0.8, 110))[::-1] * (300 / count) ** 0.3
    ):
        middle, kind = rng.uniform(0, size, 2), rng.random()
        frame = random_rotation(rng)[:2, :2] * radius

        def placed(points: Array, middle: Array = middle, frame: Array = frame) -> list[float]:
            return [float(number) for number in (points @ frame + middle).ravel()]

        square = np.array([[-1.0, -1], [1, -1], [1, 1], [-1, 1]])
        if kind < 0.25:
            draw.polygon(placed(square), ink(), ink() if rng.random() < 0.3 else None, 2)
        elif kind < 0.5:
            angles = np.linspace(0, 2 * np.pi, 24)
            draw.polygon(placed(np.column_stack([np.cos(angles), np.sin(angles)])), ink())
        elif kind < 0.7:
            draw.polygon(placed(rng.normal(size=(rng.integers(3, 8), 2))), ink())
        elif kind < 0.85:
            path = np.cumsum(np.cumsum(rng.normal(0, 0.15, (12, 2)), 0), 0)
            draw.line(placed(path), ink(), int(rng.integers(1, 5)))
        elif kind < 0.93:
            word = "".join(rng.choice(list(string.ascii_letters), rng.integers(2, 10)))
            draw.text(tuple(middle), word, ink(), ImageFont.load_default(int(min(radius, 40)) + 5))
        else:
            inks, across = (ink(), ink()), int(rng.integers(3, 8))
            regular = rng.random() < 0.5
            for i, j in np.ndindex(across, across):
                tile = (square + 2 * np.array([i, j]) + 1 - across) / across
                draw.polygon(placed(tile), inks[(i + j) % 2 if regular else rng.integers(2)])
    picture = np.asarray(image) / 255
    shade = rng.uniform(0.03, 0.3) * clouds(rng, size, rng.uniform(0, 1.2))[..., None]
    stain = (
        rng.uniform(0, 0.1) * clouds(rng, size, rng.uniform(0, 1))[..., None] * rng.normal(size=3)
    )
    return np.asarray(np.clip(picture * np.exp(shade) + stain, 0, 1))


def ball(colour: Array) -> Surface:
    """In one colour."""
    return surface_of([trimesh.creation.icosphere(3)]).painted(colour)


def random_solid(rng: np.random.Generator) -> Surface:
    """One to five rounded, boxy or ring-shaped parts, as toys, tools and crockery have."""
    parts = []
    for index in range(rng.integers(1, 6)):
        kind = rng.random()
        if kind < 0.55:
            part = trimesh.creation.icosphere(2)
            points = np.sign(part.vertices) * np.abs(part.vertices) ** rng.uniform(0.5, 1.1)
            bumps = np.sin(points @ rng.normal(0, 2, (3, 3)) + rng.uniform(0, 6, 3))
            part.vertices = points + rng.uniform(0, 0.25) * bumps
        elif kind < 0.7:
            part = trimesh.creation.box((1.6, 1.6, 1.6))
        elif kind < 0.85:
            part = trimesh.creation.cylinder(0.8, 2.0, 16)
        else:
            part = trimesh.creation.annulus(rng.uniform(0.6, 0.9), 1.0, rng.uniform(0.2, 2), 16)
        scale = rng.uniform(0.15, 1.0, 3) * (0.8 if index else 1.0)
        placed = part.vertices * scale @ random_rotation(rng) + rng.normal(0, 0.4, 3)
        shade = np.full(3, 255 if rng.random() < 0.7 else rng.integers(20, 255), np.uint8)
        parts.append(trimesh.Trimesh(placed, part.faces, vertex_colors=shade, process=False))
    return surface_of(parts)

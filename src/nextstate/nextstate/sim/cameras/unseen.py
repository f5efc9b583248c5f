"""Textures and lights for a gap. They share no code with what ``vision train`` draws."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from nextstate.core.arrays import Array
from nextstate.sim.cameras.renderer import Light, Piece
from nextstate.sim.gaps.conditions import Look
from nextstate.vision.images import Rgb

_SIDE = 256  # pixels
_TILE = (0.2, 0.6)  # m over which a texture repeats, at least and at most


def dressed(pieces: Sequence[Piece], look: Look, seed: int) -> tuple[list[Piece], Light]:
    """The pieces and the light as a gap has them in the run with a seed."""
    changed = []
    for piece in pieces:
        if piece.name in look.textured:
            rng = np.random.default_rng([seed, 0x7E8, zlib.crc32(piece.name.encode())])
            piece = replace(
                piece, uv=_projected(piece) / rng.uniform(*_TILE), texture=_texture(rng)
            )
        changed.append(piece)
    return changed, _light(np.random.default_rng([seed, 0x119])) if look.relit else Light()


def _projected(piece: Piece) -> Array:
    """Each triangle's corners along the two axes that it spans most, in m."""
    facing = np.abs(piece.normals.sum(1)).argmax(1)
    axes = np.array([[1, 2], [0, 2], [0, 1]])[facing]
    return np.take_along_axis(piece.corners - piece.corners.min((0, 1)), axes[:, None], 2)


def _texture(rng: np.random.Generator) -> Rgb:
    """Stone, wood, tiles or terrazzo, in three colours."""

    def clouds(size: float | tuple[float, float]) -> Array:
        field = ndimage.gaussian_filter(rng.standard_normal((_SIDE, _SIDE)), size, mode="wrap")
        return np.asarray(field / field.std())

    across = 2 * np.pi * np.arange(_SIDE) / _SIDE * rng.integers(2, 7)
    kind = rng.integers(4)
    if kind == 0:
        pattern = np.tanh(0.6 * clouds(16) + 0.4 * clouds(4))
    elif kind == 1:
        pattern = np.sin(3 * across + 2.5 * clouds((40, 10)))
    elif kind == 2:
        pattern = (np.sign(np.sin(across)) + np.sign(np.sin(across))[:, None]) / 2
    else:
        pattern = np.clip(np.round(0.7 * clouds(rng.uniform(3, 9))), -1, 1)
    colours = rng.uniform(0.1, 0.95, (3, 3))  # for each of red, green and blue
    image = np.stack([np.interp(pattern, (-1, 0, 1), each) for each in colours], -1)
    grainy = image * (1 + 0.05 * clouds(0.7)[..., None])
    return np.asarray(np.clip(255 * grainy, 0, 255).astype(np.uint8))


def _light(rng: np.random.Generator) -> Light:
    around, up = rng.uniform(0, 2 * math.pi), rng.uniform(0.4, 1.4)
    direction = math.cos(around) * math.cos(up), math.sin(around) * math.cos(up), math.sin(up)
    warmth = rng.uniform(-0.25, 0.25)
    colour = min(1 + warmth, 1.0), 1 - abs(warmth) / 2, min(1 - warmth, 1.0)
    return Light(direction, colour, rng.uniform(0.3, 0.7), rng.uniform(0.3, 0.6))

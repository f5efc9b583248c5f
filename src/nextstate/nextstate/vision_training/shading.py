"""Painting a surface into an image, under lights."""

from dataclasses import dataclass, field

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.kernels import OwnMatrix, OwnStack, OwnVector, kernel
from nextstate.vision.raster import OwnIndices, Raster, rasterise
from nextstate.vision_training.surface import WHITE, Surface


@dataclass(frozen=True)
class Lights:
    """By default a lamp at the camera, as a simulator has."""

    ambient: Array = field(default_factory=lambda: np.full(3, 0.4))
    directions: Array = field(default_factory=lambda: np.array([[0.0, 0.0, -1.0]]))  # towards each
    colours: Array = field(default_factory=lambda: np.full((1, 3), 0.6))


@dataclass(frozen=True)
class Finish:
    """Changes to a surface's own colours. By default none."""

    tint: Array = field(default_factory=lambda: np.eye(3, 4))  # an affine map of RGB
    pattern: Array = field(default_factory=lambda: WHITE)  # an image that is projected through it
    pattern_share: float = 0.0
    pattern_scale: float = 1.0  # the pattern's pixels in a diameter
    gloss: float = 0.0
    shininess: float = 20.0
    usual: Array = field(default_factory=lambda: np.zeros(3))  # the surface's commonest colour
    evenness: float = 0.0  # no colour is left farther from that than 1 / evenness
    band: Array = field(default_factory=lambda: np.array([0, 0, 0, 1.0]))  # |band . (x, 1)| < 1
    band_colour: Array = field(default_factory=lambda: np.zeros(3))


def paint(
    canvas: Array,
    surface: Surface,
    matrix: Array,
    pose: Array,
    lights: Lights,
    finish: Finish,
) -> Raster:
    """Draw over ``canvas`` (height, width, 3). ``pose`` is [R t], and ``matrix`` the camera's."""
    raster = rasterise(surface.vertices, surface.faces, matrix @ pose, canvas.shape[:2])
    rotation, centre = pose[:, :3], pose[:, 3]
    eye = -centre @ rotation / np.linalg.norm(centre)  # all directions in the surface's frame
    towards = lights.directions @ rotation
    halfway = (towards + eye) / (np.linalg.norm(towards + eye, axis=1, keepdims=True) + 1e-9)
    lamps = np.hstack([towards, halfway, lights.colours])
    scalars = finish.pattern_share, finish.pattern_scale, finish.gloss, finish.shininess
    numbers = np.hstack([scalars, finish.evenness, finish.usual, finish.band, finish.band_colour])
    _shade(
        canvas,
        raster.face,
        raster.weights,
        surface.vertices,
        surface.faces,
        surface.corners,
        surface.texture,
        finish.tint,
        finish.pattern,
        numbers,
        eye,
        lights.ambient,
        lamps,
    )
    return raster


@kernel
def _shade(
    canvas: OwnStack,
    seen: OwnIndices,
    weights: OwnStack,
    vertices: OwnMatrix,
    faces: OwnIndices,
    corners: OwnStack,
    texture: OwnStack,
    tint: OwnMatrix,
    pattern: OwnStack,
    numbers: OwnVector,
    eye: OwnVector,
    ambient: OwnVector,
    lamps: OwnMatrix,
) -> None:
    """Blinn and Phong's model."""
    share, scale, gloss, shininess = numbers[0], numbers[1], numbers[2], numbers[3]
    evenness, usual, band, band_colour = numbers[4], numbers[5:8], numbers[8:12], numbers[12:]
    at, light, side = np.empty(8), np.empty(3), texture.shape[1]
    for y in range(seen.shape[0]):
        for x in range(seen.shape[1]):
            f = seen[y, x]
            if f < 0:
                continue
            wa, wb, wc = weights[y, x, 0], weights[y, x, 1], weights[y, x, 2]
            for i in range(8):
                at[i] = wa * corners[f, 0, i] + wb * corners[f, 1, i] + wc * corners[f, 2, i]
            nx, ny, nz = at[0], at[1], at[2]
            unit = 1.0 / np.sqrt(nx * nx + ny * ny + nz * nz + 1e-12)
            if nx * eye[0] + ny * eye[1] + nz * eye[2] < -0.3:  # the back of a face
                unit = -unit
            light[0], light[1], light[2], shine = ambient[0], ambient[1], ambient[2], 0.0
            for k in range(len(lamps)):
                facing = unit * (nx * lamps[k, 0] + ny * lamps[k, 1] + nz * lamps[k, 2])
                if facing > 0.0:
                    for i in range(3):
                        light[i] += facing * lamps[k, 6 + i]
                    mirror = unit * (nx * lamps[k, 3] + ny * lamps[k, 4] + nz * lamps[k, 5])
                    shine += lamps[k, 7] * max(1.0 - shininess * (1.0 - mirror) / 3, 0.0) ** 3
            row = col = 0
            page = int(corners[f, 0, 8])
            if page > 0:  # the first page is white
                row = page * side + int(np.floor(at[7] * side)) % side
                col = int(np.floor(at[6] * side)) % side
            red = at[3] * texture[row, col, 0] - usual[0]
            green = at[4] * texture[row, col, 1] - usual[1]
            blue = at[5] * texture[row, col, 2] - usual[2]
            kept = 1.0 / np.sqrt(1.0 + (evenness * max(abs(red), abs(green), abs(blue))) ** 2)
            red, green, blue = (
                usual[0] + kept * red,
                usual[1] + kept * green,
                usual[2] + kept * blue,
            )
            for i in range(3):
                a, b, c = faces[f, 0], faces[f, 1], faces[f, 2]
                at[i] = wa * vertices[a, i] + wb * vertices[b, i] + wc * vertices[c, i]
            if abs(band[0] * at[0] + band[1] * at[1] + band[2] * at[2] + band[3]) < 1.0:
                red, green, blue = band_colour[0], band_colour[1], band_colour[2]
            row = col = 0
            if share > 0.0:
                row = int(scale * (1.0 + at[0] + 0.6 * at[2])) % pattern.shape[0]
                col = int(scale * (1.0 + at[1] - 0.6 * at[2])) % pattern.shape[1]
            for i in range(3):
                own = tint[i, 0] * red + tint[i, 1] * green + tint[i, 2] * blue + tint[i, 3]
                albedo = max(own + share * (pattern[row, col, i] - own), 0.0)
                canvas[y, x, i] = albedo * light[i] + gloss * shine

"""From a renderer's perfect picture to a camera's: its calibration, its lens and its sensor."""

import math

import numpy as np
from scipy import ndimage, sparse

from nextstate.core import schema
from nextstate.core.arrays import Array
from nextstate.sim.cameras.renderer import Pinhole
from nextstate.sim.gaps.conditions import CameraErrors
from nextstate.vision.camera import Camera
from nextstate.vision.images import Rgb

_GRID = 4  # pixels between the rays that are solved for; the others are interpolated
_WIDEST = 4.0  # the tangent of the angle from the axis beyond which a fisheye's image is black
_LARGEST = 2.0  # times the image's size, that is rendered


class Lens:
    """Looks each pixel up in a pinhole's view, so that no renderer has to know a calibration."""

    def __init__(self, camera: Camera) -> None:
        self.camera = camera
        plane = _plane(camera)
        is_seen = np.abs(plane).max(1) < _WIDEST
        plane[~is_seen] = 0.0
        extent = np.abs(plane).max(0)
        room = _LARGEST * np.array([camera.width, camera.height]) / (2 * extent)
        focal = min(max(camera.fx, camera.fy), *room.tolist())
        # With a margin of one pixel, an ideal camera's pixels are the view's own.
        width, height = (math.ceil(2 * focal * each - 1e-6) + 3 for each in extent)
        self.view = Pinhole(width, height, focal)
        places = plane * focal + (np.array([width, height]) - 1) / 2
        (cols, rows), (right, down) = places.astype(int).T, (places % 1).T
        weights = [(1 - right) * (1 - down), right * (1 - down), (1 - right) * down, right * down]
        sources = (rows * width + cols)[:, None] + [0, 1, width, width + 1]
        self._blend = sparse.csr_array(
            (
                (np.array(weights) * is_seen).T.ravel().astype(np.float32),
                sources.ravel(),
                np.arange(0, sources.size + 1, 4),
            ),
            (len(plane), width * height),
        )

    def photograph(self, picture: Rgb, errors: CameraErrors, rng: np.random.Generator) -> Rgb:
        """From a picture of ``view``."""
        image = self._blend @ picture.astype(np.float32).reshape(-1, 3)
        image = image.reshape(self.camera.height, self.camera.width, 3) * errors.exposure
        if errors.blur:
            image = ndimage.gaussian_filter(image, (errors.blur, errors.blur, 0))
        if errors.noise:
            image += 255 * errors.noise * rng.standard_normal(image.shape, np.float32)
        return np.asarray(np.clip(image + 0.5, 0, 255).astype(np.uint8))


def true_camera(calibrated: Camera, errors: CameraErrors) -> Camera:
    """What a gap makes of a calibration."""
    if errors.zoom == 1 and not errors.distortion.any():
        return calibrated
    distortion = errors.distortion + (*calibrated.distortion, *[0.0] * 8)[:8]
    focal = {"fx": errors.zoom * calibrated.fx, "fy": errors.zoom * calibrated.fy}
    fields = calibrated.model_dump() | focal | {"distortion": distortion.tolist()}
    return schema.validate(Camera, fields, "gap: distortion")


def _plane(camera: Camera) -> Array:
    """Where each pixel's ray meets the plane z = 1, shape (pixels, 2). Far out if it has none."""
    across, down = (np.arange(0.0, side + _GRID, _GRID) for side in (camera.width, camera.height))
    pixels = np.stack(np.meshgrid(across, down), -1)
    rays = camera.rays(pixels)
    # A calibration may fold back on itself towards the corners.
    is_solved = np.abs(camera.project(rays) - pixels).max(-1, keepdims=True) < 0.01
    coarse = np.where(is_solved, rays[..., :2] / rays[..., 2:], 1e3 * _WIDEST)
    wanted = np.mgrid[: camera.height, : camera.width].reshape(2, -1) / _GRID
    return np.stack([ndimage.map_coordinates(coarse[..., i], wanted, order=1) for i in (0, 1)], -1)

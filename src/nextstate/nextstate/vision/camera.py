"""A calibrated camera, as ROS's ``camera_info`` describes it.

Points are in the optical frame: x right, y down, z forward. A pixel's centre has whole coordinates.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import yaml
from pydantic import Field, model_validator

from nextstate.core import schema
from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.files import read_text

if TYPE_CHECKING:
    from nextstate.robot.cameras import Mount

_MOST_COEFFICIENTS = {"plumb_bob": 5, "rational_polynomial": 8, "equidistant": 4}
_WIDEST = 1.5  # rad from the axis, beyond which nothing is projected


class Camera(schema.Schema):
    """Intrinsics in pixels, for raw images, and OpenCV's distortion coefficients."""

    width: int = Field(gt=0)
    height: int = Field(gt=0)
    fx: float = Field(gt=0)
    fy: float = Field(gt=0)
    cx: float
    cy: float
    distortion_model: Literal["plumb_bob", "rational_polynomial", "equidistant"] = "plumb_bob"
    distortion: tuple[float, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        most = _MOST_COEFFICIENTS[self.distortion_model]
        if any(self.distortion[most:]):
            raise ValueError(f"{self.distortion_model} has {most} distortion coefficients")
        if not (0 < self.cx < self.width and 0 < self.cy < self.height):
            raise ValueError(
                f"the principal point ({self.cx:g}, {self.cy:g}) lies outside the image. "
                "The camera matrix is read row by row: fx 0 cx, 0 fy cy, 0 0 1"
            )
        return self

    @property
    def matrix(self) -> Array:
        """``CameraInfo.k``, (3, 3)."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1.0]])

    def resized(self, width: int, height: int) -> "Camera":
        """The same view in images of another size. Other proportions would mean another view."""
        across, down = width / self.width, height / self.height
        if abs(across / down - 1) > 0.01:
            raise InputError(
                f"the image is {width} x {height}, and the camera was calibrated for "
                f"{self.width} x {self.height}. Give the camera_info of these images"
            )
        sizes = {"width": width, "height": height, "fx": self.fx * across, "fy": self.fy * down}
        centre = {"cx": (self.cx + 0.5) * across - 0.5, "cy": (self.cy + 0.5) * down - 0.5}
        return self.model_copy(update=sizes | centre)

    def project(self, points: Array) -> Array:
        """The pixels (..., 2) of points (..., 3)."""
        depth = np.maximum(points[..., 2:], np.cos(_WIDEST) * np.abs(points).max(-1, keepdims=True))
        plane = self._distort(points[..., :2] / depth)
        return np.asarray(plane * (self.fx, self.fy) + (self.cx, self.cy))

    def rays(self, pixels: Array) -> Array:
        """The unit vectors (..., 3) that pixels (..., 2) look along."""
        wanted = (np.asarray(pixels, float) - (self.cx, self.cy)) / (self.fx, self.fy)
        plane, step = wanted.copy(), 1e-6
        for _ in range(20):  # Newton's method
            now = self._distort(plane)
            if np.abs(now - wanted).max() < 1e-9:
                break
            slopes = np.stack([self._distort(plane + step * axis) - now for axis in np.eye(2)], -1)
            change = (np.linalg.pinv(slopes / step) @ (wanted - now)[..., None])[..., 0]
            plane += np.clip(change, -0.5, 0.5)
        rays = np.concatenate([plane, np.ones_like(plane[..., :1])], -1)
        return np.asarray(rays / np.linalg.norm(rays, axis=-1, keepdims=True))

    def _distort(self, plane: Array) -> Array:
        """Where the lens moves points (..., 2) of the plane z = 1."""
        padded = (*self.distortion, *[0.0] * 8)
        x, y = plane[..., 0], plane[..., 1]
        r2 = x * x + y * y
        if self.distortion_model == "equidistant":
            radius = np.sqrt(r2) + 1e-12
            angle = np.arctan(radius)
            bent = angle * np.polyval([*padded[3::-1], 1.0], angle**2)
            return np.asarray(plane * (bent / radius)[..., None])
        k1, k2, p1, p2, k3, k4, k5, k6 = padded[:8]
        radial = np.polyval([k3, k2, k1, 1.0], r2) / np.polyval([k6, k5, k4, 1.0], r2)
        across = x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)
        return np.stack([across, y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y)], -1)


class _CalibrationLoader(schema.UniqueKeyLoader):
    """Reads past the tag that OpenCV puts on a matrix."""


def _untagged(loader: _CalibrationLoader, node: Any) -> Any:
    return loader.construct_mapping(node, deep=True)


_CalibrationLoader.add_constructor("tag:yaml.org,2002:opencv-matrix", _untagged)


def load_camera(path: Path, rectified: bool = False) -> Camera:
    """Read a calibration file, or a ``CameraInfo`` message saved from ``ros2 topic echo``."""
    text = read_text(path).removeprefix("%YAML:1.0")  # OpenCV's first line is not YAML
    try:
        fields = next(filter(None, yaml.load_all(text, _CalibrationLoader)), None)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: not valid YAML: {error.problem}") from error
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not valid YAML: {error}") from error
    return camera_from_info(fields, path, rectified)


def calibration_of(mount: "Mount") -> Camera:
    """That of the images on a placed camera's topic."""
    return load_camera(mount.info_file, mount.spec.is_rectified)


def camera_from_info(
    fields: Any, source: object = "camera_info", rectified: bool = False
) -> Camera:
    """From a mapping with the file's keys, or with the message's: width, height, k, d.

    ``rectified`` images are described by its projection matrix, p.
    """
    if not isinstance(fields, Mapping):
        raise InputError(f"{source}: expected camera_info: image_width, camera_matrix and so on")

    def field(*names: str, default: Any = None) -> Any:
        value = next((fields[name] for name in names if fields.get(name) is not None), default)
        if value is None:
            raise InputError(f"{source}: {names[0]} is missing. Accepted: ROS's camera_info YAML")
        return value

    def numbers(*names: str, default: Any = None) -> list[float]:
        value = field(*names, default=default)
        try:
            listed = value["data"] if isinstance(value, Mapping) else value
            return [float(number) for number in np.array(listed, float).ravel()]
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{source}: {names[0]}: expected a list of numbers as data") from error

    matrix = numbers("camera_matrix", "k", "K")
    if len(matrix) != 9:
        raise InputError(f"{source}: camera_matrix: got {len(matrix)} numbers. Accepted: 9")
    if not any(matrix):
        raise InputError(f"{source}: camera_matrix is all zeros, so the camera is not calibrated")
    distortion = numbers("distortion_coefficients", "d", "D", default=())
    if rectified and any(projection := numbers("projection_matrix", "p", "P", default=())):
        if len(projection) != 12:
            raise InputError(f"{source}: projection_matrix: expected 12 numbers")
        matrix, distortion = np.reshape(projection, (3, 4))[:, :3].ravel().tolist(), []
    elif rectified and any(distortion):
        raise InputError(
            f"{source}: the topic's images are rectified, and it has no projection_matrix"
        )
    usual = "rational_polynomial" if len(distortion) > 5 else "plumb_bob"
    model = fields.get("distortion_model") or usual
    camera = {
        "width": field("image_width", "width"),
        "height": field("image_height", "height"),
        **dict(zip(("fx", "cx", "fy", "cy"), (matrix[i] for i in (0, 2, 4, 5)), strict=True)),
        "distortion_model": "equidistant" if model == "fisheye" else model,
        "distortion": distortion,
    }
    whole, roi = schema.validate(Camera, camera, source), fields.get("roi")
    if not isinstance(roi, Mapping) or not (roi.get("width") or roi.get("height")):
        return whole
    # The calibration is the whole sensor's, and the images are this window of it.
    x, y = (roi.get(name, 0) for name in ("x_offset", "y_offset"))
    if not all(isinstance(offset, int) for offset in (x, y)):
        raise InputError(f"{source}: roi: expected whole numbers as x_offset and y_offset")
    window = {name: roi.get(name) for name in ("width", "height")}
    window |= {"cx": whole.cx - x, "cy": whole.cy - y}
    return schema.validate(Camera, camera | window, f"{source}: within its roi")

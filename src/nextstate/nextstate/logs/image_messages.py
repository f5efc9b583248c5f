"""A simulated camera's messages, serialised for a topic or for a bag."""

import io
from functools import cache
from typing import Any

import numpy as np
from PIL import Image
from rosbags.typesys import Stores, get_typestore

from nextstate.robot.spec.camera import CameraSpec
from nextstate.vision.camera import Camera
from nextstate.vision.images import Rgb

_JPEG_QUALITY = 95  # image_transport's default


def image_bytes(spec: CameraSpec, stamp: float, image: Rgb) -> bytes:
    """A ``sensor_msgs/Image``, or a ``CompressedImage`` if the camera's topic says so."""
    if spec.is_compressed:
        Image.fromarray(image).save(jpeg := io.BytesIO(), "JPEG", quality=_JPEG_QUALITY)
        data = np.frombuffer(jpeg.getvalue(), np.uint8)
        return _serialised("CompressedImage", spec, stamp, "rgb8; jpeg compressed bgr8", data)
    height, width, _ = image.shape
    return _serialised("Image", spec, stamp, height, width, "rgb8", 0, 3 * width, image.ravel())


def info_bytes(spec: CameraSpec, stamp: float, camera: Camera) -> bytes:
    """A ``sensor_msgs/CameraInfo``."""
    count = {"plumb_bob": 5, "rational_polynomial": 8, "equidistant": 4}[camera.distortion_model]
    distortion = np.array([*camera.distortion, *[0.0] * count][:count])
    matrices = camera.matrix, np.eye(3), np.pad(camera.matrix, [(0, 0), (0, 1)])
    types = _store().types
    whole = types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
    fields = camera.height, camera.width, camera.distortion_model, distortion
    return _serialised("CameraInfo", spec, stamp, *fields, *map(np.ravel, matrices), 0, 0, whole)


@cache
def _store() -> Any:
    return get_typestore(Stores.ROS2_JAZZY)


def _serialised(name: str, spec: CameraSpec, stamp: float, *fields: Any) -> bytes:
    store, kind = _store(), f"sensor_msgs/msg/{name}"
    time = store.types["builtin_interfaces/msg/Time"](*divmod(round(stamp * 1e9), 10**9))
    header = store.types["std_msgs/msg/Header"](time, spec.frame_id)
    return bytes(store.serialize_cdr(store.types[kind](header, *fields), kind))

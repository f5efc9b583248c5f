"""ROS's image messages as RGB arrays, whether they come from a topic or from a bag."""

import io
import re
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from nextstate.core.errors import InputError
from nextstate.vision.images import Rgb

# OpenCV's names say nothing of the order. cv_bridge's users mean OpenCV's own.
_ALIASES = {"8uc1": "mono8", "8uc3": "bgr8", "8uc4": "bgra8", "uyvy": "yuv422"}
_ALIASES |= {"yuyv": "yuv422_yuy2"}
_LUMA_AT = {"yuv422": 1, "yuv422_yuy2": 0}  # of each pixel's two bytes
_PLAIN = re.compile(r"(rgba?|bgra?|mono|bayer_(?:rggb|bggr|gbrg|grbg))(8|16)")
_ACCEPTED = "rgb, bgr, rgba, bgra, mono and bayer of 8 or 16 bits, yuv422 and yuv422_yuy2"
_FROM_YUV = np.array([[1.164, 1.164, 1.164], [0, -0.392, 2.017], [1.596, -0.813, 0]], np.float32)


def decode(message: Any) -> Rgb:
    """A ``sensor_msgs/Image`` or ``CompressedImage``."""
    return _unpacked(message) if hasattr(message, "format") else _raw(message)


def _raw(message: Any) -> Rgb:
    encoding = _ALIASES.get(message.encoding.lower(), message.encoding.lower())
    if encoding in _LUMA_AT:
        if message.width % 2:
            raise InputError(f"a {encoding} image is {message.width} wide. Accepted: an even width")
        return _from_yuv(_pixels(message, 2, "u1"), _LUMA_AT[encoding])
    if not (found := _PLAIN.fullmatch(encoding)):
        raise InputError(f"an image has the encoding {message.encoding!r}. Accepted: {_ACCEPTED}")
    order, bits = found.groups()
    kind = "u1" if bits == "8" else ">u2" if message.is_bigendian else "<u2"
    if order.startswith(("mono", "bayer")):
        return _from_one_channel(_pixels(message, 1, kind)[..., 0], order)
    return _as_bytes(_pixels(message, len(order), kind)[..., [order.index(c) for c in "rgb"]])


def _pixels(message: Any, channels: int, kind: str) -> Any:
    """Shape (height, width, channels), without the padding at the end of each row."""
    data, height, width = np.frombuffer(message.data, np.uint8), message.height, message.width
    used = width * channels * np.dtype(kind).itemsize
    step = message.step or used  # people who fill a message by hand forget it
    if not (width and height) or step < used or len(data) != height * step:
        raise InputError(
            f"a {message.encoding} image of {width} x {height} has a step of {message.step} and "
            f"{len(data)} bytes. Accepted: a step from {used}, and {height} steps of bytes"
        )
    rows = np.ascontiguousarray(data.reshape(height, step)[:, :used])
    return rows.view(kind).reshape(height, width, channels)


def _as_bytes(values: Any) -> Rgb:
    """Of 16 bits, sensors often fill only 10 or 12."""
    if values.itemsize > 1:
        values = values >> max(int(values.max()).bit_length() - 8, 0)
    return np.ascontiguousarray(values, np.uint8)


def _from_one_channel(values: Any, encoding: str) -> Rgb:
    """Grey, or a Bayer mosaic, in which a missing colour is the mean of its neighbours."""
    plane = _as_bytes(values)
    if not (found := re.match(r"bayer_([rgb]{4})", encoding)):
        return np.repeat(plane[..., None], 3, -1)
    sparse = np.zeros((3, *plane.shape), np.int16)
    for place, colour in enumerate(found[1]):
        cells = np.s_[place // 2 :: 2, place % 2 :: 2]
        sparse["rgb".index(colour)][cells] = plane[cells]
    square, cross = np.outer([1, 2, 1], [1, 2, 1]), np.array([[0, 1, 0], [1, 4, 1], [0, 1, 0]])
    kernels = zip(sparse, (square, cross, square), strict=True)
    filled = [ndimage.correlate(each, kernel, mode="mirror") for each, kernel in kernels]
    return np.asarray((np.stack(filled, -1) // 4).astype(np.uint8))


def _from_yuv(pixels: Any, luma_at: int) -> Rgb:
    """BT.601 with video's limited range, as cv_bridge reads it."""
    chroma = pixels[..., 1 - luma_at].reshape(len(pixels), -1, 2)
    yuv = np.dstack([pixels[..., luma_at], np.repeat(chroma, 2, 1)])
    rgb = (yuv - np.array([16, 128, 128], np.float32)) @ _FROM_YUV
    return np.asarray(np.clip(rgb + 0.5, 0, 255).astype(np.uint8))


def _unpacked(message: Any) -> Rgb:
    """image_transport's format reads ``ENCODING; jpeg compressed ORDER``."""
    try:
        with Image.open(io.BytesIO(message.data), formats=("JPEG", "PNG")) as image:
            if image.mode.startswith(("I", "L")) and len(image.getbands()) == 1:
                return _from_one_channel(np.asarray(image), message.format)
            rgb = np.array(image.convert("RGB"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(
            f"an image of the format {message.format!r} is damaged, or is no JPEG or PNG"
        ) from error
    # OpenCV's encoder takes what it is given for BGR.
    return np.ascontiguousarray(rgb[..., ::-1]) if "compressed rgb" in message.format else rgb

"""Images as drivers send them."""

import io
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from nextstate.core.errors import InputError
from nextstate.logs.image_encodings import decode

ROWS, COLS = np.mgrid[:24, :32]
RGB = np.dstack([40 + 5 * COLS, 200 - 4 * ROWS, 30 + 2 * ROWS + COLS]).astype(np.uint8)
GREY = np.repeat(RGB[..., :1], 3, -1)


def raw(encoding, pixels, padding=0, is_bigendian=False):
    rows = np.ascontiguousarray(pixels).reshape(24, -1).view(np.uint8)
    rows = np.pad(rows, [(0, 0), (0, padding)], constant_values=255)
    size = {"width": 32, "height": 24, "step": rows.shape[1], "is_bigendian": is_bigendian}
    return SimpleNamespace(encoding=encoding, data=rows.tobytes(), **size)


def packed(text, pixels, kind):
    Image.fromarray(np.ascontiguousarray(pixels)).save(file := io.BytesIO(), kind, quality=95)
    return SimpleNamespace(format=text, data=file.getvalue())


def mosaic(pattern):
    channels = np.reshape(["rgb".index(colour) for colour in pattern], (2, 2))
    return RGB[ROWS, COLS, channels[ROWS % 2, COLS % 2]]


def assert_near(image, wanted, tolerance):
    assert image.dtype == np.uint8
    np.testing.assert_allclose(image[1:-1, 1:-1], wanted[1:-1, 1:-1].astype(int), atol=tolerance)


@pytest.mark.parametrize("padding", [0, 5])
@pytest.mark.parametrize("order", ["rgb", "bgr", "rgba", "bgra"])
def test_colour(order, padding):
    planes = dict(zip("rgba", [*np.moveaxis(RGB, -1, 0), 0 * RGB[..., 0] + 9], strict=True))
    pixels = np.dstack([planes[each] for each in order])
    np.testing.assert_array_equal(decode(raw(f"{order}8", pixels, padding)), RGB)


@pytest.mark.parametrize(("kind", "shift"), [("u1", 0), ("<u2", 8), (">u2", 8), ("<u2", 4)])
def test_grey(kind, shift):
    pixels = (RGB[..., 0].astype(int) << shift).astype(kind)
    message = raw("mono16" if shift else "mono8", pixels, 3, kind[0] == ">")
    np.testing.assert_array_equal(decode(message), GREY)


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer(pattern):
    assert_near(decode(raw(f"bayer_{pattern}8", mosaic(pattern), 2)), RGB, 1)
    assert_near(decode(raw(f"bayer_{pattern}16", mosaic(pattern).astype("<u2") << 8)), RGB, 1)


@pytest.mark.parametrize(("encoding", "order"), [("yuv422", "uyvY"), ("yuv422_yuy2", "yuYv")])
def test_yuv(encoding, order):
    y, u, v = np.moveaxis(np.asarray(Image.fromarray(RGB).convert("YCbCr"), float), -1, 0)
    y, u, v = 16 + y * 219 / 255, *(128 + (each - 128) * 224 / 255 for each in (u, v))
    parts = {"y": y[:, ::2], "Y": y[:, 1::2], "u": u[:, ::2], "v": v[:, ::2]}
    pixels = np.dstack([parts[each] for each in order]).round().astype(np.uint8)
    assert_near(decode(raw(encoding, pixels, 4)), RGB, 7)


def test_compressed():
    assert_near(decode(packed("jpeg", RGB, "JPEG")), RGB, 8)
    assert_near(decode(packed("rgb8; png compressed bgr8", RGB, "PNG")), RGB, 0)
    assert_near(decode(packed("rgb8; png compressed rgb8", RGB[..., ::-1], "PNG")), RGB, 0)
    assert_near(decode(packed("bayer_gbrg8; png compressed ", mosaic("gbrg"), "PNG")), RGB, 1)
    assert_near(decode(packed("mono16; png", RGB[..., 0].astype("<u2") << 8, "PNG")), GREY, 0)


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (raw("16UC1", RGB[..., :2]), "encoding '16UC1'. Accepted"),
        (raw("rgb8", RGB[..., 0]), "a step of 32 and 768 bytes"),
        (SimpleNamespace(format="h264", data=b"\0\0\1" * 9), "no JPEG or PNG"),
        (SimpleNamespace(format="png", data=packed("", RGB, "PNG").data[:60]), "damaged"),
    ],
)
def test_what_cannot_be_read_is_named(message, words):
    with pytest.raises(InputError, match=words):
        decode(message)

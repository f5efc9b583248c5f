"""Image files as RGB arrays."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from nextstate.core.errors import InputError

Rgb = NDArray[np.uint8]  # (height, width, 3)

_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm", ".tif", ".tiff", ".webp")


def read_image(path: Path) -> Rgb:
    """The pixels as the sensor lay: a calibration knows nothing of EXIF's rotation."""
    try:
        with Image.open(path) as image:
            if image.mode.startswith("I"):  # 16-bit grey, of which sensors often fill 10 or 12
                grey = np.asarray(image)
                unused = max(int(grey.max()).bit_length() - 8, 0)
                return np.repeat((grey >> unused).astype(np.uint8)[..., None], 3, -1)
            if image.mode == "F":  # whose white may be 1, 255 or anything else
                raise InputError(f"{path}: its pixels are floats. Accepted: 8 or 16 bits")
            return np.array(image.convert("RGB"))
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or "it is damaged, or no image"
        raise InputError(f"{path}: cannot be read: {reason}") from error


def is_grey(image: Rgb) -> bool:
    """Whether it is a mono camera's, and shows something."""
    return bool((image == image[..., :1]).all() and np.ptp(image))


def image_files(folder: Path) -> list[Path]:
    """The images in and under a folder, by name, without hidden ones."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def require_images(folder: Path, at_least: int = 1) -> list[Path]:
    """``image_files``, or an error if there are too few."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    if len(files := image_files(folder)) < at_least:
        raise InputError(
            f"{folder} holds {len(files)} images. Accepted: {at_least} or more, such as PNG or JPEG"
        )
    return files


def evenly(files: Sequence[Path], most: int) -> list[Path]:
    """All of them, or ``most`` that are evenly spaced."""
    return [
        files[i] for i in np.linspace(0, len(files) - 1, min(most, len(files))).round().astype(int)
    ]

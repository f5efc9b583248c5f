"""How far apart two sets of images are, in the features of a pretrained network."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from scipy import linalg, ndimage

from nextstate.core.arrays import Array, Mask
from nextstate.learning.descent import training_device
from nextstate.logs.bags.images import images_folder
from nextstate.vision.images import Rgb, evenly, read_image, require_images
from nextstate.vision_training.backbone import ResNet

_SIDE = 224  # pixels of an image's shorter side, as in ImageNet's training
_THUMBNAIL = (240, 180)
_MOST = 1000  # images of a folder
_SHUFFLES, _FRECHET_SHUFFLES = 999, 10
TRAITS = ("brightness", "contrast", "saturation", "detail")


@dataclass(frozen=True)
class ImageSet:
    """What is kept of some images."""

    title: str
    names: list[str]
    features: Array  # (n, 512)
    traits: Array  # (n, TRAITS)
    thumbnails: list[Image.Image]


class FeatureNetwork:
    """ResNet-18's last features, averaged over the image."""

    def __init__(self, backbone: str) -> None:
        self.name, self._device = f"ResNet-18 ({backbone})", training_device()
        self._resnet = ResNet()
        self._resnet.load(backbone)
        self._resnet.to(self._device).eval()

    def describe(self, title: str, images: Iterable[tuple[str, Rgb]], side: int) -> ImageSet:
        """Each image comes with a name, and is scaled until its shorter side is ``side``."""
        names, features, traits, thumbnails = [], [], [], []
        for name, pixels in images:
            image = Image.fromarray(pixels)
            width, height = (min(round(n * side / min(image.size)), 3 * side) for n in image.size)
            scaled = np.asarray(image.resize((width, height)), np.float32) / 255
            with torch.no_grad():
                x = self._resnet.early(
                    torch.from_numpy(scaled).permute(2, 0, 1)[None].to(self._device)
                )
                for stage in self._resnet.stages[1:]:
                    x = stage(x)
            grey = scaled.mean(-1)
            detail = np.abs(ndimage.laplace(grey)).mean()
            image.thumbnail(_THUMBNAIL)
            names.append(name)
            features.append(x.mean((0, 2, 3)).cpu().numpy())
            traits.append([grey.mean(), grey.std(), np.ptp(scaled, axis=-1).mean(), detail])
            thumbnails.append(image)
        return ImageSet(
            title, names, np.array(features, float), np.array(traits, float), thumbnails
        )


@dataclass(frozen=True)
class VisualGap:
    """``summary`` is JSON."""

    first: ImageSet
    second: ImageSet
    summary: dict[str, Any]


def gap_of_folders(
    first: Path, second: Path, backbone: str, progress: Callable[[str], None]
) -> VisualGap:
    """The images in and under two folders, or in two bags."""
    folders = {source: images_folder(source, progress) for source in (first, second)}
    files = [require_images(folders[source], at_least=2) for source in (first, second)]
    network, sets = FeatureNetwork(backbone), []
    for folder, found in zip((first, second), files, strict=True):
        used = evenly(found, _MOST)
        progress(f"reading {len(used)} of the {len(found)} images of {folder}")
        images = ((str(file.relative_to(folders[folder])), read_image(file)) for file in used)
        sets.append(network.describe(str(folder), images, _SIDE))
    return compare(sets[0], sets[1], network.name)


def compare(first: ImageSet, second: ImageSet, network: str) -> VisualGap:
    """Shuffling the images between the sets shows what each distance would be with no gap."""
    rng, count = np.random.default_rng(0), len(first.features)
    both = np.vstack([first.features, second.features])
    is_first = np.arange(len(both)) < count
    splits = np.array([is_first, *(rng.permutation(is_first) for _ in range(_SHUFFLES))])
    kernel, *shuffled = kernel_distances(both, splits)
    floor = [frechet_distance(both[s], both[~s]) for s in splits[1 : 1 + _FRECHET_SHUFFLES]]
    traits = zip(TRAITS, first.traits.mean(0), second.traits.mean(0), strict=True)
    summary = {
        "sets": [first.title, second.title],
        "images": [count, len(second.features)],
        "feature_network": network,
        "frechet_distance": frechet_distance(first.features, second.features),
        "frechet_distance_without_gap": float(np.mean(floor)),
        "kernel_distance": float(kernel),
        "kernel_distance_noise": float(np.std(shuffled)),
        "p_value": float((1 + np.sum(np.array(shuffled) >= kernel - 1e-12)) / (1 + _SHUFFLES)),
        "traits": {name: [float(a), float(b)] for name, a, b in traits},
    }
    return VisualGap(first, second, summary)


def frechet_distance(first: Array, second: Array) -> float:
    """Between Gaussians fitted to two sets of rows. It is squared, as FID is."""
    # With each covariance as R'R, the trace of the root of their product is a sum of singular
    # values. That is exact even with fewer images than features.
    a, b = (_root_of_covariance(x) for x in (first, second))
    spread = np.square(a).sum() + np.square(b).sum() - 2 * linalg.svdvals(a @ b.T).sum()
    return max(float(np.square(first.mean(0) - second.mean(0)).sum() + spread), 0.0)


def _root_of_covariance(rows: Array) -> Array:
    return np.asarray(np.linalg.qr((rows - rows.mean(0)) / np.sqrt(len(rows) - 1), mode="r"))


def kernel_distances(rows: Array, splits: Mask) -> Array:
    """The unbiased squared MMD with KID's cubic kernel, for each way (mask) to split the rows."""
    kernel = (rows @ rows.T / rows.shape[1] + 1) ** 3
    np.fill_diagonal(kernel, 0.0)
    a = np.asarray(splits, float)
    b, m, n = 1 - a, a.sum(1), (1 - a).sum(1)
    from_a, from_b = a @ kernel, b @ kernel
    within = (from_a * a).sum(1) / (m * (m - 1)) + (from_b * b).sum(1) / (n * (n - 1))
    return np.asarray(within - 2 * (from_a * b).sum(1) / (m * n))

"""How wrong the network's maps are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nextstate.vision import maps
from nextstate.vision_training.labels import Example


class Batch(NamedTuple):
    """``Example``'s fields, stacked."""

    image: Tensor
    canonical: Tensor
    outline: Tensor
    centre: Tensor
    place: Tensor
    visible: Tensor
    covered: Tensor
    points: Tensor


def stack(examples: Sequence[Example], device: torch.device) -> Batch:
    """On a device."""
    fields = zip(*examples, strict=True)
    return Batch(*(torch.from_numpy(np.stack(field)).to(device) for field in fields))


def pose_loss(output: Tensor, batch: Batch, patches: Tensor) -> Tensor:
    """``output`` is the maps of ``batch``, and ``patches`` (PATCHES, 3) are the shape's."""
    logits, near = output[:, maps.CENTRE], batch.centre[:, 0] > 0
    share = near / near.sum((1, 2), keepdim=True).clamp(min=1) / len(output)
    missed = (share * functional.softplus(-logits)).sum()
    # A crop's worst cell counts, since one false alarm in an image is enough to mislead.
    worst = logits.masked_fill(batch.centre[:, 0] != 0, -30.0).flatten(1).logsumexp(1)
    false_alarms = functional.softplus(worst).mean()

    offset = (output[:, maps.OFFSET] - batch.place[:, :2]).abs().sum(1)
    size = (output[:, maps.SIZE] - batch.place[:, 2]).abs()
    place = (share * (0.5 * offset + 4 * size)).sum()

    cross_entropy = functional.binary_cross_entropy_with_logits
    outline = cross_entropy(
        output[:, maps.OUTLINE], functional.pixel_unshuffle(batch.outline, maps.STRIDE)
    )
    visible = batch.visible[:, 0]
    visible = cross_entropy(output[:, maps.VISIBLE], visible.clamp(min=0), (visible >= 0).float())

    # A choice among patches, unlike a regressed point, can be right about a symmetric object.
    covered = batch.covered[:, 0] > 0
    spacing = torch.cdist(patches, patches).topk(2, largest=False).values[:, 1].mean()
    away = torch.cdist(batch.points.permute(0, 2, 3, 1)[covered], patches) / spacing
    guesses = output[:, maps.PATCH].permute(0, 2, 3, 1)[covered]
    patch = functional.cross_entropy(guesses, (-2 * away.square()).softmax(1), reduction="sum")
    return (
        0.8 * (missed + false_alarms)
        + place
        + 10 * outline
        + 2 * visible
        + 1.5 * patch / max(len(away), 1)
    )
